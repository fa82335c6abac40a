/* Whether a string has the shape of a token. The twin of tokstage.engine.reference.counting. */
#pragma once

#include "base.h"

typedef struct {
    const uint8_t *forbidden; /* a bit for each code point */
    uint32_t most_bytes, most_words;
    bool keeps_borders, is_one_word;
} Shape;

bool has_shape(Shape shape, const uint8_t *text, size_t size);
