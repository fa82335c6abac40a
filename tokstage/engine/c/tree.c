#include "tree.h"

/* Over a shorter stretch, walkers would spend longer on agreeing than on walking. */
#define SHORTEST_STRETCH 24
#define POSITIONS_AT_ONCE 256
#define LONGEST_LINE 256

static inline const Branch *root_at(const Branch *roots, const uint8_t *at) {
    return &roots[at[0] | at[1] << 8];
}

static inline void start_at(const Tree *tree, Walker *walker, const uint8_t *at, uint32_t *out) {
    walker->at = at, walker->out = out, walker->branch = *root_at(tree->roots, at);
}

/* Copies the start of a text into the tile. Returns how far it holds all that a search reads. */
static size_t fill_tile(Tile *tile, const uint8_t *text, size_t left) {
    size_t size = smaller(left, WALKERS * STRETCH);
    memcpy(tile->text, text, size);
    memset(tile->text + size, END_OF_TEXT, sizeof tile->text - WALKERS * STRETCH);
    return size == left ? size : size - LONGEST_STRING;
}

/* Notes where each walker has got to, and keeps those that go on. Returns how many they are. */
static size_t keep_searching(Branch first_fork, Walker *walkers, size_t count) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        Branch branch = walkers[i].trail[0];
        uint32_t *out = walkers[i].out;
        *out = index_of(branch);
        walkers[kept].at = walkers[i].at + move_of(branch);
        walkers[kept].out = out, walkers[kept].branch = branch;
        kept += branch >= first_fork;
    }
    return kept;
}

void find_longest(const Tree *tree, Tile *tile, const uint8_t *text, size_t size, uint32_t *out) {
    Walker walkers[POSITIONS_AT_ONCE];
    for (size_t done = 0; done < size;) {
        const uint8_t *at = tile->text, *end = at + fill_tile(tile, text + done, size - done);
        for (size_t count = 0; at < end || count;) {
            for (; count < POSITIONS_AT_ONCE && at < end; at++)
                start_at(tree, &walkers[count++], at, out + done++);
            tree->kernel->fork(tree->cells, walkers, count, 0);
            count = keep_searching(tree->first_fork, walkers, count);
        }
    }
}

/* The branch itself, or `root` where it has ended a search. */
static inline Branch or_root(Branch branch, Branch first_fork, const Branch *root) {
#if defined(__x86_64__) && defined(__GNUC__)
    /* GCC would either branch or spend five instructions. */
    __asm__("cmp %1, %0\n\tcmovb %2, %0" : "+&r"(branch) : "r"(first_fork), "m"(*root) : "cc");
    return branch;
#else
    return branch < first_fork ? *root : branch;
#endif
}

/* Takes each walker through a fork. One that finds a string there starts on the next. */
static inline void take_step(const Tree *tree, Walker *walkers, size_t count, size_t step) {
    const Branch *roots = tree->roots, first_fork = tree->first_fork;
    tree->kernel->fork(tree->cells, walkers, count, step);
    UNROLLED
    for (Walker *walker = walkers; walker < walkers + count; walker++) {
        Branch branch = walker->trail[step];
        walker->at += move_of(branch);
        walker->branch = or_root(branch, first_fork, root_at(roots, walker->at));
    }
}

static void finish_string(const Tree *tree, Walker *walker) {
    do take_step(tree, walker, 1, 0);
    while (walker->trail[0] >= tree->first_fork);
    *walker->out++ = index_of(walker->trail[0]);
}

/* Covers each stretch as if a string began with it. A walker stops at the end of a string: as a
 * rule a little past its stretch, but short of it if a long match that reached there then fails. */
static void walk_side_by_side(const Tree *tree, Tile *tile, size_t size, size_t stretch,
                              Walker done[WALKERS]) {
    Walker walkers[WALKERS];
    uint32_t count = 0;
    for (size_t start = 0; start < size; start += stretch, count++) {
        start_at(tree, &walkers[count], tile->text + start, tile->ids[count]);
        walkers[count].stretch = count;
    }
    while (count) {
        for (size_t step = 0; step < TRAIL; step++) take_step(tree, walkers, count, step);
        tree->kernel->collect(tree->first_fork, walkers, count);
        for (size_t i = count; i--;) {
            size_t index = walkers[i].stretch;
            if (walkers[i].at < tile->text + smaller((index + 1) * stretch, size)) continue;
            done[index] = walkers[i], walkers[i] = walkers[--count];
            finish_string(tree, &done[index]);
        }
    }
}

/* `sure` has covered the text so far, and `next` only guessed that a string begins at `start`. From
 * the first border that they share, the guess does not matter. Until then, `sure` goes on alone. */
static Walker catch_up(const Tree *tree, Walker sure, const uint8_t *start, const uint32_t *ids,
                       Walker next) {
    while (sure.at < next.at) {
        if (start < sure.at) {
            start += tree->cells[*ids++];
        } else if (start > sure.at) {
            finish_string(tree, &sure);
        } else {
            size_t count = (size_t)(next.out - ids);
            next.out = (uint32_t *)memcpy(sure.out, ids, count * sizeof *ids) + count;
            return next;
        }
    }
    return sure;
}

static inline bool is_letter(uint8_t byte) { return (uint8_t)((byte | 0x20) - 'a') < 26; }

/* Few strings begin within a word of ASCII, after its space, or within a character. */
static inline bool is_likely_start(uint8_t before, uint8_t byte) {
    return !((is_letter(byte) & (is_letter(before) | (before == ' '))) | is_continuation(byte));
}

/* A line has too few stretches to hide the wait for memory. So this searches from all likely starts
 * side by side, and then follows the strings that they found. */
static NOINLINE uint32_t *cover_line(const Tree *tree, Tile *tile, const uint8_t *text, size_t size,
                                     uint32_t *out) {
    uint8_t sizes[LONGEST_LINE]; /* of the string at each start, and at first just 1 there */
    uint8_t starts[LONGEST_LINE + 1];
    uint32_t found[LONGEST_LINE];
    Walker walkers[LONGEST_LINE];
    size_t count = 0;
    fill_tile(tile, text, size);
    sizes[0] = true;
    for (size_t at = 1; at < size; at++) sizes[at] = is_likely_start(text[at - 1], text[at]);
    for (size_t at = 0; at < size; count += sizes[at++]) starts[count] = (uint8_t)at;
    for (size_t i = 0; i < count; i++)
        start_at(tree, &walkers[i], tile->text + starts[i], &found[starts[i]]);
    for (size_t left = count; left; left = keep_searching(tree->first_fork, walkers, left))
        tree->kernel->fork(tree->cells, walkers, left, 0);
    for (size_t i = 0; i < count; i++) sizes[starts[i]] = (uint8_t)tree->cells[found[starts[i]]];
    for (size_t at = 0; at < size; out++) {
        if (sizes[at]) {
            *out = found[at], at += sizes[at];
        } else {
            start_at(tree, walkers, tile->text + at, out);
            finish_string(tree, walkers);
            at = (size_t)(walkers->at - tile->text);
        }
    }
    return out;
}

uint32_t *cover_with_longest(const Tree *tree, Tile *tile, const uint8_t *text, size_t size,
                             uint32_t *out) {
    if (size && size <= LONGEST_LINE) return cover_line(tree, tile, text, size, out);
    for (size_t done = 0; done < size;) {
        size_t settled = fill_tile(tile, text + done, size - done);
        size_t count = smaller(settled / SHORTEST_STRETCH + 1, WALKERS);
        size_t stretch = (settled + count - 1) / count;
        Walker walkers[WALKERS], sure = {.at = tile->text, .out = out};
        walk_side_by_side(tree, tile, settled, stretch, walkers);
        for (size_t i = 0; i * stretch < settled; i++)
            sure = catch_up(tree, sure, tile->text + i * stretch, tile->ids[i], walkers[i]);
        while (sure.at > tile->text + settled) sure.at -= tree->cells[*--sure.out];
        done += (size_t)(sure.at - tile->text), out = sure.out;
    }
    return out;
}
