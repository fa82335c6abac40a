/* The keys of units, which the kernels make, and the slots of a table that hold them. */
#pragma once

#include "base.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

#define SHORT_UNIT 15
#define SLOT_IDS 3
#define TAG_SHIFT 56
/* Sets the bit that tells lower from upper case; digits and marks have it already. */
#define ASCII_LOWER 0x20

/* A short unit is its own key: its bytes, then its shape in the top byte. A long one has its
 * hash in `low`, and a flag and the place of its text in `high`. */
typedef struct {
    uint64_t low, high;
} Key;

/* A unit's shape is size * 2 + starts_word. Every long unit has this one, whose key is NO_KEY. */
#define LONG_SHAPE (2 * (SHORT_UNIT + 1))
#define NO_KEY ((Key){0, UINT64_MAX})

typedef struct {
    Key text_bits, tag;
} KeyShape;

extern const KeyShape KEY_SHAPES[LONG_SHAPE + 1];

/* Reads 16 bytes at `text`, however short the unit is. `fold` is or-ed into them. */
static inline Key short_key(const uint8_t *text, const KeyShape *shape, uint64_t fold) {
    return (Key){(load64(text) | fold) & shape->text_bits.low,
                 ((load64(text + 8) | fold) & shape->text_bits.high) | shape->tag.high};
}

typedef struct {
    uint32_t ids[SLOT_IDS];
    uint32_t count;
} SlotIds;

typedef struct {
    Key key; /* `high` is zero in an empty slot */
    union {
        uint64_t count;
        SlotIds encoding;
    };
} Slot;

static inline bool slot_is_empty(const Slot *slot) { return slot->key.high == 0; }

static inline bool slot_has_key(const Slot *slot, const Key *key) {
#if defined(__SSE2__)
    __m128i held = _mm_loadu_si128((const void *)&slot->key);
    return _mm_movemask_epi8(_mm_cmpeq_epi8(held, _mm_loadu_si128((const void *)key))) == 0xFFFF;
#else
    return slot->key.low == key->low && slot->key.high == key->high;
#endif
}
