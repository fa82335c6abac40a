/* A hash table keyed by unit, with linear probing. It holds counts or IDs. */
#ifndef TOKSTAGE_TABLE_H
#define TOKSTAGE_TABLE_H

#include "memory.h"
#include "scan.h"

#define SHORT_UNIT 15
#define SLOT_IDS 3
/* Sets the bit that tells lower from upper case; digits and marks have it already. */
#define ASCII_LOWER 0x20

/* A short unit is its own key: its bytes, then size * 2 + starts_word in the top byte.
 * A long one has its hash in `low`, and a flag and the place of its text in `high`. */
typedef struct {
    uint64_t low, high;
} Key;

typedef struct {
    uint32_t ids[SLOT_IDS];
    uint32_t count;
} SlotIds;

typedef struct {
    Key key; /* `high` is zero in an empty slot */
    union {
        uint64_t count;
        SlotIds encoding;
    };
} Slot;

typedef struct {
    Slot *slots;
    size_t mask, used;
    uint64_t seeds[2]; /* random, so that no text can be made to collide */
    Buffer long_texts;
} Table;

/* Where to look for a unit. */
typedef struct {
    Key key;
    uint64_t hash;
} Probe;

bool table_init(Table *table, size_t units, uint64_t seed);
void table_free(Table *table);
void table_clear(Table *table);
size_t table_bytes(const Table *table);

Probe table_probe(const Table *table, Unit unit);

/* The probes of a whole window, with their slots on the way into the cache. Those of long
 * runs match no slot: ask `table_probe` for them. */
void table_probe_window(const Table *table, const Scanner *scanner, bool fold, Probe *probes);

/* The unit's slot, or else the empty one where it would go. */
Slot *table_find(const Table *table, const Probe *probe, Unit unit);

/* The unit's slot, zeroed if new; NULL when memory runs out. Other slots may move. */
Slot *table_insert(Table *table, const Probe *probe, Unit unit);

/* The unit in an occupied slot. A short one's text is written to `scratch`. */
Unit table_unit(const Table *table, const Slot *slot, uint8_t scratch[16]);

static inline bool slot_is_empty(const Slot *slot) { return slot->key.high == 0; }

static inline bool slot_has_key(const Slot *slot, Key key) {
    return ((slot->key.low ^ key.low) | (slot->key.high ^ key.high)) == 0;
}

static inline Slot *table_home(const Table *table, const Probe *probe) {
    return &table->slots[probe->hash & table->mask];
}

#endif
