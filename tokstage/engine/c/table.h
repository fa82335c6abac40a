/* A hash table keyed by unit, with linear probing. It holds counts or IDs. */
#ifndef TOKSTAGE_TABLE_H
#define TOKSTAGE_TABLE_H

#include "memory.h"
#include "scan.h"

typedef struct {
    Slots slots;
    size_t used;
    const Kernel *kernel; /* whose hash places the units */
    Buffer long_texts;
} Table;

/* Where to look for a unit. */
typedef struct {
    Key key;
    uint64_t hash;
} Probe;

bool table_init(Table *table, const Kernel *kernel, size_t units, uint64_t seed);
void table_free(Table *table);
void table_clear(Table *table);
size_t table_bytes(const Table *table);

Probe table_probe(const Table *table, Unit unit);

/* The probes of a whole window. Those of long runs match no slot: ask `table_probe`. */
typedef struct {
    Key keys[WINDOW];
    uint32_t hashes[WINDOW];
} Probes;

/* Also starts their slots on the way into the cache, which is why lookups take two passes. */
void table_probe_window(const Table *table, const Scanner *scanner, bool fold, Probes *probes);

/* The unit's slot, or else the empty one where it would go. */
Slot *table_find(const Table *table, const Probe *probe, Unit unit);

/* The unit's slot, zeroed if new; NULL when memory runs out. Other slots may move. */
Slot *table_insert(Table *table, const Probe *probe, Unit unit);

/* The unit in an occupied slot. A short one's text is written to `scratch`. */
Unit table_unit(const Table *table, const Slot *slot, uint8_t scratch[16]);

static inline Slot *table_home(const Table *table, const Probe *probe) {
    return &table->slots.first[probe->hash & table->slots.mask];
}

/* Swaps an occupied slot into its home. Both stay reachable: no empty slot lies between. */
static inline Slot *table_promote(const Table *table, const Probe *probe, Slot *slot) {
    Slot *home = table_home(table, probe), displaced = *home;
    *home = *slot;
    *slot = displaced;
    return home;
}

#endif
