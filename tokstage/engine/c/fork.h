/* One step down a search tree of strings, as the kernels see it. tree.h explains the tree. */
#pragma once

#include "base.h"

#define ROOT_BYTES 2
#define FORK_BYTES 4
#define FORK_WAYS 16

/* Where a search goes next: an index, and below it a signed byte by which it moves in the text.
 * The low indices are the IDs of strings, and end a search. The others are forks. */
typedef uint32_t Branch;

#define INDEX_LIMIT (1u << 24)

static inline Branch make_branch(size_t index, int move) {
    return (Branch)index << 8 | (uint8_t)move;
}
static inline uint32_t index_of(Branch branch) { return branch >> 8; }
static inline int move_of(Branch branch) { return (int8_t)branch; }

/* A fork has up to FORK_WAYS rising limits, the last of them the highest number. It reads
 * FORK_BYTES of the text as a big-endian number, and takes the way of the first limit that is not
 * below it. Way i has its branch i places after the fork's index, and its limit i + 1 places
 * before. A limit is kept with its top bit flipped, since processors compare vectors as signed
 * numbers. */
#define TOP_BIT (1u << 31)

#define TRAIL 8

/* One search under way. Its fork reads the bytes that begin ROOT_BYTES after `at`. */
typedef struct {
    const uint8_t *at;
    uint32_t *out;
    Branch branch;
    uint32_t stretch;    /* which one it covers, where it covers one */
    Branch trail[TRAIL]; /* the ways that it took at its last forks */
} Walker;
