/* IDs to text. The twin of tokstage.engine.reference.decoding. */
#pragma once

#include "memory.h"
#include "scan.h"
#include "vocabulary.h"

/* What a token does to the flag "expects a space". */
typedef struct {
    bool takes_space, keeps_flag, sets_flag;
} Spacing;

/* What a token writes. */
typedef struct {
    uint32_t offset, size; /* of its text */
    uint32_t space_at;     /* where a space goes, if it takes one and the flag is set */
    Spacing spacing;
    uint8_t kind;
} Writing;

/* The same for a short text that can take a space only at its front. It is copied whole. */
typedef struct {
    uint8_t text[28];
    uint8_t size; /* NOT_PLAIN for any other token */
    Spacing spacing;
} Plain;

typedef struct {
    const Lexer *lexer;
    Writing *writings;
    Plain *plains;
    uint32_t size;
    Buffer texts;
} Decoder;

typedef struct {
    const uint8_t *shown; /* by ID, for the first `listed` */
    size_t listed;
    bool shows_all;
    bool replace_invalid; /* write U+FFFD for a byte that is not UTF-8 */
} DecodeOptions;

bool decoder_init(Decoder *decoder, const Lexer *lexer, Vocabulary vocabulary);
void decoder_free(Decoder *decoder);

/* The room that `decode_ids` needs, or SIZE_MAX if an ID is unknown. */
size_t decoded_room(const Decoder *decoder, const uint32_t *ids, size_t count);

/* Returns the size of the text, or SIZE_MAX if it does not fit or an ID is unknown. */
size_t decode_ids(const Decoder *decoder, const uint32_t *ids, size_t count, DecodeOptions options,
                  uint8_t *out, size_t room);
