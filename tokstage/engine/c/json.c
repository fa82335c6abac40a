#include "json.h"

#define DEEPEST 32
#define MOST_DIGITS 18
#define ONES 0x0101010101010101u

typedef struct {
    Bytes rest, key;
    uint8_t *out; /* strings that are not wanted are written here too, and then overwritten */
    bool is_found;
} Parser;

static bool take_exactly(Parser *parser, uint8_t byte) {
    bool is_there = parser->rest.at < parser->rest.end && *parser->rest.at == byte;
    parser->rest.at += is_there;
    return is_there;
}

static void skip_spaces(Parser *parser) {
    while (take_exactly(parser, ' ') || take_exactly(parser, '\t')) continue;
}

static bool take(Parser *parser, uint8_t byte) {
    skip_spaces(parser);
    return take_exactly(parser, byte);
}

static bool take_word(Parser *parser, const char *word) {
    size_t size = strlen(word), left = (size_t)(parser->rest.end - parser->rest.at);
    if (left < size || memcmp(parser->rest.at, word, size)) return false;
    parser->rest.at += size;
    return true;
}

static bool take_digits(Parser *parser) {
    const uint8_t *start = parser->rest.at, *at = start;
    while (at < parser->rest.end && *at >= '0' && *at <= '9') at++;
    parser->rest.at = at;
    return at > start && at - start <= MOST_DIGITS;
}

static bool take_number(Parser *parser) {
    take_exactly(parser, '-');
    if (!take_exactly(parser, '0') && !take_digits(parser)) return false;
    if (take_exactly(parser, '.') && !take_digits(parser)) return false;
    if (!take_exactly(parser, 'e') && !take_exactly(parser, 'E')) return true;
    if (!take_exactly(parser, '-')) take_exactly(parser, '+');
    return take_digits(parser);
}

static bool take_hex(Parser *parser, uint32_t *value) {
    if (parser->rest.end - parser->rest.at < 4) return false;
    *value = 0;
    for (unsigned i = 0; i < 4; i++) {
        uint32_t byte = *parser->rest.at++, digit = byte - '0', letter = (byte | 0x20) - 'a';
        if (digit > 9 && letter > 5) return false;
        *value = *value << 4 | (digit <= 9 ? digit : letter + 10);
    }
    return true;
}

static uint8_t *write_character(uint8_t *out, uint32_t point) {
    static const uint8_t LEADS[] = {0, 0xC0, 0xE0, 0xF0};
    unsigned more = (unsigned)((point >= 0x80) + (point >= 0x800) + (point >= 0x10000));
    *out++ = (uint8_t)(LEADS[more] | point >> 6 * more);
    while (more--) *out++ = (uint8_t)(0x80 | (point >> 6 * more & 0x3F));
    return out;
}

/* What follows a backslash. */
static uint8_t *unescape(Parser *parser, uint8_t *out) {
    static const uint8_t MEANINGS[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                          ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};
    if (parser->rest.at == parser->rest.end) return NULL;
    uint8_t letter = *parser->rest.at++;
    if (letter != 'u') return (*out = MEANINGS[letter]) ? out + 1 : NULL;
    uint32_t point, low;
    if (!take_hex(parser, &point)) return NULL;
    if (point >> 11 != 0x1B) return write_character(out, point);
    if (point >> 10 != 0x36 || !take_word(parser, "\\u") || !take_hex(parser, &low)) return NULL;
    if (low >> 10 != 0x37) return NULL;
    return write_character(out, 0x10000 + ((point & 0x3FF) << 10 | (low & 0x3FF)));
}

/* The lowest bit marks the first quote, backslash or control code among eight bytes. */
static inline uint64_t stops_in(uint64_t bytes) {
    uint64_t quote = (bytes ^ ONES * '"') - ONES, slash = (bytes ^ ONES * '\\') - ONES;
    return (quote | slash | (bytes - ONES * ' ')) & ~bytes & ONES * 0x80;
}

/* From after the opening quote. Returns the end of what it wrote. */
static uint8_t *take_string(Parser *parser) {
    for (uint8_t *out = parser->out; out;) {
        const uint8_t *at = parser->rest.at, *end = parser->rest.end;
        for (; end - at >= 8; at += 8, out += 8) {
            uint64_t stops = stops_in(load64(at));
            memcpy(out, at, 8);
            if (!stops) continue;
            at += lowest_bit(stops) / 8, out += lowest_bit(stops) / 8;
            break;
        }
        if (at == end || *at < ' ') return NULL;
        parser->rest.at = at + 1;
        if (*at == '"') return out;
        if (*at == '\\') out = unescape(parser, out);
        else *out++ = *at;
    }
    return NULL;
}

static bool take_value(Parser *parser, unsigned depth);

static bool take_member(Parser *parser, unsigned depth) {
    uint8_t *end = take(parser, '"') ? take_string(parser) : NULL;
    if (!end || !take(parser, ':')) return false;
    size_t size = (size_t)(parser->key.end - parser->key.at);
    if (depth || (size_t)(end - parser->out) != size || memcmp(parser->out, parser->key.at, size))
        return take_value(parser, depth + 1);
    if (parser->is_found || !take(parser, '"') || !(end = take_string(parser))) return false;
    parser->out = end;
    return parser->is_found = true;
}

static bool take_value(Parser *parser, unsigned depth) {
    if (take(parser, '"')) return take_string(parser) != NULL;
    bool is_object = take_exactly(parser, '{');
    if (!is_object && !take_exactly(parser, '['))
        return take_word(parser, "null") || take_word(parser, "true") ||
               take_word(parser, "false") || take_number(parser);
    uint8_t closing = is_object ? '}' : ']';
    if (take(parser, closing)) return true;
    do {
        if (depth == DEEPEST) return false;
        if (!(is_object ? take_member(parser, depth) : take_value(parser, depth + 1))) return false;
    } while (take(parser, ','));
    return take(parser, closing);
}

uint8_t *json_text(Bytes line, Bytes key, uint8_t *out) {
    Parser parser = {.rest = line, .key = key, .out = out};
    if (!take_value(&parser, 0) || !parser.is_found) return NULL;
    skip_spaces(&parser);
    return parser.rest.at == line.end ? parser.out : NULL;
}
