#include "records.h"

static inline Record record_at(const uint8_t *at) {
    uint64_t size_and_flag = load64(at + 5) >> 24;
    return (Record){{at + RECORD_HEADER, (uint32_t)size_and_flag, size_and_flag >> 32}, load64(at)};
}

bool records_peek(Records records, Record *record) {
    if (records.left < RECORD_HEADER) return false;
    *record = record_at(records.at);
    return record->unit.size <= records.left - RECORD_HEADER;
}

void records_skip(Records *records, Record record) {
    records->at += RECORD_HEADER + record.unit.size;
    records->left -= RECORD_HEADER + record.unit.size;
}

uint8_t *record_write(uint8_t *out, Record record) {
    for (unsigned i = 0; i < 8; i++) *out++ = (uint8_t)(record.count >> 8 * i);
    for (unsigned i = 0; i < 4; i++) *out++ = (uint8_t)(record.unit.size >> 8 * i);
    *out++ = record.unit.starts_word;
    memcpy(out, record.unit.text, record.unit.size);
    return out + record.unit.size;
}

/* By text, then piece before word. Bytes of UTF-8 sort as their code points do. */
static inline int compare_units(Unit a, Unit b) {
    int order = memcmp(a.text, b.text, smaller(a.size, b.size));
    if (order) return order;
    if (a.size != b.size) return a.size < b.size ? -1 : 1;
    return a.starts_word - b.starts_word;
}

/* The first eight bytes settle most comparisons without a visit to the record. */
typedef struct {
    uint64_t prefix;
    const uint8_t *record;
} SortKey;

static int compare_keys(const void *left, const void *right) {
    const SortKey *a = left, *b = right;
    if (a->prefix != b->prefix) return a->prefix < b->prefix ? -1 : 1;
    return compare_units(record_at(a->record).unit, record_at(b->record).unit);
}

bool records_sort(Buffer *records, size_t count) {
    SortKey *keys = malloc((count + 1) * sizeof *keys);
    Buffer sorted = {0};
    if (!keys || !buffer_reserve(&sorted, records->size)) {
        free(keys);
        return false;
    }
    const uint8_t *at = records->data;
    for (SortKey *key = keys; key < keys + count; key++) {
        Unit unit = record_at(at).unit;
        *key = (SortKey){0, at};
        for (size_t i = 0; i < smaller(unit.size, 8); i++)
            key->prefix |= (uint64_t)unit.text[i] << (56 - 8 * i);
        at = unit.text + unit.size;
    }
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count;) {
        Record sum = record_at(keys[i].record);
        while (++i < count && compare_keys(&keys[i - 1], &keys[i]) == 0)
            sum.count += record_at(keys[i].record).count;
        sorted.size = (size_t)(record_write(sorted.data + sorted.size, sum) - sorted.data);
    }
    free(keys);
    buffer_free(records);
    *records = sorted;
    return true;
}

uint8_t *records_merge(Records *left, Records *right, uint8_t *out) {
    Record a, b;
    while (records_peek(*left, &a) && records_peek(*right, &b)) {
        int order = compare_units(a.unit, b.unit);
        if (order <= 0) records_skip(left, a);
        if (order >= 0) records_skip(right, b);
        if (order == 0) a.count += b.count;
        out = record_write(out, order <= 0 ? a : b);
    }
    return out;
}
