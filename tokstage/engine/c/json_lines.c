#include "json_lines.h"

#define DEEPEST 32
#define LONGEST_NUMBER 64
#define EACH(byte) (0x0101010101010101u * (byte))

static inline bool take(JsonReader *reader, uint8_t byte) {
    return *reader->at == byte && reader->at++;
}

static inline bool take_sign(JsonReader *reader, uint8_t sign) {
    while (*reader->at == ' ' || *reader->at == '\t') reader->at++;
    return take(reader, sign);
}

static bool take_word(JsonReader *reader, const char *word) {
    while (*word && take(reader, (uint8_t)*word)) word++;
    return !*word;
}

static bool take_digits(JsonReader *reader) {
    const uint8_t *start = reader->at;
    while (*reader->at >= '0' && *reader->at <= '9') reader->at++;
    return reader->at > start && reader->at - start < LONGEST_NUMBER;
}

static bool take_number(JsonReader *reader) {
    take(reader, '-');
    if (!take(reader, '0') && !take_digits(reader)) return false;
    if (take(reader, '.') && !take_digits(reader)) return false;
    if (!take(reader, 'e') && !take(reader, 'E')) return true;
    if (!take(reader, '+')) take(reader, '-');
    return take_digits(reader);
}

/* Four hexadecimal digits, or else a number past all code points. */
static uint32_t take_hex(JsonReader *reader) {
    uint32_t number = 0;
    for (int i = 0; i < 4; i++, reader->at++) {
        uint32_t digit = *reader->at - (uint32_t)'0', letter = (*reader->at | 0x20u) - 'a';
        if (digit > 9 && letter > 5) return CODE_POINTS;
        number = number << 4 | (digit <= 9 ? digit : letter + 10);
    }
    return number;
}

/* What follows `\u`. Half of a surrogate pair is refused. */
static bool copy_code_point(JsonReader *reader) {
    uint32_t point = take_hex(reader);
    if (point >> 10 == 0x36 && take_word(reader, "\\u")) {
        uint32_t low = take_hex(reader);
        if (low >> 10 == 0x37) point = 0x10000 + ((point & 0x3FF) << 10 | (low & 0x3FF));
    }
    if (point >= CODE_POINTS || point >> 11 == 0x1B) return false;
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *reader->out++ = (uint8_t)(more ? 0xFF80u >> more | point >> 6 * more : point);
    while (more--) *reader->out++ = 0x80 | (point >> 6 * more & 0x3F);
    return true;
}

static inline bool ends_plain_text(uint8_t byte) {
    return byte < ' ' || byte == '"' || byte == '\\';
}

/* The lowest bit that is set, if any, is in the first byte that ends plain text. */
static inline uint64_t stops_in(uint64_t bytes) {
    uint64_t quotes = bytes ^ EACH('"'), slashes = bytes ^ EACH('\\');
    return ((bytes - EACH(' ')) | (quotes - EACH(1)) | (slashes - EACH(1))) & ~bytes & EACH(0x80);
}

static inline void copy_plain_text(JsonReader *reader) {
    const uint8_t *at = reader->at, *end = reader->end;
    uint8_t *out = reader->out;
    for (; end - at >= JSON_STEP; at += JSON_STEP, out += JSON_STEP) {
        uint64_t first = stops_in(load64(at)), second = stops_in(load64(at + 8));
        memcpy(out, at, JSON_STEP);
        if (LIKELY(!(first | second))) continue;
        size_t plain = lowest_bit(first ? first : second) / 8 + (first ? 0 : 8);
        reader->at = at + plain, reader->out = out + plain;
        return;
    }
    while (!ends_plain_text(*at)) *out++ = *at++;
    reader->at = at, reader->out = out;
}

/* What follows an opening quote. */
static bool copy_string(JsonReader *reader) {
    static const uint8_t ESCAPED[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                         ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};
    for (copy_plain_text(reader); take(reader, '\\'); copy_plain_text(reader)) {
        if (ESCAPED[*reader->at]) *reader->out++ = ESCAPED[*reader->at++];
        else if (!take(reader, 'u') || !copy_code_point(reader)) return false;
    }
    return take(reader, '"');
}

static inline bool copy_key(JsonReader *reader) {
    return take_sign(reader, '"') && copy_string(reader) && take_sign(reader, ':');
}

/* It may write anything. */
static bool skip_value(JsonReader *reader, unsigned depth) {
    if (take_sign(reader, '"')) return copy_string(reader);
    bool is_object = take(reader, '{');
    if (!is_object && !take(reader, '[')) {
        uint8_t first = *reader->at;
        const char *word = first == 't' ? "true" : first == 'f' ? "false" : "null";
        return first == *word ? take_word(reader, word) : take_number(reader);
    }
    uint8_t closing = is_object ? '}' : ']';
    if (take_sign(reader, closing)) return true;
    do
        if (depth == DEEPEST || (is_object && !copy_key(reader)) || !skip_value(reader, depth + 1))
            return false;
    while (take_sign(reader, ','));
    return take(reader, closing);
}

bool read_json_line(JsonReader *reader, const uint8_t *key, size_t key_size) {
    bool is_found = false;
    if (!take_sign(reader, '{')) return false;
    do {
        uint8_t *start = reader->out;
        if (!copy_key(reader)) return false;
        bool is_wanted = (size_t)(reader->out - start) == key_size && !memcmp(start, key, key_size);
        reader->out = start;
        if (is_wanted) {
            if (is_found || !take_sign(reader, '"') || !copy_string(reader)) return false;
            is_found = true;
        } else {
            if (!skip_value(reader, 1)) return false;
            reader->out = start;
        }
    } while (take_sign(reader, ','));
    if (!is_found || !take(reader, '}')) return false;
    take_sign(reader, '\r');
    return take(reader, '\n') || reader->at == reader->end;
}
