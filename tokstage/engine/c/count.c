#include "count.h"

#include "records.h"

/* A unit that far outnumbers the one in its home slot takes that slot, which keeps the common
 * units on the fast path. */
static inline bool count_unit(Table *table, const Probe *probe, Unit unit) {
    Slot *slot = table_insert(table, probe, unit);
    if (slot && ++slot->count > 2 * table_home(table, probe)->count)
        table_promote(table, probe, slot);
    return slot != NULL;
}

static NOINLINE bool count_run(Counter *counter, const Probe *probe, Unit run) {
    if (run.size <= SHORT_UNIT) return count_unit(&counter->units, probe, run);
    while (run.size) {
        Unit unit = take_unit(counter->rules, &run);
        Probe own = table_probe(&counter->units, unit);
        if (!count_unit(&counter->units, &own, unit)) return false;
    }
    return true;
}

bool count_chunk(Counter *counter, Chunk chunk) {
    Scanner scanner;
    Probes probes;
    const Slots *slots = &counter->units.slots;
    counter->bytes += chunk.size;
    for (scan_begin(&scanner, counter->rules, chunk); scan_next(&scanner);) {
        table_probe_window(&counter->units, &scanner, false, &probes);
        for (size_t i = 0, count = scanner.count; i < count; i++) {
            Slot *home = &slots->first[probes.hashes[i] & slots->mask];
            if (LIKELY(slot_has_key(home, probes.keys[i]))) {
                home->count++;
            } else {
                Probe probe = {probes.keys[i], probes.hashes[i]};
                if (!count_run(counter, &probe, scanned_run(&scanner, i))) return false;
            }
        }
    }
    return true;
}

static inline bool add_character(Characters *characters, uint32_t point, uint64_t count) {
    bool is_new = count && !characters->counts[point];
    characters->counts[point] += count;
    return !is_new || buffer_append(&characters->seen, &point, sizeof point);
}

bool count_report(const Counter *counter, Buffer *records, Characters *characters) {
    const Table *table = &counter->units;
    uint64_t bytes_in_units = 0;
    for (const Slot *slot = table->slots.first; slot <= table->slots.first + table->slots.mask;
         slot++) {
        if (slot_is_empty(slot)) continue;
        uint8_t scratch[16];
        Unit unit = table_unit(table, slot, scratch);
        for (size_t at = 0; at < unit.size;) {
            Character character = read_character(unit.text + at, unit.size - at);
            if (!add_character(characters, character.code_point, slot->count)) return false;
            at += character.size;
        }
        bytes_in_units += unit.size * slot->count;
        if (!buffer_reserve(records, RECORD_HEADER + unit.size)) return false;
        uint8_t *end = record_write(records->data + records->size, (Record){unit, slot->count});
        if (counter->rules->folds_case)
            for (uint8_t *at = end - unit.size; at < end; at++) *at |= ASCII_LOWER;
        records->size = (size_t)(end - records->data);
    }
    /* Where nothing is lost, a byte that is in no unit is an implied space. */
    return !counter->rules->lossless ||
           add_character(characters, ' ', counter->bytes - bytes_in_units);
}
