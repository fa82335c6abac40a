/* Splits a chunk of UTF-8 into runs, a window at a time. The twin of tokstage.text. */
#pragma once

#include "kernel.h"

#define WINDOW 4096
/* Positions are doubled in 32 bits. */
#define LARGEST_CHUNK ((size_t)1 << 30)

/* The letters of tokstage.text.splitting. */
enum {
    CLASS_WORD = 'W',
    CLASS_UNSPACED = 'U',
    CLASS_MARK = 'M',
    CLASS_CLOSER = 'C',
    CLASS_APOSTROPHE = '\'',
};

/* For counting, `literal` splits as `exact` does. */
typedef enum { SCHEME_EXACT, SCHEME_LITERAL, SCHEME_MSE_GLM, SCHEMES } Scheme;

typedef struct {
    Scheme scheme;
    const uint8_t *classes; /* one letter for each code point */
    bool folds_case;
    size_t longest_unit; /* in characters */
    const Kernel *kernel;
    AsciiClasses ascii;
} Lexer;

/* Part of a document, with the classes of its neighbours; zero where it has none. */
typedef struct {
    const uint8_t *data;
    size_t size;
    uint8_t before, after;
} Chunk;

typedef struct {
    const uint8_t *text;
    uint32_t size;
    bool starts_word;
} Unit;

/* What one block tells the next: each mask's last bit, and a character cut by the border. */
typedef struct {
    uint64_t word, unspaced, closer, separator, inside;
    unsigned cut_bytes, cut_role;
} Carry;

typedef struct {
    const Lexer *lexer;
    Chunk chunk;
    size_t position;
    Carry carry;
    size_t count; /* of the runs that end in the current window */
    bool open;    /* whether starts[count] begins a run that has not ended yet */
    uint32_t starts[WINDOW + 1 + LANES], ends[WINDOW + LANES];
} Scanner;

/* `classes` has a letter for each of the 128 characters. */
void ascii_prepare(AsciiClasses *ascii, const uint8_t *classes);

void scan_begin(Scanner *scanner, const Lexer *lexer, Chunk chunk);
/* Moves to the next window; false once the chunk is done. */
bool scan_next(Scanner *scanner);

/* Starts a chunk's first window on its way into the cache. Scanning does so for the others. */
static inline void scan_prefetch(Chunk chunk) {
    for (size_t at = 0; at < smaller(WINDOW, chunk.size); at += BLOCK) PREFETCH(chunk.data + at);
}

static inline Unit scanned_run(const Scanner *scanner, size_t index) {
    uint32_t start = scanner->starts[index];
    return (Unit){scanner->chunk.data + start / 2, scanner->ends[index] - start / 2, start & 1};
}

/* Removes the first unit from a run and returns it. */
static inline Unit take_unit(const Lexer *lexer, Unit *run) {
    Unit unit = *run;
    if (run->size > lexer->longest_unit) {
        unit.size = 0;
        for (size_t n = lexer->longest_unit; n && unit.size < run->size; n--)
            unit.size += read_character(run->text + unit.size, run->size - unit.size).size;
    }
    *run = (Unit){run->text + unit.size, run->size - unit.size, false};
    return unit;
}

/* The size of the longest prefix that is whole, valid UTF-8. */
size_t valid_utf8_prefix(const uint8_t *text, size_t size);
