#include "decode.h"

static const uint8_t REPLACEMENT[] = {0xEF, 0xBF, 0xBD};
/* Besides its text, a token may write a space, and a byte token the rest of its character. */
#define EXTRA_BYTES 3
#define NOT_PLAIN UINT8_MAX
#define HALF (sizeof(Plain) / 2)

/* The flag after a character. */
static inline bool flag_after(const Lexer *lexer, uint32_t code_point, bool flag) {
    uint8_t class = lexer->classes[code_point];
    return class == CLASS_MARK ? flag : class == CLASS_WORD || class == CLASS_CLOSER;
}

/* The functions that build a writing have room in `texts` reserved for them. */
static void add_text(Decoder *decoder, Writing *writing, const uint8_t *text, uint32_t size) {
    memcpy(decoder->texts.data + writing->offset + writing->size, text, size);
    writing->size += size;
    for (uint32_t at = 0; at < size;) {
        Character character = read_character(text + at, size - at);
        writing->spacing.keeps_flag &= decoder->lexer->classes[character.code_point] == CLASS_MARK;
        writing->spacing.sets_flag =
            flag_after(decoder->lexer, character.code_point, writing->spacing.sets_flag);
        at += character.size;
    }
}

/* Only a word start that has nothing but marks before it depends on the incoming flag. */
static void add_word_start(Decoder *decoder, Writing *writing) {
    if (writing->spacing.keeps_flag)
        writing->spacing.takes_space = true, writing->space_at = writing->size;
    else if (writing->spacing.sets_flag) add_text(decoder, writing, (const uint8_t *)" ", 1);
    writing->spacing.keeps_flag = false, writing->spacing.sets_flag = true;
}

static void add_token(Decoder *decoder, Writing *writing, Vocabulary vocabulary, uint32_t id) {
    Token token = vocabulary.tokens[id];
    if (token.kind == KIND_COMPOSITION) {
        for (uint32_t i = 0; i < token.size; i++)
            add_token(decoder, writing, vocabulary, token.parts[i]);
    } else if (id == UNK_ID && decoder->lexer->scheme == SCHEME_EXACT) {
        add_text(decoder, writing, REPLACEMENT, sizeof REPLACEMENT);
        writing->spacing.sets_flag = true;
    } else {
        if (token.kind == KIND_WORD || id == WORD_BOUND_ID) add_word_start(decoder, writing);
        if (id != WORD_BOUND_ID) add_text(decoder, writing, token.text, token.size);
    }
}

static Writing writing_of(Decoder *decoder, Vocabulary vocabulary, uint32_t id) {
    Token token = vocabulary.tokens[id];
    Scheme scheme = decoder->lexer->scheme;
    Writing writing = {.offset = (uint32_t)decoder->texts.size, .spacing.keeps_flag = true};
    if (scheme == SCHEME_LITERAL && token.kind != KIND_COMPOSITION) {
        /* A fixed string takes no space, and a byte needs no care. */
        memcpy(decoder->texts.data + writing.offset, token.text, writing.size = token.size);
        writing.kind = token.kind == KIND_SPECIAL ? KIND_SPECIAL : KIND_PIECE;
        return writing;
    }
    add_token(decoder, &writing, vocabulary, id);
    /* <UNK> and <WORD_BOUND> write as characters and words do. */
    Kind kind = id == WORD_BOUND_ID                      ? KIND_WORD
                : id == UNK_ID && scheme == SCHEME_EXACT ? KIND_CHAR
                                                         : token.kind;
    writing.kind = (uint8_t)kind;
    return writing;
}

static size_t room_for(Vocabulary vocabulary, Token token) {
    if (token.kind != KIND_COMPOSITION) return token.size + sizeof REPLACEMENT;
    size_t room = 0;
    for (uint32_t i = 0; i < token.size; i++)
        room += room_for(vocabulary, vocabulary.tokens[token.parts[i]]);
    return room;
}

static Plain plain_form(const Decoder *decoder, Writing writing) {
    Plain plain = {.size = NOT_PLAIN, .spacing = writing.spacing};
    if (writing.kind >= KIND_CHAR && writing.size <= sizeof plain.text && writing.space_at == 0) {
        memcpy(plain.text, decoder->texts.data + writing.offset, writing.size);
        plain.size = (uint8_t)writing.size;
    }
    return plain;
}

bool decoder_init(Decoder *decoder, const Lexer *lexer, Vocabulary vocabulary) {
    *decoder = (Decoder){.lexer = lexer, .size = vocabulary.size};
    decoder->writings = pages_allocate(vocabulary.size * sizeof(Writing));
    decoder->plains = pages_allocate(vocabulary.size * sizeof(Plain));
    if (!decoder->writings || !decoder->plains) return false;
    Buffer *texts = &decoder->texts;
    for (uint32_t id = 0; id < vocabulary.size; id++) {
        Token token = vocabulary.tokens[id];
        size_t room = room_for(vocabulary, token);
        if (texts->size + room > UINT32_MAX || !buffer_reserve(texts, room)) return false;
        Writing writing = writing_of(decoder, vocabulary, id);
        texts->size += writing.size;
        decoder->writings[id] = writing;
        decoder->plains[id] = plain_form(decoder, writing);
    }
    return true;
}

void decoder_free(Decoder *decoder) {
    pages_free(decoder->writings);
    pages_free(decoder->plains);
    buffer_free(&decoder->texts);
}

size_t decoded_room(const Decoder *decoder, const uint32_t *ids, size_t count) {
    size_t room = count * EXTRA_BYTES;
    for (size_t i = 0; i < count; i++) {
        uint32_t id = ids[i];
        if (id >= decoder->size) return SIZE_MAX;
        room += decoder->writings[id].size;
    }
    return room;
}

static inline bool shows(DecodeOptions options, uint32_t special) {
    return options.shows_all || (special < options.listed && options.shown[special]);
}

/* A decoding under way. */
typedef struct {
    const uint32_t *ids, *ids_end;
    uint8_t *out, *out_end;
    bool flag;
} Cursor;

/* The next ID's writing. NULL if the ID is unknown or its text might not fit. */
static inline const Writing *next_writing(const Decoder *decoder, const Cursor *cursor) {
    uint32_t id = *cursor->ids;
    if (id >= decoder->size) return NULL;
    const Writing *writing = &decoder->writings[id];
    size_t room = (size_t)(cursor->out_end - cursor->out);
    return room >= writing->size + EXTRA_BYTES ? writing : NULL;
}

static inline bool flag_after_token(Spacing spacing, bool flag) {
    return (flag & spacing.keeps_flag) | spacing.sets_flag;
}

static inline void put(Cursor *cursor, const uint8_t *text, size_t size) {
    memcpy(cursor->out, text, size);
    cursor->out += size;
}

/* Writes one character from the byte tokens that come next; `first` is the first of them. */
static void write_bytes(const Decoder *decoder, Cursor *cursor, uint8_t first, bool replace) {
    uint8_t bytes[4] = {first};
    size_t count = 1;
    for (; count < smaller(4, (size_t)(cursor->ids_end - cursor->ids)); count++) {
        uint32_t id = cursor->ids[count];
        if (id >= decoder->size || decoder->writings[id].kind != KIND_BYTE) break;
        bytes[count] = decoder->texts.data[decoder->writings[id].offset];
    }
    Character character = read_character(bytes, count);
    if (replace && is_escaped_byte(character.code_point)) put(cursor, REPLACEMENT, 3);
    else put(cursor, bytes, character.size);
    cursor->flag = flag_after(decoder->lexer, character.code_point, cursor->flag);
    cursor->ids += character.size;
}

static Cursor write_any(const Decoder *decoder, Cursor cursor, const Writing *writing,
                        DecodeOptions options) {
    const uint8_t *text = decoder->texts.data + writing->offset;
    if (writing->kind == KIND_BYTE) {
        write_bytes(decoder, &cursor, text[0], options.replace_invalid);
        return cursor;
    }
    cursor.ids++;
    if (writing->kind == KIND_SPECIAL) {
        if (shows(options, cursor.ids[-1])) put(&cursor, text, writing->size), cursor.flag = false;
        return cursor;
    }
    put(&cursor, text, writing->space_at);
    if (writing->spacing.takes_space && cursor.flag) *cursor.out++ = ' ';
    put(&cursor, text + writing->space_at, writing->size - writing->space_at);
    cursor.flag = flag_after_token(writing->spacing, cursor.flag);
    return cursor;
}

/* Writes for as long as the tokens are known and plain, and each has room to be copied whole. */
static inline Cursor write_plain(const Plain *plains, uint32_t size, Cursor cursor) {
    size_t fitting = (size_t)(cursor.out_end - cursor.out) / (1 + sizeof(Plain));
    const uint32_t *stop = cursor.ids + smaller(fitting, (size_t)(cursor.ids_end - cursor.ids));
    for (uint32_t id; cursor.ids < stop && (id = *cursor.ids) < size; cursor.ids++) {
        if (stop - cursor.ids > AHEAD) PREFETCH(&plains[smaller(cursor.ids[AHEAD], size)]);
        const Plain *plain = &plains[id];
        size_t text_size = plain->size, space = plain->spacing.takes_space & cursor.flag;
        if (text_size == NOT_PLAIN) break;
        cursor.flag = flag_after_token(plain->spacing, cursor.flag);
        uint8_t front[HALF]; /* read before the stores, which it would otherwise wait for */
        memcpy(front, plain, HALF);
        *cursor.out = ' ';
        memcpy(cursor.out + space, front, HALF);
        if (!LIKELY(text_size <= HALF))
            memcpy(cursor.out + space + HALF, (const uint8_t *)plain + HALF, HALF);
        cursor.out += space + text_size;
    }
    return cursor;
}

static uint8_t *decode_exact(const Decoder *decoder, Cursor cursor, DecodeOptions options) {
    for (;;) {
        cursor = write_plain(decoder->plains, decoder->size, cursor);
        if (cursor.ids == cursor.ids_end) return cursor.out;
        const Writing *writing = next_writing(decoder, &cursor);
        if (!writing) return NULL;
        cursor = write_any(decoder, cursor, writing, options);
    }
}

/* mse-glm: takes back the space before the word at `word` if it is all closing marks. */
static void close_word(const Lexer *lexer, Cursor *cursor, uint8_t *word) {
    if (!word || *word != ' ') return;
    for (const uint8_t *at = word + 1; at < cursor->out; at++) {
        uint8_t class = *at < 0x80 ? lexer->classes[*at] : 0;
        if (*at == '(' || (class != CLASS_CLOSER && class != CLASS_APOSTROPHE)) return;
    }
    cursor->out--;
    memmove(word, word + 1, (size_t)(cursor->out - word));
}

static uint8_t *decode_mse_glm(const Decoder *decoder, Cursor cursor, DecodeOptions options) {
    const uint8_t *start = cursor.out;
    uint8_t *word = NULL; /* where the last word begins, at its space if it has one */
    for (bool spelling = false; cursor.ids < cursor.ids_end; cursor.ids++) {
        const Writing *writing = next_writing(decoder, &cursor);
        if (!writing) return NULL;
        if (writing->kind == KIND_SPECIAL && !shows(options, *cursor.ids)) continue;
        if (writing->size && !(spelling && writing->kind == KIND_CHAR)) {
            close_word(decoder->lexer, &cursor, word);
            word = cursor.out;
            if (word > start) *cursor.out++ = ' ';
        }
        put(&cursor, decoder->texts.data + writing->offset, writing->size);
        spelling = writing->kind == KIND_CHAR;
    }
    close_word(decoder->lexer, &cursor, word);
    return cursor.out;
}

static uint8_t *(*const DECODERS[SCHEMES])(const Decoder *, Cursor, DecodeOptions) = {
    [SCHEME_EXACT] = decode_exact,
    [SCHEME_LITERAL] = decode_exact,
    [SCHEME_MSE_GLM] = decode_mse_glm,
};

size_t decode_ids(const Decoder *decoder, const uint32_t *ids, size_t count, DecodeOptions options,
                  uint8_t *out, size_t room) {
    Cursor cursor = {ids, ids + count, out, out + room, false};
    uint8_t *end = DECODERS[decoder->lexer->scheme](decoder, cursor, options);
    return end ? (size_t)(end - out) : SIZE_MAX;
}
