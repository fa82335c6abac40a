#include "automaton.h"

/* Below this many bytes, walkers would spend longer on agreeing than on walking. */
#define WORTH_WALKERS (3 * WALKERS)
#define NO_STATE 0

/* Reads a tile backwards. `at` is the next position to read. */
typedef struct {
    Cell cell;
    size_t at;
} Walker;

/* Takes one byte, or falls back, without a branch that the text could mispredict. What a fall
 * back notes at its position is overwritten once the byte is taken. */
static inline Walker step(const Cell *cells, Tile *tile, Walker walker) {
    size_t byte = tile->text[walker.at], next = base_of(walker.cell) + byte;
    size_t state = fallback_of(walker.cell), at = walker.at;
#if defined(__x86_64__) && defined(__GNUC__)
    /* GCC would branch. Less than 1 is 0, so the carry says that the byte was taken. */
    __asm__("xorb %[owner], %b[byte]\n\tcmove %[next], %[state]\n\t"
            "cmpb $1, %b[byte]\n\tsbb $0, %[at]"
            : [state] "+&r"(state), [at] "+&r"(at), [byte] "+&q"(byte)
            : [next] "r"(next), [owner] "m"(((const uint8_t *)&cells[next])[4])
            : "cc");
#else
    size_t taken = -(size_t)(byte_of(cells[next]) == byte); /* all ones, or zero */
    state ^= (state ^ next) & taken, at += taken;
#endif
    Cell cell = cells[state];
    tile->found[walker.at] = (uint32_t)state | ((uint32_t)cell & ~STATE_MASK);
    return (Walker){cell, at};
}

/* Gives each walker `share` bytes below `top`, and walks until the slowest has read them. A walker
 * falls back less often than it takes a byte, so none overtakes another. */
static void walk_side_by_side(const Cell *cells, Tile *tile, size_t top, size_t share,
                              Walker ends[WALKERS]) {
    Walker walkers[WALKERS];
    for (size_t i = 0; i < WALKERS; i++) walkers[i] = (Walker){cells[0], top - i * share};
    for (size_t steps = share; steps;) {
        for (; steps; steps--) {
            FULLY_UNROLLED
            for (size_t i = 0; i < WALKERS; i++) walkers[i] = step(cells, tile, walkers[i]);
        }
        FULLY_UNROLLED
        for (size_t i = 0; i < WALKERS; i++) {
            size_t read = top - i * share - walkers[i].at;
            if (read + steps < share) steps = share - read;
        }
    }
    FULLY_UNROLLED
    for (size_t i = 0; i < WALKERS; i++) ends[i] = walkers[i];
}

/* `right` has seen all that lies above it, and `next` began without. `right` corrects what `next`
 * found until the two agree, and from there on `next` was right. */
static inline Walker catch_up(const Cell *cells, Tile *tile, Walker right, Walker next) {
    for (uint32_t found = NO_STATE; right.at > next.at; found = tile->found[right.at]) {
        size_t at = right.at;
        do right = step(cells, tile, right);
        while (right.at == at);
        if (tile->found[at] == found) return next;
    }
    return right;
}

/* Searches the start of a text, and returns how many of its positions are settled. */
static size_t search_tile(const Automaton *automaton, Tile *tile, const uint8_t *text,
                          size_t left) {
    const Cell *cells = automaton->cells;
    size_t size = smaller(left, TILE);
    memcpy(tile->text + MARGIN, text, size);
    for (size_t at = size; at < smaller(left, 2 * TILE); at += CACHE_LINE) PREFETCH(text + at);
    Walker right = {cells[0], MARGIN + size - 1};
    if (size >= WORTH_WALKERS) {
        Walker ends[WALKERS];
        walk_side_by_side(cells, tile, right.at, (size + WALKERS - 1) / WALKERS, ends);
        right = ends[0];
        for (size_t i = 1; i < WALKERS; i++) right = catch_up(cells, tile, right, ends[i]);
    }
    while (right.at >= MARGIN) right = step(cells, tile, right);
    return size == left ? size : size - automaton->longest;
}

void find_longest(const Automaton *automaton, Tile *tile, const uint8_t *text, size_t size,
                  uint32_t *out) {
    const uint32_t *found = tile->found + MARGIN, *ids = automaton->ids;
    for (size_t done = 0; done < size;) {
        size_t settled = search_tile(automaton, tile, text + done, size - done);
        for (size_t at = 0; at < settled; at++) out[done++] = ids[found[at] & STATE_MASK];
    }
}

uint32_t *cover_with_longest(const Automaton *automaton, Tile *tile, const uint8_t *text,
                             size_t size, uint32_t *out) {
    const uint32_t *found = tile->found + MARGIN, *ids = automaton->ids;
    for (size_t done = 0; done < size;) {
        size_t at = 0, settled = search_tile(automaton, tile, text + done, size - done);
        for (; at < settled; at += found[at] >> STATE_BITS) *out++ = ids[found[at] & STATE_MASK];
        done += at;
    }
    return out;
}
