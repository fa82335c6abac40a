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

static Slots new_slots(size_t count) {
    Slot *first = count <= MOST_SLOTS ? pages_allocate(count * sizeof *first) : NULL;
    return (Slots){first, (uint32_t)(count - 1) * HASH_STEP};
}

bool table_init(Table *table, const Kernel *kernel, size_t units, uint64_t seed) {
    size_t count = 64;
    while (count < units * 2) count *= 2;
    *table = (Table){.slots = new_slots(count), .kernel = kernel};
    for (Key *key = table->seeds; key < table->seeds + 2; key++) {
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
    memset(table->slots.first, 0, slot_count(table->slots) * sizeof(Slot));
    table->used = table->long_texts.size = 0;
}

size_t table_bytes(const Table *table) {
    return slot_count(table->slots) * sizeof(Slot) + table->long_texts.size;
}

static inline uint64_t absorb(uint64_t hash, const uint8_t *at, Key seed) {
    return mix(load64(at) ^ seed.low, load64(at + 8) ^ seed.high ^ hash);
}

Probe table_probe(const Table *table, Unit unit) {
    const Key *seeds = table->seeds;
    size_t shape = (size_t)unit.size * 2 + unit.starts_word;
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
    return (Probe){{hash, LONG_FLAG | (uint64_t)unit.starts_word << TAG_SHIFT}, (uint32_t)hash};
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
    if (!is_long(probe->key)) return find_short(table->slots, &probe->key, probe->hash);
    for (uint32_t hash = probe->hash;; hash += HASH_STEP) {
        Slot *slot = home_of(table->slots, hash);
        if (holds_long(table, slot, probe->key, unit) || slot_is_empty(slot)) return slot;
    }
}

static bool grow(Table *table) {
    Slots old = table->slots, slots = new_slots(2 * slot_count(old));
    if (!slots.first) return false;
    for (Slot *slot = old.first; slot < old.first + slot_count(old); slot++) {
        if (slot_is_empty(slot)) continue;
        Key key = slot->key;
        uint32_t hash = is_long(key) ? (uint32_t)key.low : table->kernel->hash(table->seeds, key);
        while (!slot_is_empty(home_of(slots, hash))) hash += HASH_STEP;
        *home_of(slots, hash) = *slot;
    }
    pages_free(old.first);
    table->slots = slots;
    return true;
}

Slot *table_insert(Table *table, const Probe *probe, Unit unit) {
    Slot *slot = table_find(table, probe, unit);
    if (!slot_is_empty(slot)) return slot;
    if (table->used * 2 >= slot_count(table->slots)) {
        if (!grow(table)) return NULL;
        slot = table_find(table, probe, unit);
    }
    Key key = probe->key;
    if (is_long(key)) {
        key.high |= table->long_texts.size;
        if (!buffer_append(&table->long_texts, &unit.size, sizeof unit.size) ||
            !buffer_append(&table->long_texts, unit.text, unit.size))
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
