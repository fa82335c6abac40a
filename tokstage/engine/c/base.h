/* What every part of the engine shares: reserved IDs, bit tricks and UTF-8. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { PAD_ID, UNK_ID, BOS_ID, EOS_ID, WORD_BOUND_ID };

/* Every ID is below this, which leaves three bits beside it. */
#define ID_LIMIT (1u << 29)
#define CODE_POINTS 0x110000u
/* A byte that is not UTF-8 reads as this plus the byte, like Python's surrogateescape. */
#define ESCAPED_BYTE 0xDC00u

#if defined(__GNUC__)
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define PREFETCH(address) __builtin_prefetch(address)
#define NOINLINE __attribute__((noinline))
#define UNROLLED _Pragma("GCC unroll 4")
#else
#define LIKELY(condition) (condition)
#define PREFETCH(address) ((void)(address))
#define NOINLINE
#define UNROLLED
#endif

/* A loop asks for memory this many steps before it needs it. */
#define AHEAD 48

static inline size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

static inline bool are_below(const uint32_t *numbers, size_t count, uint32_t limit) {
    uint32_t is_any_over = 0; /* which vectors find faster than the highest number */
    for (size_t i = 0; i < count; i++) is_any_over |= numbers[i] >= limit;
    return !is_any_over;
}

/* The index of the lowest set bit; `bits` is not zero. */
static inline unsigned lowest_bit(uint64_t bits) {
#if defined(__GNUC__)
    return (unsigned)__builtin_ctzll(bits);
#else
    unsigned index = 0;
    while (!(bits >> index & 1)) index++;
    return index;
#endif
}

/* Eight bytes as a little-endian number. */
static inline uint64_t load64(const uint8_t *at) {
    uint64_t value;
    memcpy(&value, at, sizeof value);
#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    value = __builtin_bswap64(value);
#endif
    return value;
}

/* Mixes two numbers so that every bit of each reaches every bit of the result. */
static inline uint64_t mix(uint64_t a, uint64_t b) {
#if defined(__x86_64__) && defined(__GNUC__)
    uint64_t high; /* GCC would pass a 128-bit product through the stack */
    __asm__("mulq %2" : "+a"(a), "=d"(high) : "r"(b) : "cc");
    return a ^ high;
#elif defined(__SIZEOF_INT128__)
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
#else
    uint64_t cross = (a >> 32) * (uint32_t)b + (b >> 32) * (uint32_t)a;
    return a * b ^ ((a >> 32) * (b >> 32) + (cross >> 32));
#endif
}

/* Advances `state` and returns a pseudo-random number. */
static inline uint64_t next_random(uint64_t *state) {
    *state += 0x9E3779B97F4A7C15u;
    return mix(*state, *state ^ 0xD1B54A32D192ED03u);
}

typedef struct {
    uint32_t code_point;
    uint32_t size;
} Character;

static inline bool is_continuation(uint8_t byte) { return (byte & 0xC0) == 0x80; }
static inline bool is_escaped_byte(uint32_t code_point) { return code_point >> 8 == 0xDC; }

/* The character at `at`, where `left` bytes remain, at least one. */
static inline Character read_character(const uint8_t *at, size_t left) {
    uint32_t lead = at[0];
    if (lead < 0x80) return (Character){lead, 1};
    if (left >= 2 && is_continuation(at[1])) {
        uint32_t point = (lead & 0x1F) << 6 | (at[1] & 0x3Fu);
        if (lead >= 0xC2 && lead < 0xE0) return (Character){point, 2};
        if (lead >= 0xE0 && left >= 3 && is_continuation(at[2])) {
            point = point << 6 | (at[2] & 0x3Fu);
            if (lead < 0xF0) {
                if (point >= 0x800 && point >> 11 != 0x1B) return (Character){point, 3};
            } else if (lead < 0xF5 && left >= 4 && is_continuation(at[3])) {
                point = (point & 0x7FFF) << 6 | (at[3] & 0x3Fu);
                if (point >= 0x10000 && point < CODE_POINTS) return (Character){point, 4};
            }
        }
    }
    return (Character){ESCAPED_BYTE + lead, 1};
}
