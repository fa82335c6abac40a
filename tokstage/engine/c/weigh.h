/* What each candidate for a token would save on a text. The twin of
 * tokstage.engine.reference.counting, which explains it. */
#pragma once

#include "tree.h"

/* Every index is that of a candidate. A shorter one is shorter, but for a single byte, which is
 * chosen and is its own. */
typedef struct {
    const uint32_t *lengths, *shorter, *chosen;
    size_t count;
} Pool;

/* Passage i ends at ends[i]. */
typedef struct {
    const uint32_t *longest, *ends, *weights;
    size_t count;
} Passages;

typedef struct {
    int64_t first_savings, repeat_savings, uses, places;
} Weight;

/* BAD_STRINGS if a passage has an index that is no candidate's. */
Outcome weigh(Pool pool, Passages passages, Weight *weights);
