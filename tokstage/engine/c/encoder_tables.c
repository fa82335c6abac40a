/* Builds an encoder's lookup tables from a vocabulary. */
#include "encode.h"

static bool is_stage2(Token token) { return token.kind == KIND_WORD || token.kind == KIND_PIECE; }
static Unit unit_of(Token token) { return (Unit){token.text, token.size, token.kind == KIND_WORD}; }
static uint32_t code_point_of(Token token) {
    return read_character(token.text, token.size).code_point;
}

static bool index_stage1(Encoder *encoder, Vocabulary vocabulary) {
    encoder->char_limit = 128;
    for (uint32_t id = 0; id < vocabulary.size; id++) {
        Token token = vocabulary.tokens[id];
        if (token.kind == KIND_CHAR && code_point_of(token) >= encoder->char_limit)
            encoder->char_limit = code_point_of(token) + 1;
    }
    encoder->char_ids = calloc(encoder->char_limit, sizeof *encoder->char_ids);
    if (!encoder->char_ids) return false;
    for (uint32_t id = 0; id < vocabulary.size; id++) {
        Token token = vocabulary.tokens[id];
        if (token.kind == KIND_CHAR) encoder->char_ids[code_point_of(token)] = id;
        if (token.kind == KIND_BYTE) encoder->byte_ids[token.text[0]] = id;
    }
    return true;
}

static bool add_unit(Encoder *encoder, Unit unit, SlotIds encoding) {
    Probe probe = table_probe(&encoder->units, unit);
    Slot *slot = table_insert(&encoder->units, &probe, unit);
    if (slot) slot->encoding = encoding;
    if (unit.size > encoder->longest_text) encoder->longest_text = unit.size;
    return slot != NULL;
}

/* Lone ASCII characters such as `,` and `a` are among the commonest units, so their spellings
 * go in first. Where case is folded, a letter's key would not tell which spelling it needs. */
static bool add_lone_characters(Encoder *encoder) {
    for (uint8_t c = 0; c < 128; c++) {
        uint32_t id = encoder->char_ids[c];
        if (!id || (encoder->lexer->folds_case && c >= 'A')) continue;
        if (!add_unit(encoder, (Unit){&c, 1, false}, (SlotIds){{id}, 1}) ||
            !add_unit(encoder, (Unit){&c, 1, true}, (SlotIds){{WORD_BOUND_ID, id}, 2}))
            return false;
    }
    return true;
}

/* Lower IDs are more frequent, so going in order leaves them in their home slots. The table is
 * kept a quarter full, so that most units without a token meet an empty slot at once. */
static bool index_units(Encoder *encoder, Vocabulary vocabulary, uint64_t seed) {
    if (!table_init(&encoder->units, encoder->lexer->kernel, 2 * vocabulary.size + 256, seed) ||
        !add_lone_characters(encoder))
        return false;
    for (uint32_t id = 0; id < vocabulary.size; id++) {
        Token token = vocabulary.tokens[id];
        if (is_stage2(token) && !add_unit(encoder, unit_of(token), (SlotIds){{id}, 1}))
            return false;
    }
    return true;
}

static bool index_recipes(Encoder *encoder, Vocabulary vocabulary, int stage, uint64_t seed) {
    size_t room = 1;
    for (uint32_t id = 0; id < vocabulary.size; id++) room += vocabulary.tokens[id].size + 1;
    uint32_t *symbols = malloc((room + 2 * (size_t)vocabulary.size) * sizeof *symbols);
    if (!symbols) return false;
    uint32_t *ends = symbols + room, *ids = ends + vocabulary.size, *end = symbols;
    size_t count = 0;
    for (uint32_t id = 0; id < vocabulary.size; id++) {
        Token token = vocabulary.tokens[id];
        uint32_t *start = end;
        if (stage == 2 && is_stage2(token)) end = spell_unit(encoder, unit_of(token), NULL, end);
        if (stage == 3 && token.kind == KIND_COMPOSITION)
            for (uint32_t i = 0; i < token.size; i++) *end++ = token.parts[i];
        if (end - start >= 2) ends[count] = (uint32_t)(end - symbols), ids[count++] = id;
        else end = start;
    }
    Trie *trie = stage == 2 ? &encoder->stage2 : &encoder->stage3;
    bool built =
        trie_init(trie, encoder->lexer->kernel, (Recipes){symbols, ends, ids, count}, seed);
    free(symbols);
    return built;
}

static Outcome index_strings(Encoder *encoder, Vocabulary vocabulary) {
    String *strings = malloc((vocabulary.size + 1) * sizeof *strings);
    if (!strings) return NO_MEMORY;
    size_t count = 0;
    for (uint32_t id = 0; id < vocabulary.size; id++) {
        Token token = vocabulary.tokens[id];
        if (token.kind != KIND_SPECIAL && token.kind != KIND_COMPOSITION)
            strings[count++] = (String){token.text, token.size, id};
    }
    Outcome outcome = tree_init(&encoder->strings, encoder->lexer->kernel, strings, count);
    free(strings);
    return outcome;
}

static bool index_stages(Encoder *encoder, Vocabulary vocabulary, uint64_t seed) {
    if (!index_stage1(encoder, vocabulary)) return false;
    if (vocabulary.stages == 2) return index_units(encoder, vocabulary, seed);
    return index_recipes(encoder, vocabulary, 2, seed) &&
           index_recipes(encoder, vocabulary, 3, seed);
}

Outcome encoder_init(Encoder *encoder, const Lexer *lexer, Vocabulary vocabulary, uint64_t seed) {
    *encoder = (Encoder){.lexer = lexer, .stages = vocabulary.stages};
    if (lexer->scheme == SCHEME_LITERAL) return index_strings(encoder, vocabulary);
    return index_stages(encoder, vocabulary, seed) ? BUILT : NO_MEMORY;
}

void encoder_free(Encoder *encoder) {
    free(encoder->char_ids);
    table_free(&encoder->units);
    trie_free(&encoder->stage2);
    trie_free(&encoder->stage3);
    tree_free(&encoder->strings);
}
