/* Takes one string from each record of JSON Lines. A library would first make it a Python string,
 * with the GIL, which takes as long as encoding it. This gives up at anything unusual, and leaves
 * that to the library. The twin of tokstage.engine.reference.encoding. */
#pragma once

#include "base.h"

/* Strings are copied so many bytes at a time. */
#define JSON_STEP 16

typedef struct {
    const uint8_t *at, *end; /* a NUL lies at the end */
    uint8_t *out;            /* has room for all that is left to read, and JSON_STEP more */
} JsonReader;

/* Reads one line, and writes the string that its object has under the key. */
bool read_json_line(JsonReader *reader, const uint8_t *key, size_t key_size);
