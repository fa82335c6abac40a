#include "trie.h"

#define NO_EDGE ((Edge){NO_NODE, 0, NO_NODE, 0})
#define PILOT_TRIES 100000

static inline bool is_edge(const Edge *edge, uint32_t parent, uint32_t symbol) {
    return ((edge->parent ^ parent) | (edge->symbol ^ symbol)) == 0;
}

/* Lists the distinct edges of the recipes and returns how many, or SIZE_MAX without memory.
 * Edge i leads to node UNNAMED_NODE + i until a recipe that ends there names it. */
static size_t list_edges(Recipes recipes, size_t symbols, uint64_t seed, Edge *list) {
    size_t slots = symbols * 2 + 1;
    uint32_t *known = calloc(slots, sizeof *known); /* 1 + index into `list` */
    if (!known) return SIZE_MAX;
    uint32_t count = 0;
    for (size_t i = 0, start = 0; i < recipes.count; start = recipes.ends[i++]) {
        uint32_t node = recipes.symbols[start];
        for (size_t at = start + 1; at < recipes.ends[i]; at++) {
            uint32_t symbol = recipes.symbols[at];
            size_t slot = (mix(((uint64_t)symbol << 32 | node) * seed, seed) >> 32) * slots >> 32;
            while (known[slot] && !is_edge(&list[known[slot] - 1], node, symbol))
                slot = (slot + 1) % slots;
            if (!known[slot]) {
                list[count] = (Edge){node, symbol, UNNAMED_NODE + count, 0};
                known[slot] = ++count;
            }
            node = UNNAMED_NODE + known[slot] - 1;
        }
        Edge *last = &list[node - UNNAMED_NODE];
        if (last->child >= UNNAMED_NODE) last->child = recipes.ids[i];
    }
    for (Edge *edge = list; edge < list + count; edge++) {
        if (edge->parent < UNNAMED_NODE) continue;
        Edge *above = &list[edge->parent - UNNAMED_NODE];
        above->goes_on = UINT32_MAX;
        edge->parent = above->child;
    }
    free(known);
    return count;
}

/* The edges of one bucket, linked through `next`. */
typedef struct {
    uint32_t first, size;
} Bucket;

/* Puts a bucket's edges into free slots, or none of them. */
static bool try_pilot(Edges *edges, const Edge *list, const uint32_t *next, Bucket bucket,
                      uint32_t pilot) {
    uint32_t placed = 0;
    for (uint32_t i = bucket.first; placed < bucket.size; i = next[i], placed++) {
        Edge *slot = slot_for(edges, list[i].parent, list[i].symbol, pilot);
        /* Only invalid recipes list an edge twice, and then no pilot would ever do. */
        if (is_edge(slot, list[i].parent, list[i].symbol)) continue;
        if (slot->parent != NO_NODE) break;
        *slot = list[i];
    }
    if (placed == bucket.size) return true;
    for (uint32_t i = bucket.first; placed; i = next[i], placed--)
        *slot_for(edges, list[i].parent, list[i].symbol, pilot) = NO_EDGE;
    return false;
}

/* Finds a pilot for each bucket, the largest first; false if these seeds allow none. */
static bool place_edges(Edges *edges, const Edge *list, uint32_t count, Bucket *buckets,
                        uint32_t *next, uint64_t *random) {
    size_t slots = (size_t)1 << (32 - edges->shift), bucket_count = slots >> BUCKET_BITS;
    for (size_t i = 0; i < 3; i++) edges->seeds[i] = (uint32_t)next_random(random) | 1;
    for (size_t i = 0; i < slots; i++) edges->slots[i] = NO_EDGE;
    memset(buckets, 0, bucket_count * sizeof *buckets);
    uint32_t largest = 0;
    for (uint32_t i = 0; i < count; i++) {
        Bucket *bucket = &buckets[bucket_for(edges, list[i].parent, list[i].symbol)];
        next[i] = bucket->first;
        bucket->first = i;
        if (++bucket->size > largest) largest = bucket->size;
    }
    for (uint32_t size = largest; size; size--) {
        for (size_t i = 0; i < bucket_count; i++) {
            if (buckets[i].size != size) continue;
            unsigned tries = 0;
            do {
                if (++tries > PILOT_TRIES) return false;
                edges->pilots[i] = (uint32_t)next_random(random) | 1;
            } while (!try_pilot(edges, list, next, buckets[i], edges->pilots[i]));
        }
    }
    return true;
}

static bool hash_edges(Edges *edges, const Edge *list, size_t count, uint64_t *random) {
    size_t slots = 16;
    for (edges->shift = 28; slots < count + count / 8; slots *= 2) edges->shift--;
    edges->slots = pages_allocate(slots * sizeof *edges->slots);
    edges->pilots = pages_allocate((slots >> BUCKET_BITS) * sizeof *edges->pilots);
    Bucket *buckets = malloc((slots >> BUCKET_BITS) * sizeof *buckets);
    uint32_t *next = malloc((count + 1) * sizeof *next);
    bool allocated = edges->slots && edges->pilots && buckets && next;
    while (allocated && !place_edges(edges, list, (uint32_t)count, buckets, next, random)) {
    }
    free(buckets);
    free(next);
    return allocated;
}

bool trie_init(Trie *trie, const Kernel *kernel, Recipes recipes, uint64_t seed) {
    *trie = (Trie){.kernel = kernel};
    size_t symbols = 0;
    for (size_t i = 0; i < recipes.count; symbols = recipes.ends[i++])
        if (recipes.ends[i] - symbols > trie->longest) trie->longest = recipes.ends[i] - symbols;
    Edge *list = symbols < ID_LIMIT ? malloc((symbols + 1) * sizeof *list) : NULL;
    size_t count = list ? list_edges(recipes, symbols, next_random(&seed) | 1, list) : SIZE_MAX;
    bool built = count != SIZE_MAX && hash_edges(&trie->edges, list, count, &seed);
    free(list);
    return built;
}

void trie_free(Trie *trie) {
    pages_free(trie->edges.slots);
    pages_free(trie->edges.pilots);
    *trie = (Trie){0};
}

Replaced trie_replace(const Trie *trie, const uint32_t *ids, size_t count, bool more,
                      uint32_t *out) {
    if (trie->kernel->replace && trie->longest <= LANES)
        return trie->kernel->replace(&trie->edges, ids, count, more, out);
    const Edges edges = trie->edges;
    Replaced done = {0, 0};
    while (count - done.read > (more ? trie->longest : 0)) {
        uint32_t node = ids[done.read++], longest = node;
        for (size_t at = done.read; at < count;) {
            uint32_t symbol = ids[at++], pilot = edges.pilots[bucket_for(&edges, node, symbol)];
            const Edge *edge = slot_for(&edges, node, symbol, pilot);
            if (!is_edge(edge, node, symbol)) break;
            node = edge->child;
            if (node < UNNAMED_NODE) longest = node, done.read = at;
            if (!edge->goes_on) break;
        }
        out[done.written++] = longest;
    }
    return done;
}
