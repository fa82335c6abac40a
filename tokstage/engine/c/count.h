/* Counts units. The twin of tokstage.engine.reference.counting. */
#pragma once

#include "window.h"

typedef struct {
    const Lexer *lexer;
    Table units;
    uint64_t bytes; /* of all the text counted */
    Window window;
} Counter;

/* How often each character occurs. */
typedef struct {
    uint64_t *counts; /* by code point */
    Buffer seen;      /* the code points whose count is not zero */
} Characters;

/* Both return false when memory runs out. */
bool count_chunk(Counter *counter, Chunk chunk);

/* Appends one record for each unit, in table order, and adds up the characters. */
bool count_report(const Counter *counter, Buffer *records, Characters *characters);
