/* The loops that depend on the processor: text to bit masks, masks to runs, and runs to their
 * slots. Bit i of a mask describes byte i of a 64-byte block. */
#ifndef TOKSTAGE_KERNEL_H
#define TOKSTAGE_KERNEL_H

#include "slot.h"

#define BLOCK 64
/* `list` may write this many entries past the ones that it counts. */
#define LIST_SLACK 8

/* A set of ASCII characters: c is a member if bit c / 16 of rows[c % 16] is set. */
typedef struct {
    uint8_t rows[16];
} AsciiSet;

typedef struct {
    AsciiSet word, closer;
    uint8_t flags[256]; /* a byte's bit in each field of Classes, in their order */
} AsciiClasses;

typedef struct {
    uint64_t word, closer, space, apostrophe, nul, non_ascii;
} Classes;

typedef struct {
    uint64_t starts; /* first bytes of runs */
    uint64_t ends;   /* bytes just past runs */
    uint64_t heads;  /* among the starts, those that start a word */
} Borders;

typedef struct {
    uint32_t *starts; /* position * 2 + starts_word */
    uint32_t *ends;
} Positions;

/* Some runs of a chunk. Position p is at address `base + p`, where 16 bytes can be read. */
typedef struct {
    const uint32_t *starts, *ends;
    uintptr_t base;
    size_t count;
} Runs;

static inline uint32_t shape_of(uint32_t start, uint32_t end) {
    uint32_t shape = 2 * (end - start / 2) + (start & 1);
    return shape < LONG_SHAPE ? shape : LONG_SHAPE;
}

typedef struct {
    void (*classify)(const AsciiClasses *ascii, const uint8_t *text, size_t blocks, Classes *out);
    /* Appends the borders of blocks that begin at `position`; returns where it stopped. */
    Positions (*list)(const Borders *borders, size_t blocks, uint32_t position, Positions out);
    uint32_t (*hash)(const Key seeds[2], Key key);
    /* Gives each run's key, with `fold` or-ed into its text, and hash; prefetches its slot. */
    void (*probe)(const Slots *slots, Runs runs, uint64_t fold, Key *keys, uint32_t *hashes);
} Kernel;

extern const Kernel PORTABLE_KERNEL;

/* NULL where the compiler or the processor has no AVX2. Not thread-safe on the first call. */
const Kernel *avx2_kernel(void);

#endif
