/* Builds a tree: sorts the strings, turns them into ranges of numbers, and those into forks. */
#include "tree.h"

#define BYTES 256
#define ROOTS (BYTES * BYTES)
#define FEW_STRINGS 16

/* The numbers after those of the range before it, up to `last`. */
typedef struct {
    uint32_t last;
    Branch branch;
    uint32_t strings; /* how many lie that way */
} Range;

typedef struct {
    Buffer cells;
    Range *top; /* of a stack, which holds the ranges of each fork under way */
    Outcome outcome;
} Builder;

/* Sorted strings that share their first `depth` bytes, and the longest that those begin with. */
typedef struct {
    const String *first, *end, *best;
    uint32_t depth;
} Family;

static int compare_from(const String *a, const String *b, uint32_t depth) {
    for (uint32_t shared = a->size < b->size ? a->size : b->size; depth < shared; depth++)
        if (a->text[depth] != b->text[depth]) return a->text[depth] - b->text[depth];
    return (int)a->size - (int)b->size;
}

/* A string's byte at `depth`, plus one; zero if it is no longer than that. */
static inline unsigned key_at(const String *string, uint32_t depth) {
    return depth < string->size ? string->text[depth] + 1u : 0;
}

static void sort_few(String *strings, size_t count, uint32_t depth) {
    for (size_t i = 1, at; i < count; i++) {
        String moved = strings[i];
        for (at = i; at && compare_from(&strings[at - 1], &moved, depth) > 0; at--)
            strings[at] = strings[at - 1];
        strings[at] = moved;
    }
}

/* Not inline, or each level of `sort_from` would hold these counts on the stack. */
static NOINLINE void sort_by_byte(String *strings, size_t count, uint32_t depth, String *spare) {
    uint32_t starts[BYTES + 2] = {0};
    for (size_t i = 0; i < count; i++) starts[key_at(&strings[i], depth) + 1]++;
    for (size_t key = 1; key <= BYTES; key++) starts[key] += starts[key - 1];
    for (size_t i = 0; i < count; i++) spare[starts[key_at(&strings[i], depth)]++] = strings[i];
    memcpy(strings, spare, count * sizeof *strings);
}

/* A stable radix sort. `qsort` would take as long as all the rest of the building. */
static void sort_from(String *strings, size_t count, uint32_t depth, String *spare) {
    if (count <= FEW_STRINGS) {
        sort_few(strings, count, depth);
        return;
    }
    sort_by_byte(strings, count, depth, spare);
    for (size_t start = 0, end; start < count; start = end) {
        unsigned key = key_at(&strings[start], depth);
        for (end = start + 1; end < count && key_at(&strings[end], depth) == key;) end++;
        if (key) sort_from(strings + start, end - start, depth + 1, spare);
    }
}

/* The first of a family and those that share `width` more bytes with it, which it must have. */
static Family split_off(Family *family, uint32_t width) {
    const String *first = family->first++;
    uint32_t depth = family->depth + width;
    while (family->first < family->end && family->first->size >= depth &&
           !memcmp(family->first->text + family->depth, first->text + family->depth, width))
        family->first++;
    Family part = {first, family->first, first->size == depth ? first : family->best, depth};
    while (part.first < part.end && part.first->size == depth) part.first++;
    return part;
}

/* Shares the ranges out among a fork's ways, so that each has about as many strings. Returns the
 * fork's index. */
static size_t add_fork(Builder *builder, const Range *ranges, size_t count) {
    uint32_t cells[2 * FORK_WAYS], *fork = cells + FORK_WAYS;
    size_t ways = 0, strings_left = 0;
    for (size_t i = 0; i < count; i++) strings_left += ranges[i].strings;
    for (size_t start = 0, end; start < count; start = end, ways++) {
        size_t ways_left = FORK_WAYS - ways, strings = ranges[start].strings;
        for (end = start + 1; count - end >= ways_left; strings += ranges[end++].strings)
            if (ways_left > 1 && (2 * strings + ranges[end].strings) * ways_left > 2 * strings_left)
                break;
        strings_left -= strings;
        *(fork - 1 - ways) = ranges[end - 1].last ^ TOP_BIT;
        fork[ways] = end - start == 1
                         ? ranges[start].branch
                         : make_branch(add_fork(builder, ranges + start, end - start), 0);
    }
    size_t index = builder->cells.size / sizeof *cells + ways;
    if (index >= INDEX_LIMIT) builder->outcome = TOO_MANY_STRINGS;
    else if (!buffer_append(&builder->cells, fork - ways, 2 * ways * sizeof *cells))
        builder->outcome = NO_MEMORY;
    return index;
}

/* Gives the numbers up to `last` that have no range yet to `string`. */
static void end_with(Builder *builder, const Range *ranges, int64_t last, const String *string,
                     uint32_t depth) {
    int move = (int)string->size - (int)(depth - ROOT_BYTES);
    if (last > (builder->top > ranges ? (int64_t)builder->top[-1].last : -1))
        *builder->top++ = (Range){(uint32_t)last, make_branch(string->id, move), 0};
}

static size_t add_family(Builder *builder, Family family);

/* Stacks the ranges up to `last` for the bytes at the family's depth. A string that ends within
 * them owns all the numbers that begin with it, but for those of longer strings. */
static void add_ranges(Builder *builder, const Range *ranges, Family family, uint32_t last) {
    uint32_t depth = family.depth;
    while (family.first < family.end) {
        uint32_t width = (uint32_t)smaller(family.first->size - depth, FORK_BYTES), low = 0;
        for (uint32_t i = 0; i < FORK_BYTES; i++)
            low = low << 8 | (i < width ? family.first->text[depth + i] : 0u);
        end_with(builder, ranges, (int64_t)low - 1, family.best, depth);
        Family part = split_off(&family, width);
        if (width == FORK_BYTES && part.first < part.end) {
            Branch branch = make_branch(add_family(builder, part), FORK_BYTES);
            *builder->top++ = (Range){low, branch, (uint32_t)(part.end - part.first)};
        } else {
            part.depth = depth;
            add_ranges(builder, ranges, part, low | (uint32_t)((uint64_t)UINT32_MAX >> 8 * width));
        }
        builder->top[-1].strings += part.best != family.best;
    }
    end_with(builder, ranges, last, family.best, depth);
}

static size_t add_family(Builder *builder, Family family) {
    Range *ranges = builder->top;
    add_ranges(builder, ranges, family, UINT32_MAX);
    size_t index = add_fork(builder, ranges, (size_t)(builder->top - ranges));
    builder->top = ranges;
    return index;
}

static void add_roots(Builder *builder, Branch *roots, Family all) {
    for (size_t byte = 0; byte < BYTES; byte++) {
        if (all.first == all.end || all.first->size != 1 || all.first->text[0] != byte) {
            builder->outcome = BAD_STRINGS;
            return;
        }
        Family family = split_off(&all, 1), none = {NULL, NULL, family.best, ROOT_BYTES};
        Branch alone = make_branch(add_family(builder, none), 0);
        for (size_t second = 0; second < BYTES; second++) roots[byte | second << 8] = alone;
        while (family.first < family.end) {
            size_t second = family.first->text[1];
            roots[byte | second << 8] = make_branch(add_family(builder, split_off(&family, 1)), 0);
        }
    }
}

/* Starts the cells with the strings' sizes. */
static Outcome add_sizes(Buffer *cells, const String *strings, size_t count) {
    size_t ids = 0;
    for (const String *string = strings; string < strings + count; string++) {
        if (string->size > LONGEST_STRING ||
            (string->size > 1 && memchr(string->text, END_OF_TEXT, string->size)))
            return BAD_STRINGS;
        if (string->id >= ids) ids = string->id + 1;
    }
    if (!buffer_reserve(cells, ids * sizeof(uint32_t))) return NO_MEMORY;
    uint32_t *sizes = memset(cells->data, 0, cells->size = ids * sizeof *sizes);
    for (size_t i = 0; i < count; i++) sizes[strings[i].id] = strings[i].size;
    return BUILT;
}

Outcome tree_init(Tree *tree, const Kernel *kernel, String *strings, size_t count) {
    /* A string adds at most two ranges to the stack, and each depth one more. */
    size_t room = (2 * count + LONGEST_STRING) * sizeof(Range);
    Branch *roots = malloc(ROOTS * sizeof *roots + room);
    Builder builder = {.top = roots ? (Range *)(roots + ROOTS) : NULL};
    builder.outcome = roots ? add_sizes(&builder.cells, strings, count) : NO_MEMORY;
    *tree = (Tree){kernel, NULL, NULL, make_branch(builder.cells.size / sizeof(uint32_t), 0)};
    if (builder.outcome == BUILT) {
        sort_from(strings, count, 0, (String *)builder.top);
        Family all = {strings, strings + count, NULL, 0};
        while (all.first < all.end && !all.first->size) all.first++;
        add_roots(&builder, roots, all);
    }
    size_t size = ROOTS * sizeof *roots + builder.cells.size;
    if (builder.outcome == BUILT && !(tree->roots = pages_allocate(size)))
        builder.outcome = NO_MEMORY;
    if (builder.outcome == BUILT) {
        memcpy(tree->roots, roots, ROOTS * sizeof *roots);
        tree->cells = memcpy(tree->roots + ROOTS, builder.cells.data, builder.cells.size);
    }
    buffer_free(&builder.cells);
    free(roots);
    return builder.outcome;
}

void tree_free(Tree *tree) {
    pages_free(tree->roots);
    *tree = (Tree){0};
}
