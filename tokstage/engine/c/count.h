/* Counts units. The twin of tokstage.engine.reference.counting. */
#ifndef TOKSTAGE_COUNT_H
#define TOKSTAGE_COUNT_H

#include "table.h"

typedef struct {
    const Rules *rules;
    Table units;
    uint64_t bytes; /* of all the text counted */
} Counter;

/* Both return false when memory runs out. */
bool count_chunk(Counter *counter, Chunk chunk);

/* Appends one record for each unit, in table order, and adds the occurrences of each
 * character to `characters`, which has CODE_POINTS entries. */
bool count_report(const Counter *counter, Buffer *records, uint64_t *characters);

#endif
