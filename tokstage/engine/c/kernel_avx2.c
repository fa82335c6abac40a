#include "kernel.h"

#if defined(__x86_64__) && defined(__GNUC__)
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,popcnt")))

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

const Kernel *avx2_kernel(void) {
    static const Kernel kernel = {classify, list};
    static bool filled;
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("popcnt")) return NULL;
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
