/* Builds an automaton: first a trie of the reversed strings, then where each state falls back. */
#include "automaton.h"

#define BYTES 256
#define FEW_STRINGS 24
/* A hole that this many states could not use is left empty, so that no search is long. */
#define PATIENCE 8

typedef struct {
    uint32_t base, parent, id;
    uint8_t byte, depth;
    uint8_t length; /* of its own string, if it has one */
    bool is_base;   /* whether some state has this index as its base */
} Node;

typedef struct {
    Node *nodes; /* by state; free where the depth is zero */
    String *spare;
    uint32_t first_free, misses, end, capacity;
} Builder;

/* A string's byte at `depth` from its end, plus one; zero if it is no longer than that. */
static inline unsigned key_at(const String *string, uint32_t depth) {
    return depth < string->size ? string->text[string->size - 1 - depth] + 1u : 0;
}

static void sort_at_depth(String *strings, size_t count, uint32_t depth, String *spare) {
    if (count <= FEW_STRINGS) {
        for (size_t i = 1, at; i < count; i++) {
            String moved = strings[i];
            unsigned key = key_at(&moved, depth);
            for (at = i; at && key_at(&strings[at - 1], depth) > key; at--)
                strings[at] = strings[at - 1];
            strings[at] = moved;
        }
        return;
    }
    uint32_t starts[BYTES + 2] = {0};
    for (size_t i = 0; i < count; i++) starts[key_at(&strings[i], depth) + 1]++;
    for (size_t key = 1; key <= BYTES; key++) starts[key] += starts[key - 1];
    for (size_t i = 0; i < count; i++) spare[starts[key_at(&strings[i], depth)]++] = strings[i];
    memcpy(strings, spare, count * sizeof *strings);
}

/* No two states share a base, or a cell's byte would not tell whose it is. None is a multiple of
 * 256, so an empty cell can hold the low byte of its index, which no state then matches. */
static bool fits(const Builder *builder, uint32_t base, const uint8_t *bytes, size_t count) {
    if (base % BYTES == 0 || builder->nodes[base].is_base) return false;
    for (size_t i = 0; i < count; i++)
        if (builder->nodes[base + bytes[i]].depth) return false;
    return true;
}

static Outcome make_room(Builder *builder) {
    uint32_t needed = builder->end + 4 * BYTES, capacity = 2 * needed;
    if (needed <= builder->capacity) return BUILT;
    if (needed > STATE_MASK) return TOO_MANY_STATES;
    Node *nodes = realloc(builder->nodes, capacity * sizeof *nodes);
    if (!nodes) return NO_MEMORY;
    memset(nodes + builder->capacity, 0, (capacity - builder->capacity) * sizeof *nodes);
    builder->nodes = nodes, builder->capacity = capacity;
    return BUILT;
}

/* The first base with free cells for these bytes. Going depth first, this lays the states of one
 * string close together. */
static uint32_t find_base(Builder *builder, const uint8_t *bytes, size_t count) {
    const Node *nodes = builder->nodes;
    while (nodes[builder->first_free].depth) builder->first_free++, builder->misses = 0;
    uint32_t cell = builder->first_free;
    while (nodes[cell].depth || !fits(builder, cell - bytes[0], bytes, count)) cell++;
    if (cell != builder->first_free && ++builder->misses == PATIENCE)
        builder->first_free++, builder->misses = 0;
    return cell - bytes[0];
}

/* Adds the states below `state`, for the strings that end in its text. */
static Outcome add_states(Builder *builder, uint32_t state, String *strings, size_t count) {
    uint32_t depth = builder->nodes[state].depth;
    sort_at_depth(strings, count, depth, builder->spare);
    for (Node *node = &builder->nodes[state]; count && strings->size == depth; strings++, count--)
        if (!node->length || strings->id < node->id)
            node->id = strings->id, node->length = (uint8_t)depth;
    if (!count) return BUILT;

    uint8_t bytes[BYTES];
    size_t children = 0;
    for (size_t i = 0; i < count; i++) {
        uint8_t byte = (uint8_t)(key_at(&strings[i], depth) - 1);
        if (!children || bytes[children - 1] != byte) bytes[children++] = byte;
    }
    Outcome outcome = make_room(builder);
    if (outcome != BUILT) return outcome;
    uint32_t base = find_base(builder, bytes, children);
    builder->nodes[state].base = base, builder->nodes[base].is_base = true;
    for (size_t i = 0; i < children; i++) {
        Node *child = &builder->nodes[base + bytes[i]];
        child->parent = state, child->byte = bytes[i], child->depth = (uint8_t)(depth + 1);
    }
    if (base + BYTES > builder->end) builder->end = base + BYTES;
    for (size_t i = 0, start = 0, stop; outcome == BUILT && i < children; i++, start = stop) {
        for (stop = start; stop < count && key_at(&strings[stop], depth) == bytes[i] + 1u;) stop++;
        outcome = add_states(builder, base + bytes[i], strings + start, stop - start);
    }
    return outcome;
}

/* The states by rising depth, after the free cells and the start. */
static uint32_t *list_by_depth(const Builder *builder) {
    uint32_t starts[LONGEST_STRING + 2] = {0}, *states = malloc(builder->end * sizeof *states);
    for (uint32_t at = 0; at < builder->end; at++) starts[builder->nodes[at].depth + 1]++;
    for (size_t depth = 1; depth <= LONGEST_STRING; depth++) starts[depth] += starts[depth - 1];
    for (uint32_t at = 0; states && at < builder->end; at++)
        states[starts[builder->nodes[at].depth]++] = at;
    return states;
}

/* A state falls back to that of its longest proper prefix, as the text reads, which is shallower
 * and so is linked already. */
static void link_state(Automaton *automaton, const Node *node, uint32_t state) {
    Cell *cells = automaton->cells;
    uint32_t fallback = 0;
    for (uint32_t from = node->parent; from && !fallback;) {
        from = fallback_of(cells[from]);
        uint32_t next = base_of(cells[from]) + node->byte;
        if (byte_of(cells[next]) == node->byte) fallback = next;
    }
    Cell below = cells[fallback];
    uint32_t length = node->length ? node->length : length_of(below);
    automaton->ids[state] = node->length ? node->id : automaton->ids[fallback];
    /* A state that leads nowhere would always fall back, so it has done that in advance. */
    cells[state] = node->base ? make_cell(node->base, node->byte, length, fallback)
                              : make_cell(base_of(below), node->byte, length, fallback_of(below));
}

static Outcome link_states(Automaton *automaton, const Builder *builder) {
    const Node *nodes = builder->nodes;
    for (uint32_t byte = 0; byte < BYTES; byte++) {
        Node child = nodes[nodes[0].base + byte];
        if (child.depth != 1 || !child.length) return BAD_STRINGS;
    }
    automaton->cells = pages_allocate(builder->end * (sizeof(Cell) + sizeof(uint32_t)));
    uint32_t *states = automaton->cells ? list_by_depth(builder) : NULL;
    if (!states) return NO_MEMORY;
    automaton->ids = (uint32_t *)(automaton->cells + builder->end);
    for (uint32_t at = 0; at < builder->end; at++)
        automaton->cells[at] =
            make_cell(nodes[at].base, nodes[at].depth ? nodes[at].byte : (uint8_t)at, 0, 0);
    for (const uint32_t *state = states; state < states + builder->end; state++)
        if (nodes[*state].depth) link_state(automaton, &nodes[*state], *state);
    automaton->longest = nodes[states[builder->end - 1]].depth;
    free(states);
    return BUILT;
}

Outcome automaton_init(Automaton *automaton, String *strings, size_t count) {
    *automaton = (Automaton){0};
    for (size_t i = 0; i < count; i++)
        if (strings[i].size > LONGEST_STRING) return BAD_STRINGS;
    Builder builder = {
        .spare = malloc((count + 1) * sizeof *strings), .first_free = BYTES, .end = BYTES};
    Outcome outcome = builder.spare ? make_room(&builder) : NO_MEMORY;
    if (outcome == BUILT) outcome = add_states(&builder, 0, strings, count);
    if (outcome == BUILT) outcome = link_states(automaton, &builder);
    free(builder.nodes);
    free(builder.spare);
    return outcome;
}

void automaton_free(Automaton *automaton) {
    pages_free(automaton->cells);
    *automaton = (Automaton){0};
}
