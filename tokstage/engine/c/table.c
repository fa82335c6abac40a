#include "table.h"

#define LONG_FLAG ((uint64_t)1 << 63)
#define TEXT_PLACE (((uint64_t)1 << TAG_SHIFT) - 1)

/* clang-format off */
#define BYTES(n) ((n) <= 0 ? 0 : (n) >= 8 ? ~(uint64_t)0 : ((uint64_t)1 << 8 * ((n) & 7)) - 1)
#define SHAPE(n) {{BYTES((n) / 2), BYTES((n) / 2 - 8)}, {0, (uint64_t)(n) << TAG_SHIFT}}
#define FOUR(n) SHAPE(n), SHAPE((n) + 1), SHAPE((n) + 2), SHAPE((n) + 3)
_Alignas(32) const KeyShape KEY_SHAPES[] = {
    FOUR(0), FOUR(4), FOUR(8), FOUR(12), FOUR(16), FOUR(20), FOUR(24), FOUR(28),
    {{0, 0}, {0, ~(uint64_t)0}},
};
/* clang-format on */

static inline bool is_long(Key key) { return key.high & LONG_FLAG; }

bool table_init(Table *table, const Kernel *kernel, size_t units, uint64_t seed) {
    size_t slots = 64;
    while (slots < units * 2) slots *= 2;
    *table = (Table){.slots = {.first = pages_allocate(slots * sizeof(Slot)), .mask = slots - 1},
                     .kernel = kernel};
    for (Key *key = table->slots.seeds; key < table->slots.seeds + 2; key++) {
        key->low = next_random(&seed);
        key->high = next_random(&seed);
    }
    return table->slots.first != NULL;
}

void table_free(Table *table) {
    pages_free(table->slots.first);
    buffer_free(&table->long_texts);
    *table = (Table){0};
}

void table_clear(Table *table) {
    memset(table->slots.first, 0, (table->slots.mask + 1) * sizeof(Slot));
    table->used = table->long_texts.size = 0;
}

size_t table_bytes(const Table *table) {
    return (table->slots.mask + 1) * sizeof(Slot) + table->long_texts.size;
}

static inline uint64_t absorb(uint64_t hash, const uint8_t *at, Key seed) {
    return mix(load64(at) ^ seed.low, load64(at + 8) ^ seed.high ^ hash);
}

Probe table_probe(const Table *table, Unit unit) {
    const Key *seeds = table->slots.seeds;
    size_t shape = unit.size * 2 + unit.starts_word;
    if (unit.size <= SHORT_UNIT) {
        uint8_t padded[16] = {0};
        memcpy(padded, unit.text, unit.size);
        Key key = short_key(padded, &KEY_SHAPES[shape], 0);
        return (Probe){key, table->kernel->hash(seeds, key)};
    }
    uint64_t hash = shape * seeds[0].low;
    const uint8_t *last = unit.text + unit.size - 16;
    for (const uint8_t *at = unit.text; at < last; at += 16) hash = absorb(hash, at, seeds[1]);
    hash = absorb(hash, last, seeds[1]);
    return (Probe){{hash, LONG_FLAG | (uint64_t)unit.starts_word << TAG_SHIFT}, hash};
}

void table_probe_window(const Table *table, const Scanner *scanner, bool fold, Probes *probes) {
    const Chunk *chunk = &scanner->chunk;
    const uint64_t lower = fold ? ASCII_LOWER * 0x0101010101010101u : 0;
    size_t safe = scanner->count;
    while (safe && scanner->starts[safe - 1] / 2 + 16 > chunk->size) safe--;
    Runs runs = {scanner->starts, scanner->ends, (uintptr_t)chunk->data, safe};
    table->kernel->probe(&table->slots, runs, lower, probes->keys, probes->hashes);
    if (safe == scanner->count) return;

    /* The last runs are read from a copy, so that no load passes the chunk's end. */
    uint8_t padded[32] = {0};
    size_t origin = scanner->starts[safe] / 2;
    memcpy(padded, chunk->data + origin, chunk->size - origin);
    runs = (Runs){runs.starts + safe, runs.ends + safe, (uintptr_t)padded - origin,
                  scanner->count - safe};
    table->kernel->probe(&table->slots, runs, lower, probes->keys + safe, probes->hashes + safe);
}

static inline Unit long_unit(const Table *table, Key key) {
    const uint8_t *record = table->long_texts.data + (key.high & TEXT_PLACE);
    uint32_t size;
    memcpy(&size, record, sizeof size);
    return (Unit){record + sizeof size, size, key.high >> TAG_SHIFT & 1};
}

static inline bool holds_long(const Table *table, const Slot *slot, Key key, Unit unit) {
    if (slot->key.low != key.low || (slot->key.high & ~TEXT_PLACE) != key.high) return false;
    Unit held = long_unit(table, slot->key);
    return held.size == unit.size && memcmp(held.text, unit.text, unit.size) == 0;
}

Slot *table_find(const Table *table, const Probe *probe, Unit unit) {
    for (size_t index = probe->hash;; index++) {
        Slot *slot = &table->slots.first[index & table->slots.mask];
        if (slot_is_empty(slot)) return slot;
        if (is_long(probe->key) ? holds_long(table, slot, probe->key, unit)
                                : slot_has_key(slot, probe->key))
            return slot;
    }
}

static bool grow(Table *table) {
    size_t mask = table->slots.mask * 2 + 1;
    Slot *slots = pages_allocate((mask + 1) * sizeof(Slot));
    if (!slots) return false;
    for (Slot *slot = table->slots.first; slot <= table->slots.first + table->slots.mask; slot++) {
        if (slot_is_empty(slot)) continue;
        size_t index =
            is_long(slot->key) ? slot->key.low : table->kernel->hash(table->slots.seeds, slot->key);
        while (!slot_is_empty(&slots[index & mask])) index++;
        slots[index & mask] = *slot;
    }
    pages_free(table->slots.first);
    table->slots.first = slots;
    table->slots.mask = mask;
    return true;
}

Slot *table_insert(Table *table, const Probe *probe, Unit unit) {
    Slot *slot = table_find(table, probe, unit);
    if (!slot_is_empty(slot)) return slot;
    if (table->used * 2 > table->slots.mask) {
        if (!grow(table)) return NULL;
        slot = table_find(table, probe, unit);
    }
    Key key = probe->key;
    if (is_long(key)) {
        uint32_t size = (uint32_t)unit.size;
        key.high |= table->long_texts.size;
        if (!buffer_append(&table->long_texts, &size, sizeof size) ||
            !buffer_append(&table->long_texts, unit.text, size))
            return NULL;
    }
    slot->key = key;
    table->used++;
    return slot;
}

Unit table_unit(const Table *table, const Slot *slot, uint8_t scratch[16]) {
    if (is_long(slot->key)) return long_unit(table, slot->key);
    for (unsigned i = 0; i < 8; i++) {
        scratch[i] = (uint8_t)(slot->key.low >> 8 * i);
        scratch[8 + i] = (uint8_t)(slot->key.high >> 8 * i);
    }
    return (Unit){scratch, scratch[15] / 2, scratch[15] & 1};
}
