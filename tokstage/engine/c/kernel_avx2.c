#include "kernel.h"

#if defined(__x86_64__) && defined(__GNUC__)
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,popcnt,aes")))

/* For each byte, the indices of its set bits. */
static _Alignas(32) uint32_t set_bits[256][8];

AVX2 static inline __m256i load(const void *at) { return _mm256_loadu_si256(at); }
AVX2 static inline uint64_t mask_of(__m256i bytes) { return (uint32_t)_mm256_movemask_epi8(bytes); }

AVX2 static inline uint64_t equal_to(__m256i text, char character) {
    return mask_of(_mm256_cmpeq_epi8(text, _mm256_set1_epi8(character)));
}

/* A shuffle gives zero for an index above 127, so bytes outside ASCII are in no set. */
AVX2 static inline uint64_t members_of(__m256i text, const AsciiSet *set) {
    __m256i rows = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)set->rows));
    __m256i powers = _mm256_set1_epi64x((long long)0x8040201008040201u);
    __m256i columns = _mm256_and_si256(_mm256_srli_epi16(text, 4), _mm256_set1_epi8(7));
    __m256i bit = _mm256_shuffle_epi8(powers, columns);
    return mask_of(_mm256_cmpeq_epi8(_mm256_and_si256(_mm256_shuffle_epi8(rows, text), bit), bit));
}

AVX2 static void classify(const AsciiClasses *ascii, const uint8_t *text, size_t blocks,
                          Classes *out) {
    for (; blocks; blocks--, text += BLOCK) {
        __m256i low = load(text), high = load(text + 32);
        *out++ = (Classes){
            .word = members_of(low, &ascii->word) | members_of(high, &ascii->word) << 32,
            .closer = members_of(low, &ascii->closer) | members_of(high, &ascii->closer) << 32,
            .space = equal_to(low, ' ') | equal_to(high, ' ') << 32,
            .apostrophe = equal_to(low, '\'') | equal_to(high, '\'') << 32,
            .nul = equal_to(low, 0) | equal_to(high, 0) << 32,
            .non_ascii = mask_of(low) | mask_of(high) << 32,
        };
    }
}

/* Takes eight bits at a time and always writes eight entries, so that nothing branches on
 * the text. */
AVX2 static Positions list(const Borders *borders, size_t blocks, uint32_t position,
                           Positions out) {
    __m256i base = _mm256_set1_epi32((int)position);
    for (; blocks; blocks--, borders++) {
        const uint8_t *starts = (const uint8_t *)&borders->starts;
        const uint8_t *ends = (const uint8_t *)&borders->ends;
        const uint8_t *heads = (const uint8_t *)&borders->heads;
        for (unsigned i = 0; i < 8; i++) {
            unsigned start_bits = starts[i], end_bits = ends[i];
            __m256i bits = load(set_bits[start_bits]);
            __m256i head = _mm256_srlv_epi32(_mm256_set1_epi8((char)heads[i]), bits);
            __m256i doubled = _mm256_slli_epi32(_mm256_add_epi32(base, bits), 1);
            head = _mm256_and_si256(head, _mm256_set1_epi32(1));
            _mm256_storeu_si256((void *)out.starts, _mm256_or_si256(doubled, head));
            _mm256_storeu_si256((void *)out.ends, _mm256_add_epi32(base, load(set_bits[end_bits])));
            out.starts += __builtin_popcount(start_bits);
            out.ends += __builtin_popcount(end_bits);
            base = _mm256_add_epi32(base, _mm256_set1_epi32(8));
        }
    }
    return out;
}

AVX2 static inline __m128i load_key(const void *at) { return _mm_loadu_si128(at); }

/* After two rounds of AES, each byte of the result depends on every byte of the key. */
AVX2 static inline uint32_t scramble(const Key seeds[2], __m128i key) {
    __m128i once = _mm_aesenc_si128(_mm_xor_si128(key, load_key(&seeds[0])), load_key(&seeds[1]));
    return (uint32_t)_mm_cvtsi128_si32(_mm_aesenc_si128(once, load_key(&seeds[0])));
}

AVX2 static uint32_t hash(const Key seeds[2], Key key) {
    return scramble(seeds, _mm_set_epi64x((long long)key.high, (long long)key.low));
}

AVX2 static void probe(const Slots *shared, Runs runs, uint64_t fold, Key *restrict keys,
                       uint32_t *restrict hashes) {
    const Slots slots = *shared;
    const __m128i lower = _mm_set1_epi64x((long long)fold);
    /* A loop of its own is vectorised. The shapes wait where the hashes will go. */
    for (size_t i = 0; i < runs.count; i++)
        hashes[i] = shape_of(runs.starts[i], runs.ends[i]) * (uint32_t)sizeof(KeyShape);
    for (size_t i = 0; i < runs.count; i++) {
        const KeyShape *shape = (const void *)((const uint8_t *)KEY_SHAPES + hashes[i]);
        __m128i key = _mm_or_si128(load_key((const void *)(runs.base + runs.starts[i] / 2)), lower);
        key = _mm_or_si128(_mm_and_si128(key, load_key(&shape->text_bits)), load_key(&shape->tag));
        _mm_storeu_si128((void *)&keys[i], key);
        hashes[i] = scramble(slots.seeds, key);
        PREFETCH(&slots.first[hashes[i] & slots.mask]);
    }
}

const Kernel *avx2_kernel(void) {
    static const Kernel kernel = {classify, list, hash, probe};
    static bool filled;
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("aes")) return NULL;
    for (unsigned byte = 0; !filled && byte < 256; byte++) {
        uint32_t *next = set_bits[byte];
        for (unsigned bits = byte; bits; bits &= bits - 1) *next++ = lowest_bit(bits);
    }
    filled = true;
    return &kernel;
}
#else
const Kernel *avx2_kernel(void) { return NULL; }
#endif
