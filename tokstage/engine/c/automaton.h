/* Finds the longest string that starts at every position of a text, in one pass and linear time.
 * The twin of tokstage.engine.reference.longest.
 *
 * It is Aho and Corasick's automaton for the strings reversed, run from the end of the text. A
 * state depends on at most LONGEST_STRING bytes, so stretches of text can be walked side by side,
 * and each hides the time that the others wait for memory. */
#ifndef TOKSTAGE_AUTOMATON_H
#define TOKSTAGE_AUTOMATON_H

#include "memory.h"

#define LONGEST_STRING 128
#define STATE_BITS 24
#define STATE_MASK ((1u << STATE_BITS) - 1)

/* A state is an index into one array of cells. Byte c leads from a state to the cell at its `base`
 * plus c, if that cell's `byte` is c. If not, the state falls back and tries again. */
typedef uint64_t Cell;

static inline Cell make_cell(uint32_t base, uint8_t byte, uint32_t length, uint32_t fallback) {
    return (Cell)base << 40 | (Cell)byte << 32 | length << STATE_BITS | fallback;
}
static inline uint32_t base_of(Cell cell) { return (uint32_t)(cell >> 40); }
static inline uint8_t byte_of(Cell cell) { return (uint8_t)(cell >> 32); }
/* Of the longest string that matches. */
static inline uint32_t length_of(Cell cell) { return (uint32_t)cell >> STATE_BITS; }
static inline uint32_t fallback_of(Cell cell) { return cell & STATE_MASK; }

typedef struct {
    Cell *cells;   /* the first is the start */
    uint32_t *ids; /* for each state, of its longest string */
    size_t longest;
} Automaton;

typedef struct {
    const uint8_t *text;
    uint32_t size; /* an empty string matches nowhere */
    uint32_t id;
} String;

typedef enum { BUILT, NO_MEMORY, TOO_MANY_STATES, BAD_STRINGS } Outcome;

/* Every single byte must be a string, and none longer than LONGEST_STRING. Of equal ones, the
 * lowest ID wins. It reorders `strings`, and keeps no pointer to them. */
Outcome automaton_init(Automaton *automaton, String *strings, size_t count);
void automaton_free(Automaton *automaton);

#define WALKERS 6
#define TILE 4096
/* A walker that is done goes on until all are, so the first needs as much again below it. */
#define MARGIN (TILE / WALKERS + WALKERS)

/* What one thread writes to while it searches. Zero it before its first use. */
typedef struct {
    uint32_t found[MARGIN + TILE]; /* a state, and above it the length of its string */
    uint8_t text[MARGIN + TILE];
} Tile;

/* Writes the ID of the longest string at each position. */
void find_longest(const Automaton *automaton, Tile *tile, const uint8_t *text, size_t size,
                  uint32_t *out);

/* Covers the text from the left with the longest strings; returns the end of their IDs. */
uint32_t *cover_with_longest(const Automaton *automaton, Tile *tile, const uint8_t *text,
                             size_t size, uint32_t *out);

#endif
