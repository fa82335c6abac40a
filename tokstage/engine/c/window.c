#include "window.h"

static void probe_short_runs(Window *window, const Table *table, Runs runs, bool fold) {
    const Chunk *chunk = &window->scanner.chunk;
    const uint64_t lower = fold ? ASCII_LOWER * 0x0101010101010101u : 0;
    size_t count = runs.count;
    while (runs.count && runs.starts[runs.count - 1] / 2 + 16 > chunk->size) runs.count--;
    table->kernel->probe(table->seeds, runs, lower, window->keys, window->hashes);
    if (runs.count == count) return;

    /* The last runs are read from a copy, so that no load passes the chunk's end. */
    uint8_t padded[32] = {0};
    size_t done = runs.count, origin = runs.starts[done] / 2;
    memcpy(padded, chunk->data + origin, chunk->size - origin);
    runs = (Runs){runs.starts + done, runs.ends + done, (uintptr_t)padded - origin, count - done};
    table->kernel->probe(table->seeds, runs, lower, window->keys + done, window->hashes + done);
}

/* In two passes, so that the waits for their slots overlap. */
static void find_long_runs(Window *window, const Table *table, uint32_t *indices, size_t count) {
    size_t single_units = 0;
    for (size_t n = 0; n < count; n++) {
        uint32_t i = indices[n];
        Unit run = scanned_run(&window->scanner, i);
        if (run.size > window->scanner.lexer->longest_unit) continue;
        Probe probe = table_probe(table, run);
        PREFETCH(home_of(table->slots, probe.hash));
        window->keys[i] = probe.key, window->hashes[i] = probe.hash;
        indices[single_units++] = i;
    }
    for (size_t n = 0; n < single_units; n++) {
        uint32_t i = indices[n];
        Probe probe = {window->keys[i], window->hashes[i]};
        const Slot *slot = table_find(table, &probe, scanned_run(&window->scanner, i));
        window->keys[i] = slot_is_empty(slot) ? NO_KEY : slot->key;
        window->hashes[i] = (uint32_t)(slot - table->slots.first) * HASH_STEP;
    }
}

bool window_next(Window *window, const Table *table, bool fold) {
    Scanner *scanner = &window->scanner;
    if (!scan_next(scanner)) return false;
    Runs runs = {scanner->starts, scanner->ends, (uintptr_t)scanner->chunk.data, scanner->count};
    uint32_t long_runs[1 + WINDOW / (SHORT_UNIT + 1) + 2 * LANES];
    size_t long_count = table->kernel->measure(runs, window->hashes, long_runs);
    probe_short_runs(window, table, runs, fold);
    for (size_t i = 0; i < smaller(AHEAD, runs.count); i++)
        PREFETCH(home_of(table->slots, window->hashes[i]));
    if (!fold) find_long_runs(window, table, long_runs, long_count);
    window->keys[runs.count] = NO_KEY;
    return true;
}
