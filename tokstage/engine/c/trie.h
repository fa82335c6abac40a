/* Replaces sequences of IDs by tokens, longest first and from the left. It covers spellings
 * with Stage 2 and composes Stage 3. The twin of tokstage.engine.reference.encoding. */
#pragma once

#include "kernel.h"
#include "memory.h"

typedef struct {
    Edges edges;
    size_t longest; /* recipe */
    const Kernel *kernel;
} Trie;

/* Recipe i is symbols[ends[i - 1] .. ends[i]), two or more, and stands for ids[i]. All
 * symbols and IDs are below ID_LIMIT, and no ID is also a symbol. */
typedef struct {
    const uint32_t *symbols, *ends, *ids;
    size_t count;
} Recipes;

/* False when memory runs out. Of equal recipes, the first wins. */
bool trie_init(Trie *trie, const Kernel *kernel, Recipes recipes, uint64_t seed);
void trie_free(Trie *trie);

/* Writes the tokens of ids[0 .. count). If `more` IDs will follow, it leaves some of the last
 * ones unread. `out` may be `ids`, and has room for `count` + LANES. */
Replaced trie_replace(const Trie *trie, const uint32_t *ids, size_t count, bool more,
                      uint32_t *out);
