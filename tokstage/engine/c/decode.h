/* IDs to text. The twin of tokstage.engine.reference.decoding. */
#ifndef TOKSTAGE_DECODE_H
#define TOKSTAGE_DECODE_H

#include "memory.h"
#include "scan.h"
#include "vocabulary.h"

/* Text is copied this many bytes at a time, so every buffer has as many to spare. */
#define COPY_SIZE 32

/* What a token writes, and what it does to the flag "expects a space". */
typedef struct {
    uint32_t offset, size; /* of its text, which has a space before it */
    uint32_t space_at;     /* where a space goes, if `takes_space` and the flag is set */
    uint8_t takes_space;
    uint8_t keeps_flag, sets_flag;
    uint8_t kind : 7, plain : 1; /* plain: short, and a space can only go at its front */
} Writing;

typedef struct {
    const Rules *rules;
    Writing *writings;
    uint32_t size;
    Buffer texts;
} Decoder;

typedef struct {
    bool show_specials;
    bool replace_invalid; /* write U+FFFD for a byte that is not UTF-8 */
} DecodeOptions;

bool decoder_init(Decoder *decoder, const Rules *rules, Vocabulary vocabulary);
void decoder_free(Decoder *decoder);

/* The room that `decode_ids` needs, or SIZE_MAX if an ID is unknown. */
size_t decoded_room(const Decoder *decoder, const uint32_t *ids, size_t count);

/* Returns the size of the text, or SIZE_MAX if it does not fit or an ID is unknown. */
size_t decode_ids(const Decoder *decoder, const uint32_t *ids, size_t count, DecodeOptions options,
                  uint8_t *out, size_t room);

#endif
