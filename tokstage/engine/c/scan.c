#include "scan.h"

/* What a character outside ASCII does. A joiner is an apostrophe with a letter after it. */
enum { OTHER, WORD, UNSPACED, MARK, CLOSER, JOINER, ROLES };

static const uint8_t ROLE_OF_CLASS[256] = {
    [CLASS_WORD] = WORD,     [CLASS_UNSPACED] = UNSPACED, [CLASS_MARK] = MARK,
    [CLASS_CLOSER] = CLOSER, [CLASS_APOSTROPHE] = JOINER,
};

void ascii_prepare(AsciiClasses *ascii, const uint8_t *classes) {
    memset(ascii, 0, sizeof *ascii);
    memset(ascii->flags + 128, 1 << 5, 128);
    for (unsigned c = 0; c < 128; c++) {
        int word = classes[c] == CLASS_WORD, closer = classes[c] == CLASS_CLOSER;
        ascii->word.rows[c % 16] |= (uint8_t)(word << c / 16);
        ascii->closer.rows[c % 16] |= (uint8_t)(closer << c / 16);
        ascii->flags[c] =
            (uint8_t)(word | closer << 1 | (c == ' ') << 2 | (c == '\'') << 3 | (c == 0) << 4);
    }
}

/* The bytes that come directly after those of `mask`. */
static inline uint64_t after(uint64_t mask, uint64_t carry) { return mask << 1 | carry; }

/* `mask` and each stretch of `tails` directly after it. The addition ripples through them. */
static inline uint64_t extend(uint64_t mask, uint64_t carry, uint64_t tails) {
    return mask | (((tails + (after(mask, carry) & tails)) ^ tails) & tails);
}

static inline bool is_word_at(const Scanner *scanner, size_t position) {
    const Chunk *chunk = &scanner->chunk;
    if (position >= chunk->size) return chunk->after == CLASS_WORD;
    Character character = read_character(chunk->data + position, chunk->size - position);
    return scanner->lexer->classes[character.code_point] == CLASS_WORD;
}

/* Gives every byte of each character outside ASCII its character's role. */
static inline void find_roles(const Scanner *scanner, size_t position, uint64_t bytes, Carry *carry,
                              uint64_t roles[ROLES]) {
    const uint8_t *block = scanner->chunk.data + position, *classes = scanner->lexer->classes;
    size_t left = scanner->chunk.size - position;
    unsigned end = carry->cut_bytes, role = carry->cut_role;
    roles[role] |= ((uint64_t)1 << end) - 1;
    for (bytes &= ~(uint64_t)0 << end; bytes;) {
        unsigned start = lowest_bit(bytes);
        Character character = read_character(block + start, left - start);
        uint64_t bits = (((uint64_t)1 << character.size) - 1) << start;
        end = start + character.size;
        role = ROLE_OF_CLASS[classes[character.code_point]];
        if (role == JOINER && !is_word_at(scanner, position + end)) role = OTHER;
        roles[role] |= bits;
        bytes &= ~bits;
    }
    carry->cut_bytes = end > BLOCK ? end - BLOCK : 0;
    carry->cut_role = role;
}

/* One block of a chunk. Bytes past the chunk's end are outside `valid`. */
typedef struct {
    size_t position;
    uint64_t valid;
    uint64_t last_before_word; /* the last valid byte, if a letter follows it */
} Block;

/* Borders, given the bytes that are in some run and those that go on with the one before. */
static inline Borders borders_of(Block block, uint64_t inside, uint64_t goes_on, uint64_t heads,
                                 Carry *carry) {
    if (block.position == 0) goes_on &= ~(uint64_t)1;
    Borders borders = {inside & ~goes_on, after(inside, carry->inside) & ~goes_on, heads};
    carry->inside = inside >> 63;
    return borders;
}

static inline Borders split_exact(const Scanner *scanner, Block block, Classes is, Carry *carry) {
    uint64_t unspaced = 0, marks = 0, joiners = 0;
    if (is.non_ascii) {
        uint64_t roles[ROLES] = {0};
        find_roles(scanner, block.position, is.non_ascii, carry, roles);
        marks = roles[MARK], joiners = roles[JOINER];
        is.word |= roles[WORD];
        is.closer = extend(is.closer | roles[CLOSER], carry->closer, marks);
        unspaced = extend(roles[UNSPACED], carry->unspaced, marks);
    }
    uint64_t before_word = is.word >> 1 | block.last_before_word;
    uint64_t word = extend(is.word, carry->word, marks | joiners | (is.apostrophe & before_word));
    uint64_t expects_space = after(word | is.closer, carry->word | carry->closer);
    uint64_t inside = block.valid & ~(is.space & expects_space & before_word);
    uint64_t separator = inside & ~(word | unspaced | is.nul);
    uint64_t goes_on = (word & after(word, carry->word)) |
                       (unspaced & after(unspaced, carry->unspaced)) |
                       (separator & after(separator, carry->separator));
    carry->word = word >> 63, carry->unspaced = unspaced >> 63;
    carry->closer = is.closer >> 63, carry->separator = separator >> 63;
    return borders_of(block, inside, goes_on, word & ~expects_space, carry);
}

static inline Borders split_mse_glm(Block block, Classes is, Carry *carry) {
    uint64_t before_word = is.word >> 1 | block.last_before_word;
    uint64_t word = extend(is.word, carry->word, is.apostrophe & before_word);
    uint64_t goes_on = word & after(word, carry->word);
    carry->word = word >> 63;
    return borders_of(block, word | is.closer | is.apostrophe, goes_on, ~(uint64_t)0, carry);
}

static inline Block block_at(const Scanner *scanner, size_t position) {
    size_t size = smaller(scanner->chunk.size - position, BLOCK);
    uint64_t valid = size == BLOCK ? ~(uint64_t)0 : ((uint64_t)1 << size) - 1;
    uint64_t last = valid ^ valid >> 1;
    return (Block){position, valid, is_word_at(scanner, position + size) ? last : 0};
}

/* Classifies the next window and returns its number of blocks. A chunk ends with a partial
 * block, even an empty one, which holds the end of its last run. */
static size_t classify_window(const Scanner *scanner, Classes *classes) {
    const Lexer *lexer = scanner->lexer;
    const uint8_t *text = scanner->chunk.data + scanner->position;
    size_t size = smaller(scanner->chunk.size - scanner->position, WINDOW), blocks = size / BLOCK;
    lexer->kernel->classify(&lexer->ascii, text, blocks, classes);
    if (size == WINDOW) return blocks;
    uint8_t padded[BLOCK] = {0};
    memcpy(padded, text + blocks * BLOCK, size % BLOCK);
    lexer->kernel->classify(&lexer->ascii, padded, 1, classes + blocks);
    return blocks + 1;
}

static void split_window(Scanner *scanner, const Classes *classes, size_t blocks,
                         Borders *borders) {
    const size_t position = scanner->position;
    const uintptr_t next_window = (uintptr_t)scanner->chunk.data + position + WINDOW;
    const bool is_exact = scanner->lexer->scheme != SCHEME_MSE_GLM;
    Carry carry = scanner->carry;
    size_t i = 0;
    /* The usual case has a loop of its own: a whole block, with the class of what follows known. */
    for (; is_exact && i + 2 < blocks; i++) {
        Block block = {position + i * BLOCK, UINT64_MAX, classes[i + 1].word << 63};
        if (!LIKELY(!(classes[i + 1].non_ascii & 1))) block = block_at(scanner, block.position);
        PREFETCH((const void *)(next_window + i * BLOCK));
        borders[i] = split_exact(scanner, block, classes[i], &carry);
    }
    for (; i < blocks; i++) {
        Block block = block_at(scanner, position + i * BLOCK);
        PREFETCH((const void *)(next_window + i * BLOCK));
        borders[i] = is_exact ? split_exact(scanner, block, classes[i], &carry)
                              : split_mse_glm(block, classes[i], &carry);
    }
    scanner->carry = carry;
}

void scan_begin(Scanner *scanner, const Lexer *lexer, Chunk chunk) {
    scanner->lexer = lexer;
    scanner->chunk = chunk;
    scanner->position = scanner->count = 0;
    scanner->open = false;
    scanner->carry = (Carry){
        .word = chunk.before == CLASS_WORD,
        .unspaced = chunk.before == CLASS_UNSPACED,
        .closer = chunk.before == CLASS_CLOSER,
    };
}

bool scan_next(Scanner *scanner) {
    if (scanner->position > scanner->chunk.size) return false;
    Classes classes[WINDOW / BLOCK];
    Borders borders[WINDOW / BLOCK];
    size_t blocks = classify_window(scanner, classes);
    split_window(scanner, classes, blocks, borders);

    if (scanner->open) scanner->starts[0] = scanner->starts[scanner->count];
    Positions out = {scanner->starts + scanner->open, scanner->ends};
    out = scanner->lexer->kernel->list(borders, blocks, (uint32_t)scanner->position, out);
    scanner->count = (size_t)(out.ends - scanner->ends);
    scanner->open = (size_t)(out.starts - scanner->starts) > scanner->count;
    scanner->position += blocks * BLOCK;
    return true;
}

static inline bool is_ascii_32(const uint8_t *at) {
    return !((load64(at) | load64(at + 8) | load64(at + 16) | load64(at + 24)) &
             0x8080808080808080u);
}

size_t valid_utf8_prefix(const uint8_t *text, size_t size) {
    size_t at = 0;
    while (at < size) {
        while (size - at >= 32 && is_ascii_32(text + at)) at += 32;
        for (size_t stop = smaller(at + 32, size); at < stop;) {
            Character character = read_character(text + at, size - at);
            if (is_escaped_byte(character.code_point)) return at;
            at += character.size;
        }
    }
    return size;
}
