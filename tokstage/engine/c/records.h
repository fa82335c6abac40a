/* Counted units packed as bytes, which sort, merge and go to disk without Python objects.
 * The twin of tokstage.engine.reference.counting, which gives the layout. */
#pragma once

#include "memory.h"
#include "scan.h"

#define RECORD_HEADER 13

typedef struct {
    Unit unit;
    uint64_t count;
} Record;

/* The records that are still to be read. */
typedef struct {
    const uint8_t *at;
    size_t left;
} Records;

/* Reads the next record without moving on; false if no whole record is left. */
bool records_peek(Records records, Record *record);
void records_skip(Records *records, Record record);

/* Returns the end of what it wrote. */
uint8_t *record_write(uint8_t *out, Record record);

/* Sorts the records and sums those of the same unit; false when memory runs out. */
bool records_sort(Buffer *records, size_t count);

/* Merges two sorted lists until one runs out, and returns the end of what it wrote. */
uint8_t *records_merge(Records *left, Records *right, uint8_t *out);
