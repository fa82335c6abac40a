#include "table.h"

#define TAG_SHIFT 56
#define LONG_FLAG ((uint64_t)1 << 63)
#define TEXT_PLACE (((uint64_t)1 << TAG_SHIFT) - 1)

#define BYTES(n) (((uint64_t)1 << 8 * (n)) - 1)
#define ALL (~(uint64_t)0)
/* The bits of a key that hold text, by the size of the unit. */
static const Key TEXT_BITS[SHORT_UNIT + 2] = {
    {0, 0},          {BYTES(1), 0},   {BYTES(2), 0},   {BYTES(3), 0},   {BYTES(4), 0},
    {BYTES(5), 0},   {BYTES(6), 0},   {BYTES(7), 0},   {ALL, 0},        {ALL, BYTES(1)},
    {ALL, BYTES(2)}, {ALL, BYTES(3)}, {ALL, BYTES(4)}, {ALL, BYTES(5)}, {ALL, BYTES(6)},
    {ALL, BYTES(7)}, {0, 0},
};

static inline bool is_long(Key key) { return key.high & LONG_FLAG; }

/* Reads 16 bytes at `text`, however short the unit is. */
static inline Key short_key(const uint8_t *text, size_t size, bool starts_word, uint64_t fold) {
    uint64_t tag = (uint64_t)(size * 2 + starts_word) << TAG_SHIFT;
    return (Key){(load64(text) | fold) & TEXT_BITS[size].low,
                 ((load64(text + 8) | fold) & TEXT_BITS[size].high) | tag};
}

static inline uint64_t hash_of(const uint64_t seeds[2], Key key) {
    return mix(key.low ^ seeds[0], key.high ^ seeds[1]);
}

bool table_init(Table *table, size_t units, uint64_t seed) {
    size_t slots = 64;
    while (slots < units * 2) slots *= 2;
    *table = (Table){.slots = pages_allocate(slots * sizeof(Slot)), .mask = slots - 1};
    table->seeds[0] = next_random(&seed);
    table->seeds[1] = next_random(&seed);
    return table->slots != NULL;
}

void table_free(Table *table) {
    pages_free(table->slots);
    buffer_free(&table->long_texts);
    *table = (Table){0};
}

void table_clear(Table *table) {
    memset(table->slots, 0, (table->mask + 1) * sizeof(Slot));
    table->used = table->long_texts.size = 0;
}

size_t table_bytes(const Table *table) {
    return (table->mask + 1) * sizeof(Slot) + table->long_texts.size;
}

Probe table_probe(const Table *table, Unit unit) {
    if (unit.size <= SHORT_UNIT) {
        uint8_t padded[16] = {0};
        memcpy(padded, unit.text, unit.size);
        Key key = short_key(padded, unit.size, unit.starts_word, 0);
        return (Probe){key, hash_of(table->seeds, key)};
    }
    uint64_t hash = (unit.size * 2 + unit.starts_word) * table->seeds[0];
    const uint8_t *last = unit.text + unit.size - 16;
    for (const uint8_t *at = unit.text; at < last; at += 16)
        hash = hash_of(table->seeds, (Key){load64(at), load64(at + 8) ^ hash});
    hash = hash_of(table->seeds, (Key){load64(last), load64(last + 8) ^ hash});
    return (Probe){{hash, LONG_FLAG | (uint64_t)unit.starts_word << TAG_SHIFT}, hash};
}

static inline void probe_runs(const Table *table, const Scanner *scanner, const uint8_t *text,
                              size_t origin, size_t first, size_t stop, uint64_t fold,
                              Probe *restrict probes) {
    const uint64_t seeds[2] = {table->seeds[0], table->seeds[1]};
    for (size_t i = first; i < stop; i++) {
        size_t start = scanner->starts[i] / 2;
        size_t size = smaller(scanner->ends[i] - start, SHORT_UNIT + 1);
        Key key = short_key(text + (start - origin), size, scanner->starts[i] & 1, fold);
        probes[i] = (Probe){key, hash_of(seeds, key)};
        PREFETCH(table_home(table, &probes[i]));
    }
}

void table_probe_window(const Table *table, const Scanner *scanner, bool fold, Probe *probes) {
    const Chunk *chunk = &scanner->chunk;
    const uint64_t lower = ASCII_LOWER * 0x0101010101010101u;
    size_t safe = scanner->count;
    while (safe && scanner->starts[safe - 1] / 2 + 16 > chunk->size) safe--;
    if (fold) probe_runs(table, scanner, chunk->data, 0, 0, safe, lower, probes);
    else probe_runs(table, scanner, chunk->data, 0, 0, safe, 0, probes);
    if (safe == scanner->count) return;

    /* The last runs are read from a copy, so that no load passes the chunk's end. */
    uint8_t padded[32] = {0};
    size_t origin = scanner->starts[safe] / 2;
    memcpy(padded, chunk->data + origin, chunk->size - origin);
    probe_runs(table, scanner, padded, origin, safe, scanner->count, fold ? lower : 0, probes);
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
        Slot *slot = &table->slots[index & table->mask];
        if (slot_is_empty(slot)) return slot;
        if (is_long(probe->key) ? holds_long(table, slot, probe->key, unit)
                                : slot_has_key(slot, probe->key))
            return slot;
    }
}

static bool grow(Table *table) {
    size_t mask = table->mask * 2 + 1;
    Slot *slots = pages_allocate((mask + 1) * sizeof(Slot));
    if (!slots) return false;
    for (Slot *slot = table->slots; slot <= table->slots + table->mask; slot++) {
        if (slot_is_empty(slot)) continue;
        size_t index = is_long(slot->key) ? slot->key.low : hash_of(table->seeds, slot->key);
        while (!slot_is_empty(&slots[index & mask])) index++;
        slots[index & mask] = *slot;
    }
    pages_free(table->slots);
    table->slots = slots;
    table->mask = mask;
    return true;
}

Slot *table_insert(Table *table, const Probe *probe, Unit unit) {
    Slot *slot = table_find(table, probe, unit);
    if (!slot_is_empty(slot)) return slot;
    if (table->used * 2 > table->mask) {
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
