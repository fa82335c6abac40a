/* Finds the longest string that starts at a position of a text. The twin of
 * tokstage.engine.reference.encoding.
 *
 * Read as a number, the text that follows falls into a range that has one answer, so this is a
 * search among sorted numbers. The first two bytes pick a root. From there each fork compares four
 * bytes with up to sixteen limits at once, and a token takes about three forks.
 *
 * One search mostly waits for memory, so many go side by side, without a branch that the text could
 * mispredict. Forking and moving are separate loops over all of them: in one loop, each step is
 * such a long chain that the processor overlaps only a few, and takes a third longer. */
#pragma once

#include "kernel.h"
#include "memory.h"

#define LONGEST_STRING 128
/* No UTF-8 holds this byte, so it can stand for the end of a text. */
#define END_OF_TEXT 0xFF

typedef struct {
    const Kernel *kernel;
    Branch *roots;   /* by two bytes, the first of them low; each leads to a fork */
    uint32_t *cells; /* by index: each string's size, and then the forks */
    Branch first_fork;
} Tree;

typedef struct {
    const uint8_t *text;
    uint32_t size; /* an empty string matches nowhere */
    uint32_t id;
} String;

typedef enum { BUILT, NO_MEMORY, TOO_MANY_STRINGS, BAD_STRINGS } Outcome;

/* Each of the 256 bytes must be a string. No other may hold END_OF_TEXT, or be longer than
 * LONGEST_STRING. Of equal ones the first wins. It reorders `strings`, and keeps no pointer to
 * them. */
Outcome tree_init(Tree *tree, const Kernel *kernel, String *strings, size_t count);
void tree_free(Tree *tree);

#define WALKERS 32
#define STRETCH 1024
#define COVER_SPARE (TRAIL + 1)

/* What one thread writes to while it searches. */
typedef struct {
    /* The last part is padding. Each step into it moves one byte, and a fork reads a few more. */
    uint8_t text[WALKERS * STRETCH + TRAIL + 2 * (ROOT_BYTES + FORK_BYTES)];
    uint32_t ids[WALKERS][STRETCH + COVER_SPARE];
} Tile;

/* Writes the ID of the longest string at each position. */
void find_longest(const Tree *tree, Tile *tile, const uint8_t *text, size_t size, uint32_t *out);

/* Covers the text from the left with the longest strings; returns the end of their IDs. It needs
 * room for an ID for each byte, and COVER_SPARE more. */
uint32_t *cover_with_longest(const Tree *tree, Tile *tile, const uint8_t *text, size_t size,
                             uint32_t *out);
