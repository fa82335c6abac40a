/* Text to IDs. The twin of tokstage.engine.reference.encoding. */
#pragma once

#include "tree.h"
#include "trie.h"
#include "vocabulary.h"
#include "window.h"

/* Never written once built, so threads share it. */
typedef struct {
    const Lexer *lexer;
    int stages;
    uint32_t *char_ids; /* by code point; zero outside Stage 1 */
    uint32_t char_limit;
    uint32_t byte_ids[256]; /* zero without byte fallback */
    size_t longest_text;    /* of a Stage 2 token, in bytes */
    Table units;            /* two stages: the units that need no spelling out */
    Trie stage2, stage3;    /* three stages */
    Tree strings;           /* literal, which needs none of the above */
} Encoder;

/* What one thread writes to while it encodes. */
typedef struct {
    Table covers;       /* three stages: recent units and their IDs, up to a fixed size */
    Buffer long_covers; /* the IDs that did not fit in their slot */
    Buffer folded;      /* a long unit in lower case */
    Buffer unknown;     /* the code point of each character that became <UNK> */
    Window window;
    Tile tile;
    uint8_t packed[WALKERS * STRETCH]; /* literal: short texts, end to end */
} Workspace;

Outcome encoder_init(Encoder *encoder, const Lexer *lexer, Vocabulary vocabulary, uint64_t seed);
void encoder_free(Encoder *encoder);

/* `workspace` is all zeros. */
bool workspace_init(Workspace *workspace, const Encoder *encoder, uint64_t seed);
void workspace_free(Workspace *workspace);

/* The room that a text needs: a byte gives at most itself and a <WORD_BOUND>, and IDs
 * are written several at a time. */
static inline size_t most_ids(size_t bytes) { return 2 * bytes + LANES + COVER_SPARE; }

typedef struct {
    bool bos, eos;
} Framing;

/* Notes where each chunk's IDs end. It needs room for two more IDs for each chunk. False when
 * memory runs out. */
bool encode_chunks(const Encoder *encoder, Workspace *workspace, const Chunk *chunks, size_t count,
                   Framing framing, uint32_t *out, uint32_t **ends);

/* Writes a unit's Stage 1 IDs; `unknown` may be NULL. Returns their end, or NULL when
 * memory runs out. */
uint32_t *spell_unit(const Encoder *encoder, Unit unit, Buffer *unknown, uint32_t *out);
