#include "trie.h"

#define NO_EDGE 0xFFFFFFFFu
#define TILE 1024
#define PILOT_TRIES 100000

static inline uint64_t hash_edge(uint64_t seed, uint32_t parent, uint32_t symbol) {
    return ((uint64_t)symbol << 32 | parent) * seed;
}

static inline Edge *slot_for(const Trie *trie, uint64_t hash, uint32_t pilot) {
    return &trie->edges[hash * pilot >> trie->edge_shift];
}

static unsigned bits_for(size_t count) {
    unsigned bits = 1;
    while ((size_t)1 << bits < count) bits++;
    return bits;
}

/* Lists the distinct edges of the recipes and returns how many, or SIZE_MAX without memory.
 * Edge i leads to node UNNAMED_NODE + i until a recipe that ends there names it. */
static size_t list_edges(Recipes recipes, size_t symbols, uint64_t seed, Edge *edges) {
    unsigned bits = bits_for(symbols * 2);
    uint32_t *known = calloc((size_t)1 << bits, sizeof *known); /* 1 + index into `edges` */
    if (!known) return SIZE_MAX;
    uint32_t count = 0;
    for (size_t i = 0, start = 0; i < recipes.count; start = recipes.ends[i++]) {
        uint32_t node = recipes.symbols[start];
        for (size_t at = start + 1; at < recipes.ends[i]; at++) {
            uint32_t symbol = recipes.symbols[at];
            size_t slot = mix(hash_edge(seed, node, symbol), seed) >> (64 - bits);
            while (known[slot] && (edges[known[slot] - 1].parent != node ||
                                   edges[known[slot] - 1].symbol != symbol))
                slot = (slot + 1) & (((size_t)1 << bits) - 1);
            if (!known[slot]) {
                edges[count] = (Edge){node, symbol, UNNAMED_NODE + count};
                known[slot] = ++count;
            }
            node = UNNAMED_NODE + known[slot] - 1;
        }
        Edge *last = &edges[node - UNNAMED_NODE];
        if (last->child >= UNNAMED_NODE) last->child = recipes.ids[i];
    }
    for (Edge *edge = edges; edge < edges + count; edge++)
        if (edge->parent >= UNNAMED_NODE) edge->parent = edges[edge->parent - UNNAMED_NODE].child;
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
        Edge *slot = slot_for(trie, hash_edge(trie->seed, edges[i].parent, edges[i].symbol), pilot);
        if (slot->parent != NO_EDGE) break;
        *slot = edges[i];
    }
    if (placed == bucket.size) return true;
    for (uint32_t i = bucket.first; placed; i = next[i], placed--)
        slot_for(trie, hash_edge(trie->seed, edges[i].parent, edges[i].symbol), pilot)->parent =
            NO_EDGE;
    return false;
}

/* Finds a pilot for each bucket, the largest first; false if this seed allows none. */
static bool place_edges(Trie *trie, const Edge *edges, uint32_t count, Bucket *buckets,
                        uint32_t *next, uint64_t *random) {
    size_t bucket_count = (size_t)1 << (64 - trie->pilot_shift);
    memset(buckets, 0, bucket_count * sizeof *buckets);
    memset(trie->edges, 0xFF, sizeof(Edge) << (64 - trie->edge_shift));
    uint32_t largest = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t hash = hash_edge(trie->seed, edges[i].parent, edges[i].symbol);
        Bucket *bucket = &buckets[hash >> trie->pilot_shift];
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
                trie->pilots[i] = (uint32_t)next_random(random) | 1;
            } while (!try_pilot(trie, edges, next, buckets[i], trie->pilots[i]));
        }
    }
    return true;
}

static bool hash_edges(Trie *trie, const Edge *edges, size_t count, uint64_t *random) {
    unsigned edge_bits = bits_for(count + count / 4 + 8), pilot_bits = bits_for(count / 3);
    trie->edge_shift = 64 - edge_bits;
    trie->pilot_shift = 64 - pilot_bits;
    trie->edges = pages_allocate(sizeof(Edge) << edge_bits);
    trie->pilots = pages_allocate(sizeof(uint32_t) << pilot_bits);
    Bucket *buckets = malloc(sizeof(Bucket) << pilot_bits);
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

/* A walk down the trie that began at `start`. */
typedef struct {
    uint32_t start, node;
} Walk;

/* The longest match at each of the first `starts` positions. All walks go down one level
 * together: that makes more lookups than a greedy parse, but none waits for another and none
 * is a branch to mispredict. */
static void match_all(const Trie *shared, const uint32_t *ids, size_t count, size_t starts,
                      Match *matches) {
    const Trie trie = *shared;
    Walk walks[TILE];
    for (uint32_t i = 0; i < starts; i++) {
        matches[i] = (Match){ids[i], 1};
        walks[i] = (Walk){i, ids[i]};
    }
    for (size_t depth = 1, alive = starts; alive; depth++) {
        while (alive && walks[alive - 1].start + depth >= count) alive--;
        size_t kept = 0;
        for (size_t i = 0; i < alive; i++) {
            Walk walk = walks[i];
            uint32_t symbol = ids[walk.start + depth];
            uint64_t hash = hash_edge(trie.seed, walk.node, symbol);
            const Edge *edge = slot_for(&trie, hash, trie.pilots[hash >> trie.pilot_shift]);
            walks[kept] = (Walk){walk.start, edge->child};
            kept += (edge->parent == walk.node) & (edge->symbol == symbol);
        }
        alive = kept;
        for (size_t i = 0; i < alive; i++) {
            size_t start = walks[i].node < UNNAMED_NODE ? walks[i].start : TILE;
            matches[start] = (Match){walks[i].node, (uint32_t)depth + 1};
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
