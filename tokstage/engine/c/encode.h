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
} Workspace;

Outcome encoder_init(Encoder *encoder, const Lexer *lexer, Vocabulary vocabulary, uint64_t seed);
void encoder_free(Encoder *encoder);

/* `workspace` is all zeros. */
bool workspace_init(Workspace *workspace, const Encoder *encoder, uint64_t seed);
void workspace_free(Workspace *workspace);

/* The room that `encode_chunk` needs: a byte gives at most itself and a <WORD_BOUND>, and IDs
 * are written several at a time. */
static inline size_t most_ids(size_t bytes) { return 2 * bytes + LANES + COVER_SPARE; }

/* Returns the end of the IDs that it wrote, or NULL when memory runs out. */
uint32_t *encode_chunk(const Encoder *encoder, Workspace *workspace, Chunk chunk, uint32_t *out);

/* Writes a unit's Stage 1 IDs; `unknown` may be NULL. Returns as `encode_chunk` does. */
uint32_t *spell_unit(const Encoder *encoder, Unit unit, Buffer *unknown, uint32_t *out);
