/* Longest matches, eight positions at a time. A walk down the trie begins at every position, and
 * all walks go down one level together. That makes more lookups than a greedy parse does, but
 * none waits for another, and none is a branch to mispredict. */
#include "avx2.h"

#if defined(AVX2)
#define TILE 512
/* A match is its ID, above the number of symbols that follow its first. */
#define LENGTH_BITS 3

/* The walks that go on: where each began, the node it has reached, and its next step. */
typedef struct {
    uint32_t starts[TILE + LANES], nodes[TILE + LANES];
    uint32_t symbols[TILE], places[TILE];
} Walks;

/* Eight steps taken: where each led, and all ones where that is a token, and where it goes on. */
typedef struct {
    __m256i child, is_token, goes_on;
} Steps;

AVX2 static inline __m256i times(__m256i lanes, uint32_t factor) {
    return _mm256_mullo_epi32(lanes, each(factor));
}

AVX2 static inline __m256i gather(const uint32_t *table, __m256i indices) {
    return _mm256_i32gather_epi32((const int *)table, indices, sizeof *table);
}

AVX2 static inline __m256i match_of(__m256i id, uint32_t length) {
    return _mm256_or_si256(_mm256_slli_epi32(id, LENGTH_BITS), each(length - 1));
}

/* What `bucket_for` and `slot_for` do. A place counts half edges, as an address can. */
AVX2 static void locate(Edges edges, const uint32_t *nodes, const uint32_t *symbols, size_t count,
                        uint32_t *places) {
    for (size_t i = 0; i < count; i += LANES) {
        __m256i node = load(nodes + i), symbol = load(symbols + i);
        __m256i sum = _mm256_add_epi32(times(node, edges.seeds[0]), times(symbol, edges.seeds[1]));
        __m256i pilot =
            gather(edges.pilots, _mm256_srlv_epi32(sum, each(edges.shift + BUCKET_BITS)));
        __m256i hash =
            _mm256_mullo_epi32(_mm256_xor_si256(times(node, edges.seeds[2]), symbol), pilot);
        store(places + i, _mm256_slli_epi32(_mm256_srlv_epi32(hash, each(edges.shift)), 1));
    }
}

AVX2 static inline __m256i two_edges(const Edge *slots, const uint32_t *places) {
    const uint64_t *halves = (const void *)slots;
    __m256i low = _mm256_castsi128_si256(_mm_loadu_si128((const void *)(halves + places[0])));
    return _mm256_inserti128_si256(low, _mm_loadu_si128((const void *)(halves + places[LANES / 2])),
                                   1);
}

/* Loads eight edges whole and turns them into columns, which is faster than four gathers. */
AVX2 static inline Steps step(const Edge *slots, const uint32_t *places, __m256i node,
                              __m256i symbol) {
    __m256i a = two_edges(slots, places), b = two_edges(slots, places + 1);
    __m256i c = two_edges(slots, places + 2), d = two_edges(slots, places + 3);
    __m256i ab = _mm256_unpacklo_epi32(a, b), cd = _mm256_unpacklo_epi32(c, d);
    __m256i found = _mm256_and_si256(_mm256_cmpeq_epi32(_mm256_unpacklo_epi64(ab, cd), node),
                                     _mm256_cmpeq_epi32(_mm256_unpackhi_epi64(ab, cd), symbol));
    ab = _mm256_unpackhi_epi32(a, b), cd = _mm256_unpackhi_epi32(c, d);
    __m256i child = _mm256_unpacklo_epi64(ab, cd), is_unnamed = _mm256_srai_epi32(child, 31);
    return (Steps){child, _mm256_andnot_si256(is_unnamed, found),
                   _mm256_and_si256(_mm256_unpackhi_epi64(ab, cd), found)};
}

/* Adds the walks that go on to the `alive` that do already, and returns how many that makes. */
AVX2 static inline size_t keep(Walks *walks, size_t alive, __m256i starts, Steps steps) {
    unsigned kept = bits_of(steps.goes_on);
    __m256i lanes = load(set_bits[kept]);
    store(walks->starts + alive, _mm256_permutevar8x32_epi32(starts, lanes));
    store(walks->nodes + alive, _mm256_permutevar8x32_epi32(steps.child, lanes));
    return alive + count_bits(kept);
}

/* Begins a walk at each of `size` positions. Returns how many go on. */
AVX2 static size_t match_pairs(Edges edges, const uint32_t *ids, size_t size, Walks *walks,
                               uint32_t *matches) {
    locate(edges, ids, ids + 1, size, walks->places);
    size_t alive = 0;
    __m256i starts = load(set_bits[0xFF]);
    for (size_t i = 0; i < size; i += LANES, starts = _mm256_add_epi32(starts, each(LANES))) {
        __m256i first = load(ids + i);
        Steps steps = step(edges.slots, walks->places + i, first, load(ids + i + 1));
        store(matches + i,
              _mm256_blendv_epi8(match_of(first, 1), match_of(steps.child, 2), steps.is_token));
        alive = keep(walks, alive, starts, steps);
    }
    return alive;
}

/* Takes `count` walks to their symbol number `length`. Returns how many go on. */
AVX2 static size_t match_longer(Edges edges, const uint32_t *ids, uint32_t length, size_t count,
                                Walks *walks, uint32_t *matches) {
    store(walks->starts + count, each(0));
    store(walks->nodes + count, each(NO_NODE));
    for (size_t i = 0; i < count; i += LANES)
        store(walks->symbols + i, gather(ids + length - 1, load(walks->starts + i)));
    locate(edges, walks->nodes, walks->symbols, count, walks->places);
    /* A step's place and symbol give way to its match and to where that goes: past the tile if
     * it found no token. */
    uint32_t *targets = walks->places, *found = walks->symbols;
    size_t alive = 0;
    for (size_t i = 0; i < count; i += LANES) {
        __m256i starts = load(walks->starts + i);
        Steps steps =
            step(edges.slots, walks->places + i, load(walks->nodes + i), load(walks->symbols + i));
        store(targets + i, _mm256_blendv_epi8(each(TILE), starts, steps.is_token));
        store(found + i, match_of(steps.child, length));
        alive = keep(walks, alive, starts, steps);
    }
    for (size_t i = 0; i < count; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++) matches[targets[i + lane]] = found[i + lane];
    return alive;
}

/* Moves the chosen bytes of `path` on by one `jump`. */
AVX2 static inline __m128i follow(__m128i jump, __m128i path, uint64_t chosen) {
    return _mm_blendv_epi8(path, _mm_shuffle_epi8(jump, path),
                           _mm_cvtsi64_si128((long long)chosen));
}

/* Writes the matches that a greedy parse meets. Within eight positions, byte p of `one` is where
 * the token at p ends; positions past them stay put. Shuffling that by itself jumps two tokens,
 * then four, so byte n of `path` reaches the start of token n in three moves. */
AVX2 static Replaced parse(const uint32_t *matches, size_t size, uint32_t *out) {
    const __m128i next = _mm_setr_epi8(1, 2, 3, 4, 5, 6, 7, 8, 8, 9, 10, 11, 12, 13, 14, 15);
    const __m128i width = _mm_set1_epi8(LANES);
    __m128i entry = _mm_setzero_si128();
    size_t written = 0;
    for (size_t i = 0; i < size; i += LANES) {
        __m256i match = load(matches + i), extra = _mm256_and_si256(match, each(LANES - 1));
        __m128i words =
            _mm_packus_epi32(_mm256_castsi256_si128(extra), _mm256_extracti128_si256(extra, 1));
        __m128i one = _mm_add_epi8(_mm_packus_epi16(words, _mm_setzero_si128()), next);
        __m128i two = _mm_shuffle_epi8(one, one), four = _mm_shuffle_epi8(two, two);
        __m128i path = follow(one, entry, 0xFF00FF00FF00FF00u);
        path = follow(four, follow(two, path, 0xFFFF0000FFFF0000u), 0xFFFFFFFF00000000u);
        entry = _mm_sub_epi8(_mm_shuffle_epi8(_mm_shuffle_epi8(four, four), entry), width);
        __m256i ids = _mm256_srli_epi32(match, LENGTH_BITS);
        store(out + written, _mm256_permutevar8x32_epi32(ids, _mm256_cvtepu8_epi32(path)));
        written += count_bits((uint8_t)_mm_movemask_epi8(_mm_cmplt_epi8(path, width)));
    }
    return (Replaced){size + (uint8_t)_mm_cvtsi128_si32(entry), written};
}

/* `size` is a multiple of LANES, and LANES more IDs can be read. */
AVX2 static Replaced replace_tile(const Edges *edges, const uint32_t *ids, size_t size,
                                  uint32_t *out) {
    Walks walks;
    uint32_t matches[TILE + 1];
    size_t alive = match_pairs(*edges, ids, size, &walks, matches);
    for (uint32_t length = 3; alive && length <= LANES; length++)
        alive = match_longer(*edges, ids, length, alive, &walks, matches);
    return parse(matches, size, out);
}

/* The last IDs are padded with a symbol of no recipe, which comes out as tokens to drop. */
AVX2 static Replaced replace_last(const Edges *edges, const uint32_t *ids, size_t count,
                                  uint32_t *out) {
    uint32_t padded[TILE + 3 * LANES];
    memcpy(padded, ids, count * sizeof *ids);
    store(padded + count, each(ID_LIMIT)), store(padded + count + LANES, each(ID_LIMIT));
    size_t size = smaller((count + LANES - 1) / LANES * LANES, TILE);
    Replaced done = replace_tile(edges, padded, size, out);
    return size <= count ? done : (Replaced){count, done.written - (size - count)};
}

AVX2 Replaced avx2_replace(const Edges *edges, const uint32_t *ids, size_t count, bool more,
                           uint32_t *out) {
    Replaced done = {0, 0};
    for (size_t left; (left = count - done.read) >= (more ? TILE + LANES : 1);) {
        Replaced tile = left >= TILE + LANES
                            ? replace_tile(edges, ids + done.read, TILE, out + done.written)
                            : replace_last(edges, ids + done.read, left, out + done.written);
        done.read += tile.read, done.written += tile.written;
    }
    return done;
}
#endif
