/* The tokens of one version, as the encoder and the decoder are built from them. */
#pragma once

#include "base.h"

#define LONGEST_COMPOSITION 8

/* In the order of tokstage.vocabulary.KINDS. */
typedef enum { KIND_SPECIAL, KIND_BYTE, KIND_CHAR, KIND_WORD, KIND_PIECE, KIND_COMPOSITION } Kind;

/* Under the scheme `literal`, a composition is given as the piece that it spells. */
typedef struct {
    Kind kind;
    uint32_t size; /* bytes of text, or parts of a composition */
    union {
        const uint8_t *text;   /* not empty; valid UTF-8 unless the token is a byte */
        const uint32_t *parts; /* 2 to LONGEST_COMPOSITION lower IDs, none a composition */
    };
} Token;

typedef struct {
    const Token *tokens;
    uint32_t size;
    int stages;
} Vocabulary;
