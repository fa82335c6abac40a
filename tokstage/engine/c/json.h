/* Takes one string from a line of JSON, and only where that is plain. The twin of
 * tokstage.engine.reference.json_texts, though it gives up on more. */
#ifndef TOKSTAGE_JSON_H
#define TOKSTAGE_JSON_H

#include "base.h"

typedef struct {
    const uint8_t *at, *end;
} Bytes;

/* `line` is UTF-8. If it is one valid object that has `key` once, with a string, this writes that
 * string and returns its end. Otherwise it returns NULL. `out` has room for the whole line. */
uint8_t *json_text(Bytes line, Bytes key, uint8_t *out);

#endif
