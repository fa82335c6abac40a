#include "kernel.h"

/* Gathers bit `flag` of each of eight bytes into one byte. */
static inline uint64_t gather(uint64_t bytes, unsigned flag) {
    return (bytes >> flag & 0x0101010101010101u) * 0x0102040810204080u >> 56;
}

static void classify(const AsciiClasses *ascii, const uint8_t *text, size_t blocks, Classes *out) {
    for (; blocks; blocks--, text += BLOCK) {
        Classes classes = {0};
        for (unsigned at = 0; at < BLOCK; at += 8) {
            uint64_t flags = 0;
            for (unsigned i = 0; i < 8; i++) flags |= (uint64_t)ascii->flags[text[at + i]] << 8 * i;
            classes.word |= gather(flags, 0) << at;
            classes.closer |= gather(flags, 1) << at;
            classes.space |= gather(flags, 2) << at;
            classes.apostrophe |= gather(flags, 3) << at;
            classes.nul |= gather(flags, 4) << at;
            classes.non_ascii |= gather(flags, 5) << at;
        }
        *out++ = classes;
    }
}

static Positions list(const Borders *borders, size_t blocks, uint32_t position, Positions out) {
    for (; blocks; blocks--, borders++, position += BLOCK) {
        for (uint64_t bits = borders->starts; bits; bits &= bits - 1) {
            unsigned bit = lowest_bit(bits);
            *out.starts++ = (position + bit) * 2 + (uint32_t)(borders->heads >> bit & 1);
        }
        for (uint64_t bits = borders->ends; bits; bits &= bits - 1)
            *out.ends++ = position + lowest_bit(bits);
    }
    return out;
}

static uint32_t hash(const Key seeds[2], Key key) {
    return (uint32_t)mix(key.low ^ seeds[0].low, key.high ^ seeds[0].high);
}

static size_t measure(Runs runs, uint32_t *shapes, uint32_t *long_runs) {
    size_t count = 0;
    for (size_t i = 0; i < runs.count; i++) {
        uint32_t shape = 2 * (runs.ends[i] - runs.starts[i] / 2) + (runs.starts[i] & 1);
        shapes[i] = (uint32_t)smaller(shape, LONG_SHAPE);
        long_runs[count] = (uint32_t)i;
        count += shape >= LONG_SHAPE;
    }
    return count;
}

static void probe(const Key seeds[2], Runs runs, uint64_t fold, Key *keys, uint32_t *shapes) {
    for (size_t i = 0; i < runs.count; i++) {
        const uint8_t *text = (const uint8_t *)(runs.base + runs.starts[i] / 2);
        keys[i] = short_key(text, &KEY_SHAPES[shapes[i]], fold);
        shapes[i] = hash(seeds, keys[i]);
    }
}

/* Gathers eight bytes that are 0 or 1 into one byte, the last of them lowest. */
static inline uint64_t gather_reversed(const uint8_t *flags) {
    return load64(flags) * 0x8040201008040201u >> 56;
}

static void take_forks(const uint32_t *cells, Walker *walkers, size_t count, size_t step) {
    for (Walker *walker = walkers; walker < walkers + count; walker++) {
        const uint32_t *fork = cells + index_of(walker->branch), *limits = fork - FORK_WAYS;
        const uint8_t *text = walker->at + ROOT_BYTES;
        uint32_t number = 0;
        for (size_t i = 0; i < FORK_BYTES; i++) number = number << 8 | text[i];
        uint8_t is_within[FORK_WAYS]; /* in a loop that compilers turn into vectors */
        for (size_t i = 0; i < FORK_WAYS; i++)
            is_within[i] = (int32_t)(number ^ TOP_BIT) <= (int32_t)limits[i];
        uint64_t ways = gather_reversed(is_within + 8) | gather_reversed(is_within) << 8;
        walker->trail[step] = fork[lowest_bit(ways)];
    }
}

static void collect(Branch first_fork, Walker *walkers, size_t count) {
    for (Walker *walker = walkers; walker < walkers + count; walker++) {
        uint32_t *out = walker->out;
        for (size_t step = 0; step < TRAIL; step++) {
            Branch branch = walker->trail[step];
            *out = index_of(branch);
            out += branch < first_fork;
        }
        walker->out = out;
    }
}

const Kernel PORTABLE_KERNEL = {classify, list, measure, probe, hash, NULL, take_forks, collect};
