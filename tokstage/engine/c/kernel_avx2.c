#include "avx2.h"

#if defined(AVX2)
_Alignas(32) uint32_t set_bits[256][LANES];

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
    __m256i base = each(position);
    for (; blocks; blocks--, borders++) {
        const uint8_t *starts = (const uint8_t *)&borders->starts;
        const uint8_t *ends = (const uint8_t *)&borders->ends;
        const uint8_t *heads = (const uint8_t *)&borders->heads;
        for (unsigned i = 0; i < 8; i++) {
            unsigned start_bits = starts[i], end_bits = ends[i];
            __m256i bits = load(set_bits[start_bits]);
            __m256i head = _mm256_srlv_epi32(_mm256_set1_epi8((char)heads[i]), bits);
            __m256i doubled = _mm256_slli_epi32(_mm256_add_epi32(base, bits), 1);
            store(out.starts, _mm256_or_si256(doubled, _mm256_and_si256(head, each(1))));
            store(out.ends, _mm256_add_epi32(base, load(set_bits[end_bits])));
            out.starts += count_bits(start_bits);
            out.ends += count_bits(end_bits);
            base = _mm256_add_epi32(base, each(8));
        }
    }
    return out;
}

/* A shape is kept as its offset in KEY_SHAPES. */
AVX2 static size_t measure(Runs runs, uint32_t *shapes, uint32_t *long_runs) {
    size_t count = 0;
    __m256i base = each(0);
    for (size_t i = 0; i < runs.count; i += LANES, base = _mm256_add_epi32(base, each(LANES))) {
        __m256i starts = load(runs.starts + i);
        __m256i sizes = _mm256_sub_epi32(load(runs.ends + i), _mm256_srli_epi32(starts, 1));
        __m256i shape =
            _mm256_or_si256(_mm256_slli_epi32(sizes, 1), _mm256_and_si256(starts, each(1)));
        shape = _mm256_min_epu32(shape, each(LONG_SHAPE));
        store(shapes + i, _mm256_mullo_epi32(shape, each(sizeof(KeyShape))));
        unsigned is_long = bits_of(_mm256_cmpeq_epi32(shape, each(LONG_SHAPE)));
        store(long_runs + count, _mm256_add_epi32(base, load(set_bits[is_long])));
        count += count_bits(is_long);
    }
    while (count && long_runs[count - 1] >= runs.count) count--;
    return count;
}

AVX2 static inline __m128i load_key(const void *at) { return _mm_loadu_si128(at); }

/* Three rounds of AES. After two, keys that differ only in bytes 0, 5, 10 and 15 would share 256
 * hashes between them. */
AVX2 static inline uint32_t scramble(__m128i key, __m128i first, __m128i second) {
    key = _mm_aesenc_si128(_mm_xor_si128(key, first), second);
    return (uint32_t)_mm_cvtsi128_si32(_mm_aesenc_si128(_mm_aesenc_si128(key, first), second));
}

AVX2 static uint32_t hash(const Key seeds[2], Key key) {
    __m128i bytes = _mm_set_epi64x((long long)key.high, (long long)key.low);
    return scramble(bytes, load_key(&seeds[0]), load_key(&seeds[1]));
}

AVX2 static void probe(const Key seeds[2], Runs runs, uint64_t fold, Key *keys, uint32_t *shapes) {
    const __m128i lower = _mm_set1_epi64x((long long)fold);
    const __m128i first = load_key(&seeds[0]), second = load_key(&seeds[1]);
    UNROLLED
    for (size_t i = 0; i < runs.count; i++) {
        const KeyShape *shape = (const void *)((const uint8_t *)KEY_SHAPES + shapes[i]);
        __m128i key = _mm_or_si128(load_key((const void *)(runs.base + runs.starts[i] / 2)), lower);
        key = _mm_or_si128(_mm_and_si128(key, load_key(&shape->text_bits)), load_key(&shape->tag));
        _mm_storeu_si128((void *)&keys[i], key);
        shapes[i] = scramble(key, first, second);
    }
}

AVX2 static void take_forks(const uint32_t *cells, Walker *walkers, size_t count, size_t step) {
    const __m256i big_endian = each(0x00010203), top_bit = each(TOP_BIT);
    UNROLLED
    for (Walker *walker = walkers; walker < walkers + count; walker++) {
        const uint32_t *fork = cells + index_of(walker->branch);
        uint32_t bytes;
        memcpy(&bytes, walker->at + ROOT_BYTES, FORK_BYTES);
        __m256i number = _mm256_xor_si256(_mm256_shuffle_epi8(each(bytes), big_endian), top_bit);
        __m256i is_past = _mm256_packs_epi32(_mm256_cmpgt_epi32(number, load(fork - FORK_WAYS)),
                                             _mm256_cmpgt_epi32(number, load(fork - LANES)));
        /* Packing leaves the middle quarters swapped, and two bits for each way. */
        uint32_t bits = (uint32_t)_mm256_movemask_epi8(_mm256_permute4x64_epi64(is_past, 0xD8));
        walker->trail[step] = *(const Branch *)((const uint16_t *)fork + _lzcnt_u32(~bits));
    }
}

AVX2 static void collect(Branch first_fork, Walker *walkers, size_t count) {
    const __m256i ids = each(index_of(first_fork));
    for (Walker *walker = walkers; walker < walkers + count; walker++) {
        __m256i indices = _mm256_srli_epi32(load(walker->trail), 8);
        unsigned found = bits_of(_mm256_cmpgt_epi32(ids, indices));
        uint32_t *out = walker->out;
        walker->out = out + count_bits(found);
        store(out, _mm256_permutevar8x32_epi32(indices, load(set_bits[found])));
    }
}

const Kernel *avx2_kernel(void) {
    static const Kernel kernel = {classify, list,         measure,    probe,
                                  hash,     avx2_replace, take_forks, collect};
    static bool filled;
    /* Every processor with AVX2 also has POPCNT and LZCNT. */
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
