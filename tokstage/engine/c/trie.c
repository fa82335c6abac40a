#include "trie.h"

#define NO_EDGE (~(uint64_t)0)
#define TILE 1024
#define PILOT_TRIES 100000

static inline uint64_t key_of(uint32_t parent, uint32_t symbol) {
    return (uint64_t)symbol << 32 | parent;
}

/* Maps the top of a hash evenly onto 0 .. count - 1. */
static inline size_t scaled(uint64_t hash, uint64_t count) { return (hash >> 32) * count >> 32; }

static inline size_t bucket_for(const Trie *trie, uint64_t key) {
    return scaled(key * trie->seed, trie->bucket_count);
}

static inline Edge *slot_for(const Trie *trie, uint64_t key, uint32_t pilot) {
    return &trie->edges[scaled(key * trie->seed * pilot, trie->slot_count)];
}

/* Lists the distinct edges of the recipes and returns how many, or SIZE_MAX without memory.
 * Edge i leads to node UNNAMED_NODE + i until a recipe that ends there names it. */
static size_t list_edges(Recipes recipes, size_t symbols, uint64_t seed, Edge *edges) {
    size_t slots = symbols * 2 + 1;
    uint32_t *known = calloc(slots, sizeof *known); /* 1 + index into `edges` */
    if (!known) return SIZE_MAX;
    uint32_t count = 0;
    for (size_t i = 0, start = 0; i < recipes.count; start = recipes.ends[i++]) {
        uint32_t node = recipes.symbols[start];
        for (size_t at = start + 1; at < recipes.ends[i]; at++) {
            uint64_t key = key_of(node, recipes.symbols[at]);
            size_t slot = scaled(mix(key * seed, seed), slots);
            while (known[slot] && edges[known[slot] - 1].key != key) slot = (slot + 1) % slots;
            if (!known[slot]) {
                edges[count] = (Edge){key, UNNAMED_NODE + count, 0};
                known[slot] = ++count;
            }
            node = UNNAMED_NODE + known[slot] - 1;
        }
        Edge *last = &edges[node - UNNAMED_NODE];
        if (last->child >= UNNAMED_NODE) last->child = recipes.ids[i];
    }
    for (Edge *edge = edges; edge < edges + count; edge++) {
        if ((uint32_t)edge->key < UNNAMED_NODE) continue;
        Edge *parent = &edges[(uint32_t)edge->key - UNNAMED_NODE];
        parent->goes_on = 1;
        edge->key = key_of(parent->child, (uint32_t)(edge->key >> 32));
    }
    free(known);
    return count;
}

/* The edges of one bucket, as a list linked through `next`. */
typedef struct {
    uint32_t first, size;
} Bucket;

/* Puts a bucket's edges into free slots, or none of them. */
static bool try_pilot(Trie *trie, const Edge *edges, const uint32_t *next, Bucket bucket,
                      uint32_t pilot) {
    uint32_t placed = 0;
    for (uint32_t i = bucket.first; placed < bucket.size; i = next[i], placed++) {
        Edge *slot = slot_for(trie, edges[i].key, pilot);
        if (slot->key == edges[i].key) continue; /* only where an ID is also a symbol */
        if (slot->key != NO_EDGE) break;
        *slot = edges[i];
    }
    if (placed == bucket.size) return true;
    for (uint32_t i = bucket.first; placed; i = next[i], placed--)
        slot_for(trie, edges[i].key, pilot)->key = NO_EDGE;
    return false;
}

/* Finds a pilot for each bucket, the largest first; false if this seed allows none. */
static bool place_edges(Trie *trie, const Edge *edges, uint32_t count, Bucket *buckets,
                        uint32_t *next, uint64_t *random) {
    memset(buckets, 0, trie->bucket_count * sizeof *buckets);
    for (size_t i = 0; i < trie->slot_count; i++) trie->edges[i] = (Edge){.key = NO_EDGE};
    uint32_t largest = 0;
    for (uint32_t i = 0; i < count; i++) {
        Bucket *bucket = &buckets[bucket_for(trie, edges[i].key)];
        next[i] = bucket->first;
        bucket->first = i;
        if (++bucket->size > largest) largest = bucket->size;
    }
    for (uint32_t size = largest; size; size--) {
        for (size_t i = 0; i < trie->bucket_count; i++) {
            if (buckets[i].size != size) continue;
            unsigned tries = 0;
            do {
                if (++tries > PILOT_TRIES) return false;
                trie->pilots[i] = (uint32_t)next_random(random) | 1;
            } while (!try_pilot(trie, edges, next, buckets[i], trie->pilots[i]));
        }
    }
    return true;
}

static bool hash_edges(Trie *trie, const Edge *edges, size_t count, uint64_t *random) {
    trie->slot_count = count + count / 4 + 8;
    trie->bucket_count = count / 3 + 1;
    trie->edges = pages_allocate(trie->slot_count * sizeof *trie->edges);
    trie->pilots = pages_allocate(trie->bucket_count * sizeof *trie->pilots);
    Bucket *buckets = malloc(trie->bucket_count * sizeof *buckets);
    uint32_t *next = malloc((count + 1) * sizeof *next);
    bool allocated = trie->edges && trie->pilots && buckets && next;
    do trie->seed = next_random(random) | 1;
    while (allocated && !place_edges(trie, edges, (uint32_t)count, buckets, next, random));
    free(buckets);
    free(next);
    return allocated;
}

bool trie_init(Trie *trie, Recipes recipes, uint64_t seed) {
    *trie = (Trie){0};
    size_t symbols = recipes.count ? recipes.ends[recipes.count - 1] : 0;
    Edge *edges = malloc((symbols + 1) * sizeof *edges);
    size_t count = edges ? list_edges(recipes, symbols, next_random(&seed) | 1, edges) : SIZE_MAX;
    bool built = count != SIZE_MAX && hash_edges(trie, edges, count, &seed);
    free(edges);
    return built;
}

void trie_free(Trie *trie) {
    pages_free(trie->edges);
    pages_free(trie->pilots);
    *trie = (Trie){0};
}

typedef struct {
    uint32_t id, length;
} Match;

/* The walks down the trie that are still alive: where each began, and the edge that it took. */
typedef struct {
    size_t starts[TILE];
    const Edge *edges[TILE];
} Walks;

/* Writes the walk at index `alive` whether or not its edge exists; returns how many are alive. */
static inline size_t step(const Trie *trie, Walks *walks, size_t alive, size_t start,
                          uint64_t key) {
    const Edge *edge = slot_for(trie, key, trie->pilots[bucket_for(trie, key)]);
    walks->starts[alive] = start, walks->edges[alive] = edge;
    return alive + (edge->key == key);
}

/* The longest match at each of the first `size` positions. A walk begins at each, and all go
 * down one level together: that makes more lookups than a greedy parse, but none waits for
 * another and none is a branch to mispredict. */
static void match_all(const Trie *shared, const uint32_t *ids, size_t count, size_t size,
                      Match *matches) {
    const Trie trie = *shared;
    Walks walks;
    size_t alive = 0;
    for (size_t i = 0; i < size; i++) matches[i] = (Match){ids[i], 1};
    for (size_t i = 0, stop = smaller(size, count - 1); i < stop; i++)
        alive = step(&trie, &walks, alive, i, key_of(ids[i], ids[i + 1]));
    for (uint32_t length = 2; alive; length++) {
        size_t open = 0;
        for (size_t i = 0; i < alive; i++) {
            const Edge *edge = walks.edges[i];
            size_t start = walks.starts[i];
            matches[edge->child < UNNAMED_NODE ? start : TILE] = (Match){edge->child, length};
            walks.starts[open] = start, walks.edges[open] = edge;
            open += edge->goes_on;
        }
        while (open && walks.starts[open - 1] + length >= count) open--;
        alive = 0;
        for (size_t i = 0; i < open; i++) {
            size_t start = walks.starts[i];
            alive = step(&trie, &walks, alive, start,
                         key_of(walks.edges[i]->child, ids[start + length]));
        }
    }
}

Replaced trie_replace(const Trie *trie, const uint32_t *ids, size_t count, size_t stop,
                      uint32_t *out) {
    Match matches[TILE + 1]; /* the last one takes the writes of unnamed nodes */
    Replaced done = {0, 0};
    while (done.read < stop) {
        size_t starts = smaller(stop - done.read, TILE), at = 0;
        match_all(trie, ids + done.read, count - done.read, starts, matches);
        for (; at < starts; at += matches[at].length) out[done.written++] = matches[at].id;
        done.read += at;
    }
    return done;
}
