/* The edges of a trie, as far as the kernels need to know them. */
#pragma once

#include "base.h"

/* A node is named by the ID that its path stands for, or by a number from here up if none. */
#define UNNAMED_NODE 0x80000000u
#define NO_NODE UINT32_MAX

typedef struct {
    uint32_t parent, symbol, child;
    uint32_t goes_on; /* all ones if the child has edges of its own */
} Edge;

/* A perfect hash table, so a lookup neither loops nor branches. An edge's bucket has a pilot: a
 * multiplier that sends each edge of that bucket to a slot of its own. */
typedef struct {
    Edge *slots;
    uint32_t *pilots;
    uint32_t seeds[3];
    unsigned shift; /* leaves of a hash the index of a slot */
} Edges;

#define BUCKET_BITS 2 /* a bucket for every four slots */

static inline size_t bucket_for(const Edges *edges, uint32_t parent, uint32_t symbol) {
    return (parent * edges->seeds[0] + symbol * edges->seeds[1]) >> (edges->shift + BUCKET_BITS);
}

static inline Edge *slot_for(const Edges *edges, uint32_t parent, uint32_t symbol, uint32_t pilot) {
    return &edges->slots[(parent * edges->seeds[2] ^ symbol) * pilot >> edges->shift];
}

typedef struct {
    size_t read, written;
} Replaced;
