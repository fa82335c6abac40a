#include "encode.h"

/* A workspace forgets its covers when they pass either limit. */
#define MOST_COVERS 250000
#define MOST_COVER_BYTES ((size_t)8 << 20)

bool workspace_init(Workspace *workspace, const Encoder *encoder, uint64_t seed) {
    return table_init(&workspace->covers, encoder->lexer->kernel, 0, seed);
}

void workspace_free(Workspace *workspace) {
    table_free(&workspace->covers);
    buffer_free(&workspace->long_covers);
    buffer_free(&workspace->folded);
    buffer_free(&workspace->unknown);
}

uint32_t *spell_unit(const Encoder *encoder, Unit unit, Buffer *unknown, uint32_t *out) {
    const uint32_t *char_ids = encoder->char_ids, char_limit = encoder->char_limit;
    *out = WORD_BOUND_ID;
    out += unit.starts_word;
    const uint8_t *at = unit.text, *end = at + unit.size;
    for (; at < end && *at < 0x80 && char_ids[*at]; at++) *out++ = char_ids[*at];
    while (at < end) {
        Character character = read_character(at, (size_t)(end - at));
        uint32_t point = character.code_point;
        if (LIKELY(point < char_limit && char_ids[point])) {
            *out++ = char_ids[point];
        } else if (encoder->byte_ids[0]) {
            for (unsigned i = 0; i < character.size; i++) *out++ = encoder->byte_ids[at[i]];
        } else {
            *out++ = UNK_ID;
            if (unknown && !buffer_append(unknown, &point, sizeof point)) return NULL;
        }
        at += character.size;
    }
    return out;
}

static inline uint32_t *copy_ids(const Slot *slot, uint32_t *out) {
    size_t count = slot->encoding.count;
    memcpy(out, &slot->encoding, sizeof slot->encoding);
    return out + count;
}

/* Two stages: the unit's token, or else its spelling. */
static uint32_t *look_up_unit(const Encoder *encoder, Workspace *workspace, Unit unit,
                              uint32_t *out) {
    if (unit.size <= encoder->longest_text) {
        Unit key = unit;
        if (encoder->lexer->folds_case) {
            if (!buffer_reserve(&workspace->folded, unit.size)) return NULL;
            key.text = workspace->folded.data;
            for (size_t i = 0; i < unit.size; i++)
                workspace->folded.data[i] = unit.text[i] | ASCII_LOWER;
        }
        Probe probe = table_probe(&encoder->units, key);
        const Slot *slot = table_find(&encoder->units, &probe, key);
        if (!slot_is_empty(slot)) return copy_ids(slot, out);
    }
    return spell_unit(encoder, unit, &workspace->unknown, out);
}

/* A cover that is too long for its slot leaves the place of its IDs there instead. */
static bool remember_cover(Workspace *workspace, Unit unit, const uint32_t *ids, size_t count) {
    SlotIds encoding = {{(uint32_t)workspace->long_covers.size}, (uint32_t)count};
    if (count <= SLOT_IDS) memcpy(encoding.ids, ids, count * sizeof *ids);
    else if (!buffer_append(&workspace->long_covers, ids, count * sizeof *ids)) return false;
    Probe probe = table_probe(&workspace->covers, unit);
    Slot *slot = table_insert(&workspace->covers, &probe, unit);
    if (slot) slot->encoding = encoding;
    return slot != NULL;
}

static bool is_full(const Workspace *workspace) {
    const Table *covers = &workspace->covers;
    return covers->used >= MOST_COVERS ||
           covers->long_texts.size + workspace->long_covers.size >= MOST_COVER_BYTES;
}

/* Three stages: the unit's spelling, covered by Stage 2 tokens. */
static NOINLINE uint32_t *cover_unit(const Encoder *encoder, Workspace *workspace, Unit unit,
                                     uint32_t *out) {
    size_t unknown_before = workspace->unknown.size;
    uint32_t *end = spell_unit(encoder, unit, &workspace->unknown, out);
    if (!end) return NULL;
    size_t count = (size_t)(end - out);
    count = trie_replace(&encoder->stage2, out, count, false, out).written;
    /* A unit with an unknown character is spelled each time, so that each loss is reported. */
    bool keep = workspace->unknown.size == unknown_before && !is_full(workspace);
    return keep && !remember_cover(workspace, unit, out, count) ? NULL : out + count;
}

static inline uint32_t *copy_long_cover(const Workspace *workspace, const Slot *slot,
                                        uint32_t *out) {
    SlotIds cover = slot->encoding;
    memcpy(out, workspace->long_covers.data + cover.ids[0], cover.count * sizeof *out);
    return out + cover.count;
}

static inline uint32_t *recall_cover(Workspace *workspace, uint32_t hash, Slot *slot,
                                     uint32_t *out) {
    slot = promote(workspace->covers.slots, hash, slot);
    return slot->encoding.count <= SLOT_IDS ? copy_ids(slot, out)
                                            : copy_long_cover(workspace, slot, out);
}

static uint32_t *look_up_cover(const Encoder *encoder, Workspace *workspace, Unit unit,
                               uint32_t *out) {
    Probe probe = table_probe(&workspace->covers, unit);
    Slot *slot = table_find(&workspace->covers, &probe, unit);
    return slot_is_empty(slot) ? cover_unit(encoder, workspace, unit, out)
                               : recall_cover(workspace, probe.hash, slot, out);
}

static NOINLINE uint32_t *encode_long_run(const Encoder *encoder, Workspace *workspace, Unit run,
                                          uint32_t *out) {
    while (out && run.size) {
        Unit unit = take_unit(encoder->lexer, &run);
        out = encoder->stages == 2 ? look_up_unit(encoder, workspace, unit, out)
                                   : look_up_cover(encoder, workspace, unit, out);
    }
    return out;
}

static inline uint32_t *encode_run(const Encoder *encoder, Workspace *workspace, Slots slots,
                                   size_t index, uint32_t *out) {
    const Window *window = &workspace->window;
    Unit run = scanned_run(&window->scanner, index);
    if (run.size > SHORT_UNIT) return encode_long_run(encoder, workspace, run, out);
    Slot *slot = find_short(slots, &window->keys[index], window->hashes[index]);
    if (encoder->stages == 2)
        return slot_is_empty(slot) ? spell_unit(encoder, run, &workspace->unknown, out)
                                   : copy_ids(slot, out);
    return slot_is_empty(slot) ? cover_unit(encoder, workspace, run, out)
                               : recall_cover(workspace, window->hashes[index], slot, out);
}

static inline bool holds_ids(const Slot *slot, const Key *key) {
    return slot_has_key(slot, key) && slot->encoding.count <= SLOT_IDS;
}

static NOINLINE uint32_t *encode_window(const Encoder *encoder, Workspace *workspace,
                                        const Table *table, uint32_t *out) {
    const Window *window = &workspace->window;
    for (size_t i = 0; out; i++) {
        const Slots slots = table->slots;
        const Slot *home;
        UNROLLED
        while (LIKELY(holds_ids(home = home_of_run(window, slots, i), &window->keys[i])))
            out = copy_ids(home, out), i++;
        if (i == window->scanner.count) break;
        out = slot_has_key(home, &window->keys[i]) ? copy_long_cover(workspace, home, out)
                                                   : encode_run(encoder, workspace, slots, i, out);
    }
    return out;
}

/* Composes the IDs from `*settled` to `end` in place, but for the last ones if `more` text
 * could still join them. Returns the new end. */
static uint32_t *compose(const Trie *stage3, uint32_t **settled, uint32_t *end, bool more) {
    uint32_t *ids = *settled;
    size_t count = (size_t)(end - ids);
    Replaced done = trie_replace(stage3, ids, count, more, ids);
    *settled += done.written;
    memmove(*settled, ids + done.read, (count - done.read) * sizeof *ids);
    return *settled + (count - done.read);
}

static uint32_t *encode_chunk(const Encoder *encoder, Workspace *workspace, Chunk chunk,
                              uint32_t *out) {
    if (encoder->lexer->scheme == SCHEME_LITERAL)
        return cover_with_longest(&encoder->strings, &workspace->tile, chunk.data, chunk.size, out);
    const Table *table = encoder->stages == 2 ? &encoder->units : &workspace->covers;
    Window *window = &workspace->window;
    uint32_t *settled = out;
    scan_begin(&window->scanner, encoder->lexer, chunk);
    while (window_next(window, table, encoder->lexer->folds_case)) {
        out = encode_window(encoder, workspace, table, out);
        if (!out) return NULL;
        if (encoder->stages == 2) continue;
        out = compose(&encoder->stage3, &settled, out, window->scanner.position <= chunk.size);
        if (is_full(workspace)) table_clear(&workspace->covers), workspace->long_covers.size = 0;
    }
    return out;
}

/* Copies the first chunks into the workspace, each with END_OF_TEXT after it. Returns how many. */
static size_t pack(Workspace *workspace, const Chunk *chunks, size_t count, size_t *size) {
    size_t packed = 0;
    for (*size = 0; packed < count; packed++) {
        Chunk chunk = chunks[packed];
        if (*size + chunk.size >= sizeof workspace->packed) break;
        if (chunk.size) memcpy(workspace->packed + *size, chunk.data, chunk.size);
        if (memchr(workspace->packed + *size, END_OF_TEXT, chunk.size)) break;
        *size += chunk.size;
        workspace->packed[(*size)++] = END_OF_TEXT;
    }
    return packed;
}

/* Short texts are covered as one, since each alone would leave most walkers idle. */
static uint32_t *cover_packed(const Encoder *encoder, Workspace *workspace, size_t size,
                              size_t count, Framing framing, uint32_t *out, uint32_t **ends) {
    uint32_t *ids = out + count; /* which leaves room for each <BOS> */
    uint32_t mark =
        cover_with_longest(&encoder->strings, &workspace->tile, workspace->packed, size, ids)[-1];
    for (size_t i = 0; i < count; ends[i++] = out, ids++) {
        if (framing.bos) *out++ = BOS_ID;
        while (*ids != mark) *out++ = *ids++;
        if (framing.eos) *out++ = EOS_ID;
    }
    return out;
}

bool encode_chunks(const Encoder *encoder, Workspace *workspace, const Chunk *chunks, size_t count,
                   Framing framing, uint32_t *out, uint32_t **ends) {
    bool is_literal = encoder->lexer->scheme == SCHEME_LITERAL;
    for (size_t i = 0, size, packed; i < count;) {
        if (is_literal && count > 1 && (packed = pack(workspace, chunks + i, count - i, &size))) {
            out = cover_packed(encoder, workspace, size, packed, framing, out, ends + i);
            i += packed;
            continue;
        }
        if (i + 1 < count) scan_prefetch(chunks[i + 1]);
        if (framing.bos) *out++ = BOS_ID;
        if (!(out = encode_chunk(encoder, workspace, chunks[i], out))) return false;
        if (framing.eos) *out++ = EOS_ID;
        ends[i++] = out;
    }
    return true;
}
