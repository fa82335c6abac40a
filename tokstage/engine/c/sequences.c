#include "sequences.h"

#define NOT_FREQUENT UINT32_MAX

/* A place where a sequence occurs, and the ID that follows it there. */
typedef struct {
    uint32_t position, next;
} Occurrence;

typedef struct {
    Search search;
    uint32_t *tally; /* by ID; all zeros between calls */
    uint32_t *seen, *frequent;
    Occurrence *spare;
    Buffer *found;
} Grouping;

static int compare_ids(const void *a, const void *b) {
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

/* Keeps the occurrences whose next ID is frequent among them, sorted by it, and still by position
 * within it. Returns how many there are. Those of a single ID come with their next. */
static size_t group_by_next(const Grouping *grouping, Occurrence *group, size_t count,
                            uint32_t length) {
    const uint32_t *following = grouping->search.ids + length;
    uint32_t *tally = grouping->tally, *seen = grouping->seen, *frequent = grouping->frequent;
    size_t distinct = 0, kinds = 0;
    for (size_t i = 0; length > 1 && i < count; i++) group[i].next = following[group[i].position];
    for (size_t i = 0; i < count; i++) {
        seen[distinct] = group[i].next;
        distinct += tally[group[i].next]++ == 0;
    }
    for (size_t i = 0; i < distinct; i++) {
        if (tally[seen[i]] >= grouping->search.floor && seen[i] != BARRIER)
            frequent[kinds++] = seen[i];
        else tally[seen[i]] = NOT_FREQUENT;
    }
    qsort(frequent, kinds, sizeof *frequent, compare_ids);
    uint32_t kept = 0;
    for (size_t i = 0; i < kinds; i++) {
        uint32_t size = tally[frequent[i]];
        tally[frequent[i]] = kept;
        kept += size;
    }
    for (size_t i = 0; kept && i < count; i++)
        if (tally[group[i].next] != NOT_FREQUENT)
            grouping->spare[tally[group[i].next]++] = group[i];
    for (size_t i = 0; i < distinct; i++) tally[seen[i]] = 0;
    memcpy(group, grouping->spare, kept * sizeof *group);
    return kept;
}

static Sequence describe(Search search, const Occurrence *group, size_t count, uint32_t length) {
    Sequence sequence = {group->position, length, 0, 0};
    for (uint32_t i = 0, last = UINT32_MAX; i < count; i++) {
        uint32_t place = group[i].position / search.stretch;
        sequence.uses += search.weights ? search.weights[group[i].position] : 1;
        sequence.places += place != last;
        last = place;
    }
    return sequence;
}

/* Lists every frequent sequence that goes on from the one of `length` IDs in `group`. */
static bool lengthen(const Grouping *grouping, Occurrence *group, size_t count, uint32_t length) {
    if (length == grouping->search.longest || count < grouping->search.floor) return true;
    count = group_by_next(grouping, group, count, length);
    for (size_t start = 0, end; start < count; start = end) {
        for (end = start; end < count && group[end].next == group[start].next;) end++;
        Sequence sequence = describe(grouping->search, group + start, end - start, length + 1);
        if (!buffer_append(grouping->found, &sequence, sizeof sequence) ||
            !lengthen(grouping, group + start, end - start, length + 1))
            return false;
    }
    return true;
}

/* Turns the count of each first ID into where its occurrences start, or NOT_FREQUENT if they are
 * another share's. Returns how many are ours, and the most of one ID. */
static uint32_t take_share(Search search, uint32_t *starts, size_t alphabet, uint32_t *most) {
    uint64_t before = 0, total = search.count - starts[BARRIER] + 1;
    uint32_t ours = 0;
    starts[BARRIER] = NOT_FREQUENT;
    for (size_t id = BARRIER + 1; id < alphabet; id++) {
        uint32_t count = starts[id];
        bool is_ours = before * search.shares / total == search.share;
        starts[id] = is_ours ? ours : NOT_FREQUENT;
        before += count;
        if (is_ours) ours += count;
        if (is_ours && count > *most) *most = count;
    }
    return ours;
}

bool find_sequences(Search search, Buffer *found) {
    size_t alphabet = 1;
    for (size_t at = 0; at < search.count; at++)
        if (search.ids[at] >= alphabet) alphabet = search.ids[at] + 1;
    uint32_t *ends = calloc(4 * alphabet + 1, sizeof *ends), most = 0;
    if (!ends) return false;
    for (size_t at = 0; at < search.count; at++) ends[search.ids[at]]++;
    size_t ours = take_share(search, ends, alphabet, &most);
    Occurrence *all = pages_allocate((ours + most + 1) * sizeof *all);
    /* Another share's are written past ours, since a branch could not be predicted. */
    for (uint32_t at = 0; all && at + 1 < search.count; at++) {
        uint32_t *end = &ends[search.ids[at]];
        all[smaller(*end, ours)] = (Occurrence){at, search.ids[at + 1]};
        *end += *end != NOT_FREQUENT;
    }
    Grouping grouping = {
        search, ends + alphabet, ends + 3 * alphabet, ends + 2 * alphabet, all + ours, found};
    bool done = all != NULL;
    for (size_t id = 0, start = 0; done && id < alphabet; id++) {
        if (ends[id] == NOT_FREQUENT) continue;
        done = lengthen(&grouping, all + start, ends[id] - start, 1);
        start = ends[id];
    }
    pages_free(all);
    free(ends);
    return done;
}
