/* What the files of the AVX2 kernel share. A vector holds LANES numbers of 32 bits. */
#pragma once

#include "kernel.h"

#if defined(__x86_64__) && defined(__GNUC__)
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,popcnt,lzcnt,aes")))

/* For each byte, the indices of its set bits. */
extern uint32_t set_bits[256][LANES];

AVX2 static inline __m256i load(const void *at) { return _mm256_loadu_si256(at); }
AVX2 static inline void store(void *at, __m256i lanes) { _mm256_storeu_si256(at, lanes); }
AVX2 static inline __m256i each(uint32_t value) { return _mm256_set1_epi32((int)value); }
AVX2 static inline size_t count_bits(unsigned bits) { return (size_t)__builtin_popcount(bits); }

/* One bit for each lane of a comparison's result. */
AVX2 static inline unsigned bits_of(__m256i lanes) {
    return (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(lanes));
}

Replaced avx2_replace(const Edges *edges, const uint32_t *ids, size_t count, bool more,
                      uint32_t *out);
#endif
