#include "shape.h"

/* As Python's `str.isspace` says. */
static inline bool is_white(uint32_t point) {
    if (point < 0x80) return point - '\t' < 5 || point - 0x1C < 5;
    return point == 0x85 || point == 0xA0 || point == 0x1680 || point - 0x2000 < 11 ||
           point - 0x2028 < 2 || point == 0x202F || point == 0x205F || point == 0x3000;
}

bool has_shape(Shape shape, const uint8_t *text, size_t size) {
    if (!size || size > shape.most_bytes) return false;
    uint32_t words = 0;
    bool is_past_line = false, was_white = true;
    for (size_t at = 0, index = 0; at < size; index++) {
        Character character = read_character(text + at, size - at);
        uint32_t point = character.code_point;
        if (is_escaped_byte(point) || shape.forbidden[point / 8] >> point % 8 & 1) return false;
        bool starts_word = was_white & !is_white(point);
        if (starts_word &
            ((shape.keeps_borders & is_past_line) | (shape.is_one_word & (index > 1))))
            return false;
        words += starts_word, at += character.size;
        was_white = is_white(point), is_past_line |= point == '\n';
    }
    bool takes_next_space = text[size - 1] == ' ' && words && !is_past_line;
    return words <= shape.most_words && !(shape.keeps_borders && takes_next_space);
}
