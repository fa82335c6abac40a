/* A hash table keyed by unit, with linear probing. It holds counts or IDs. */
#pragma once

#include "memory.h"
#include "scan.h"

/* A hash counts quarters of a slot, so that masking it is all that an address needs. */
#define HASH_STEP 4
#define MOST_SLOTS ((size_t)1 << 30)

typedef struct {
    Slot *first;
    uint32_t mask; /* of a hash */
} Slots;

typedef struct {
    Slots slots;
    size_t used;
    const Kernel *kernel; /* whose hash places the units */
    Key seeds[2];         /* random, so that no text can be made to collide */
    Buffer long_texts;
} Table;

/* Where to look for a unit. */
typedef struct {
    Key key;
    uint32_t hash;
} Probe;

bool table_init(Table *table, const Kernel *kernel, size_t units, uint64_t seed);
void table_free(Table *table);
void table_clear(Table *table);
size_t table_bytes(const Table *table);

Probe table_probe(const Table *table, Unit unit);

/* The unit's slot, or else the empty one where it would go. */
Slot *table_find(const Table *table, const Probe *probe, Unit unit);

/* The unit's slot, zeroed if new; NULL when memory runs out. Other slots may move. */
Slot *table_insert(Table *table, const Probe *probe, Unit unit);

/* The unit in an occupied slot. A short one's text is written to `scratch`. */
Unit table_unit(const Table *table, const Slot *slot, uint8_t scratch[16]);

static inline size_t slot_count(Slots slots) { return slots.mask / HASH_STEP + 1; }

/* The first slot that a search looks at. */
static inline Slot *home_of(Slots slots, uint32_t hash) {
    return (Slot *)((uint8_t *)slots.first + (hash & slots.mask) * (sizeof(Slot) / HASH_STEP));
}

/* What `table_find` does for a short unit. */
static inline Slot *find_short(Slots slots, const Key *key, uint32_t hash) {
    for (;; hash += HASH_STEP) {
        Slot *slot = home_of(slots, hash);
        if (slot_has_key(slot, key) || slot_is_empty(slot)) return slot;
    }
}

/* Swaps an occupied slot into its home. Both stay reachable: no empty slot lies between. */
static inline Slot *promote(Slots slots, uint32_t hash, Slot *slot) {
    Slot *home = home_of(slots, hash), displaced = *home;
    *home = *slot;
    *slot = displaced;
    return home;
}
