/* Finds the frequent sequences of IDs. The twin of tokstage.engine.reference.counting. */
#pragma once

#include "memory.h"

#define LONGEST_SEQUENCE 16

#define BARRIER 0 /* the symbol that no sequence holds */

/* IDs below ID_LIMIT, of which the last is BARRIER. `weights` may be NULL. */
typedef struct {
    const uint32_t *ids, *weights;
    uint32_t count;
    uint32_t longest, floor, stretch;
    uint32_t share, shares;
} Search;

typedef struct {
    int64_t start, length, uses, places;
} Sequence;

/* Appends each Sequence to `found`; false when memory runs out. */
bool find_sequences(Search search, Buffer *found);
