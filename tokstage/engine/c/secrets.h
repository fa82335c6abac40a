/* Finds keys, card numbers and email addresses. The twin of
 * tokstage.engine.reference.secrets. */
#pragma once

#include "memory.h"
#include "scan.h"

#define LETTER_PAIRS (26 * 26)
#define KIND_TRIPLES (4 * 4 * 4)
#define MOST_PREFIXES 64

typedef struct {
    const uint8_t *text;
    size_t size, followers; /* so many letters or digits must follow */
} Prefix;

typedef struct {
    const Kernel *kernel;
    const int8_t *letter_odds, *kind_odds;
    Prefix prefixes[MOST_PREFIXES];
    size_t prefix_count;
    /* `shapes_prepare` fills in the rest. */
    AsciiClasses ascii; /* a "closer" is a digit, and a "word" any other character of a key */
    uint8_t traits[256];
    uint64_t first[256], second[256]; /* a bit for each prefix that has this byte there */
} Shapes;

typedef struct {
    size_t text, start, end;
} Secret;

/* Each prefix has at least two bytes. */
void shapes_prepare(Shapes *shapes);

/* Appends a Secret for each one in the text of this number. False when memory runs out. */
bool find_secrets(const Shapes *shapes, Chunk chunk, size_t text, Buffer *found);
