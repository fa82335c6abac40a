/* The runs of one window, made ready for a table, so that most are found with one comparison. */
#pragma once

#include "table.h"

/* A short run has its key and hash. A long one that the table holds has those that lead straight
 * to its slot, until the table is cleared. Any other has NO_KEY, as has the place after the last.
 */
typedef struct {
    Scanner scanner;
    Key keys[WINDOW + 1];
    uint32_t hashes[WINDOW + 1 + AHEAD];
} Window;

/* Moves the scanner on and fills in the rest; false once the chunk is done. */
bool window_next(Window *window, const Table *table, bool fold);

static inline Slot *home_of_run(const Window *window, Slots slots, size_t index) {
    PREFETCH(home_of(slots, window->hashes[index + AHEAD]));
    return home_of(slots, window->hashes[index]);
}
