/* The loops that depend on the processor: text to bit masks, masks to runs, runs to keys, IDs to
 * compositions, and forks to branches. Bit i of a mask describes byte i of a 64-byte block. */
#pragma once

#include "edge.h"
#include "fork.h"
#include "slot.h"

#define BLOCK 64
/* A kernel takes this many numbers at a time, so its arrays have as many to spare. */
#define LANES 8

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

typedef struct {
    void (*classify)(const AsciiClasses *ascii, const uint8_t *text, size_t blocks, Classes *out);
    /* Appends the borders of blocks that begin at `position`; returns where it stopped. */
    Positions (*list)(const Borders *borders, size_t blocks, uint32_t position, Positions out);
    /* Gives each run's shape, in a form of the kernel's own. Lists the long runs, and returns
     * how many there are. */
    size_t (*measure)(Runs runs, uint32_t *shapes, uint32_t *long_runs);
    /* Gives each run's key, with `fold` or-ed into its text, and replaces its shape by its hash. */
    void (*probe)(const Key seeds[2], Runs runs, uint64_t fold, Key *keys, uint32_t *shapes);
    uint32_t (*hash)(const Key seeds[2], Key key);
    /* `trie_replace`, for recipes of up to LANES symbols. NULL where the kernel has none. */
    Replaced (*replace)(const Edges *edges, const uint32_t *ids, size_t count, bool more,
                        uint32_t *out);
    /* Notes at this step of each walker's trail which way it takes at the fork it has come to. */
    void (*fork)(const uint32_t *cells, Walker *walkers, size_t count, size_t step);
    /* Writes the IDs in each walker's trail to its `out`, which has room for a whole trail. */
    void (*collect)(Branch first_fork, Walker *walkers, size_t count);
} Kernel;

extern const Kernel PORTABLE_KERNEL;

/* NULL where the compiler or the processor has no AVX2. Not thread-safe on the first call. */
const Kernel *avx2_kernel(void);
