#include "count.h"

#include "records.h"

/* A unit that far outnumbers the one in its home slot takes that slot, which keeps the common
 * units on the fast path. */
static inline bool count_unit(Table *table, const Probe *probe, Unit unit) {
    Slot *slot = table_insert(table, probe, unit);
    if (slot && ++slot->count > 2 * home_of(table->slots, probe->hash)->count)
        promote(table->slots, probe->hash, slot);
    return slot != NULL;
}

static NOINLINE bool count_run(Counter *counter, size_t index) {
    const Window *window = &counter->window;
    Unit run = scanned_run(&window->scanner, index);
    if (run.size <= SHORT_UNIT)
        return count_unit(&counter->units, &(Probe){window->keys[index], window->hashes[index]},
                          run);
    while (run.size) {
        Unit unit = take_unit(counter->lexer, &run);
        Probe probe = table_probe(&counter->units, unit);
        if (!count_unit(&counter->units, &probe, unit)) return false;
    }
    return true;
}

/* Counts the runs from `index` on for as long as each is at home; returns the first that is not. */
static inline size_t count_at_home(const Window *window, Slots slots, size_t index) {
    Slot *home;
    UNROLLED
    while (LIKELY(slot_has_key(home = home_of_run(window, slots, index), &window->keys[index])))
        home->count++, index++;
    return index;
}

bool count_chunk(Counter *counter, Chunk chunk) {
    Window *window = &counter->window;
    counter->bytes += chunk.size;
    scan_begin(&window->scanner, counter->lexer, chunk);
    while (window_next(window, &counter->units, false)) {
        for (size_t i = 0;
             (i = count_at_home(window, counter->units.slots, i)) < window->scanner.count; i++)
            if (!count_run(counter, i)) return false;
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
    const Slot *end_of_slots = table->slots.first + slot_count(table->slots);
    for (const Slot *slot = table->slots.first; slot < end_of_slots; slot++) {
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
        if (counter->lexer->folds_case)
            for (uint8_t *at = end - unit.size; at < end; at++) *at |= ASCII_LOWER;
        records->size = (size_t)(end - records->data);
    }
    /* Where nothing is lost, a byte that is in no unit is an implied space. */
    return counter->lexer->scheme == SCHEME_MSE_GLM ||
           add_character(characters, ' ', counter->bytes - bytes_in_units);
}
