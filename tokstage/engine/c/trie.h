/* Replaces sequences of IDs by tokens, longest first and from the left. It covers spellings
 * with Stage 2 and composes Stage 3. The twin of tokstage.engine.reference.matching. */
#ifndef TOKSTAGE_TRIE_H
#define TOKSTAGE_TRIE_H

#include "memory.h"

/* A node is named by the ID that its path stands for, or by a number from here up if none. */
#define UNNAMED_NODE 0x80000000u

typedef struct {
    uint64_t key; /* the parent node, and above it the symbol */
    uint32_t child;
    uint32_t goes_on; /* 1 if the child has edges of its own */
} Edge;

/* The edges sit in a perfect hash table, so a lookup neither loops nor branches. */
typedef struct {
    Edge *edges;
    uint32_t *pilots; /* for each bucket, a multiplier that sends its edges to their own slots */
    uint64_t seed, slot_count, bucket_count;
} Trie;

/* Recipe i is symbols[ends[i - 1] .. ends[i]), two or more, and stands for ids[i]. All
 * symbols and IDs are below UNNAMED_NODE, and no ID is also a symbol. */
typedef struct {
    const uint32_t *symbols, *ends, *ids;
    size_t count;
} Recipes;

/* False when memory runs out. Of equal recipes, the first wins. */
bool trie_init(Trie *trie, Recipes recipes, uint64_t seed);
void trie_free(Trie *trie);

typedef struct {
    size_t read, written;
} Replaced;

/* Writes the tokens of ids[0 .. count) that start before `stop`. `out` may be `ids`. */
Replaced trie_replace(const Trie *trie, const uint32_t *ids, size_t count, size_t stop,
                      uint32_t *out);

#endif
