#include "secrets.h"

#define SHORTEST_KEY 16
#define RANDOM 14
#define LONGEST_LOCAL_PART 64
#define LONGEST_DOMAIN 255
/* Blocks overlap, so that each shows the first characters of every key that starts in it. */
#define STRIDE (BLOCK - SHORTEST_KEY)

/* A byte's traits: its kind in the lowest two bits, and the sets that it is in. */
enum { LOWER, UPPER, DIGIT, SIGN, KIND = 3, HEX = 4, KEY = 8, JOINED = 16, ADDRESS = 32 };

typedef struct {
    const Shapes *shapes;
    const uint8_t *data;
    size_t size;
} Text;

static void add_trait(Shapes *shapes, const char *members, uint8_t trait) {
    for (; *members; members++) shapes->traits[(uint8_t)*members] |= trait;
}

void shapes_prepare(Shapes *shapes) {
    for (unsigned c = 0; c < 256; c++) {
        uint8_t kind = c - 'a' < 26 ? LOWER : c - 'A' < 26 ? UPPER : c - '0' < 10 ? DIGIT : SIGN;
        shapes->traits[c] = kind == SIGN ? SIGN : (uint8_t)(kind | KEY | JOINED | ADDRESS);
    }
    add_trait(shapes, "0123456789abcdefABCDEF", HEX);
    add_trait(shapes, "_+/-", KEY);
    add_trait(shapes, "_+/.~%-", JOINED);
    add_trait(shapes, "_.%+-", ADDRESS);
    uint8_t classes[128] = {0};
    for (unsigned c = 0; c < 128; c++) {
        if (shapes->traits[c] & KEY) classes[c] = CLASS_WORD;
        if ((shapes->traits[c] & KIND) == DIGIT) classes[c] = CLASS_CLOSER;
    }
    ascii_prepare(&shapes->ascii, classes);
    for (size_t i = 0; i < shapes->prefix_count; i++) {
        shapes->first[shapes->prefixes[i].text[0]] |= (uint64_t)1 << i;
        shapes->second[shapes->prefixes[i].text[1]] |= (uint64_t)1 << i;
    }
}

/* These two take any position, even the one before the first. */
static inline uint8_t byte_at(Text text, size_t at) { return at < text.size ? text.data[at] : 0; }
static inline unsigned traits_at(Text text, size_t at) {
    return text.shapes->traits[byte_at(text, at)];
}
static inline unsigned kind_at(Text text, size_t at) { return traits_at(text, at) & KIND; }

static bool has_prefix_at(Text text, size_t at) {
    const Shapes *shapes = text.shapes;
    uint64_t possible = shapes->first[text.data[at]] & shapes->second[byte_at(text, at + 1)];
    for (; possible; possible &= possible - 1) {
        Prefix prefix = shapes->prefixes[lowest_bit(possible)];
        if (text.size - at < prefix.size || memcmp(text.data + at, prefix.text, prefix.size))
            continue;
        size_t count = 0;
        while (count < prefix.followers && kind_at(text, at + prefix.size + count) != SIGN) count++;
        if (count == prefix.followers) return true;
    }
    return false;
}

/* Whether the run that starts here is a key. */
static bool is_key(Text text, size_t start) {
    const Shapes *shapes = text.shapes;
    unsigned kinds = SIGN * 4 + SIGN, last_letter = 0, hex = 0, digits = 0, traits;
    int64_t total = 0, lowest = 0, recent_totals[SHORTEST_KEY] = {0};
    for (size_t at = start; (traits = traits_at(text, at)) & KEY; at++) {
        unsigned kind = traits & KIND, last = kinds & KIND, letter = (text.data[at] | 32u) - 'a';
        if (last == SIGN && has_prefix_at(text, at)) return true;
        if (text.data[at] != '-') {
            hex = traits & HEX ? hex + 1 : 0;
            digits = kind == DIGIT ? digits + 1 : 0;
        }
        if (hex >= (digits == hex ? 20 : SHORTEST_KEY)) return true;

        kinds = (kinds * 4 + kind) % KIND_TRIPLES;
        total += shapes->kind_odds[kinds];
        if (kind <= last && last <= UPPER) total += shapes->letter_odds[last_letter * 26 + letter];
        last_letter = letter;
        int64_t *a_key_ago = &recent_totals[at % SHORTEST_KEY];
        lowest = *a_key_ago < lowest ? *a_key_ago : lowest;
        *a_key_ago = total;
        if (at + 1 - start >= SHORTEST_KEY && total - lowest >= RANDOM) return true;
    }
    return false;
}

static bool passes_luhn(Text text, size_t start, size_t end) {
    unsigned sum = 0, place = 0;
    while (end-- > start) {
        unsigned digit = text.data[end] - (unsigned)'0';
        if (digit < 10) sum += place++ % 2 ? 2 * digit - (digit > 4 ? 9 : 0) : digit;
    }
    return sum % 10 == 0;
}

static size_t digits_from(Text text, size_t at) {
    size_t count = 0;
    while (kind_at(text, at + count) == DIGIT) count++;
    return count;
}

static bool has_at(Text text, size_t at, const char *part) {
    for (; *part; part++)
        if (byte_at(text, at++) != (uint8_t)*part) return false;
    return true;
}

/* The size of what parts two groups of digits here, or zero. */
static size_t gap_at(Text text, size_t at) {
    static const char *const GAPS[] = {"  ", " ", ".", "-", "\xc2\xa0", "\xe2\x80\xaf"};
    for (size_t i = 0; i < sizeof GAPS / sizeof *GAPS; i++)
        if (has_at(text, at, GAPS[i])) return strlen(GAPS[i]);
    return 0;
}

/* The end of the card number that starts here, or zero. */
static size_t end_of_card(Text text, size_t start) {
    size_t digits = digits_from(text, start), at = start + digits, end = 0;
    for (unsigned groups_left = digits == 4 ? 4 : 0; text.data[start] != '0'; groups_left--) {
        if (digits >= 13 && digits <= 19 && passes_luhn(text, start, at)) end = at;
        size_t gap = groups_left ? gap_at(text, at) : 0, group = digits_from(text, at + gap);
        if (!gap || group < 1 || group > 6) break;
        digits += group, at += gap + group;
    }
    return end;
}

static bool is_wide_letter(Text text, size_t at) {
    return byte_at(text, at) - 0xC3u <= 0xD6 - 0xC3 && is_continuation(byte_at(text, at + 1));
}

static size_t start_of_local_part(Text text, size_t end) {
    for (size_t start = end;;) {
        size_t step = is_wide_letter(text, start - 2) ? 2 : 1;
        if (step == 1 && !(traits_at(text, start - 1) & ADDRESS)) return start;
        if (end - start + step > LONGEST_LOCAL_PART) return start;
        start -= step;
    }
}

/* Whether there is an address around the sign from `at` to `domain`. Also gives its bounds. */
static bool is_address(Text text, size_t at, size_t domain, Secret *secret) {
    size_t start = start_of_local_part(text, at), end = domain;
    if (start == at || strchr(".%+-", text.data[at - 1])) return false;
    for (unsigned count = 0; count < LONGEST_DOMAIN; count++) {
        if (is_wide_letter(text, end)) end += 2;
        else if (traits_at(text, end) & ADDRESS) end++;
        else break;
    }
    secret->start = start, secret->end = end;
    for (size_t dot = domain + 1; dot + 2 < end; dot++) {
        bool are_letters = kind_at(text, dot + 1) <= UPPER && kind_at(text, dot + 2) <= UPPER;
        if (text.data[dot] == '.' && (are_letters || is_wide_letter(text, dot + 1))) return true;
    }
    return false;
}

static bool find_addresses(Text text, const char *sign, size_t number, Buffer *found) {
    Secret secret = {.text = number};
    for (size_t at = 0; at < text.size; at++) {
        const uint8_t *next = memchr(text.data + at, sign[0], text.size - at);
        if (!next) break;
        at = (size_t)(next - text.data);
        if (has_at(text, at, sign) && is_address(text, at, at + strlen(sign), &secret) &&
            !buffer_append(found, &secret, sizeof secret))
            return false;
    }
    return true;
}

/* The first bits of the runs of at least `length` bits, which is a power of two. */
static inline uint64_t run_starts(uint64_t mask, bool goes_on, unsigned length) {
    uint64_t starts = mask & ~(mask << 1 | goes_on) & (((uint64_t)1 << STRIDE) - 1);
    for (unsigned shift = 1; shift < length; shift *= 2) mask &= mask >> shift;
    return starts & mask;
}

static Classes classes_at(Text text, size_t at) {
    const uint8_t *block = text.data + at;
    uint8_t padded[BLOCK];
    if (text.size - at < BLOCK) block = memcpy(memset(padded, 0, BLOCK), block, text.size - at);
    Classes classes;
    text.shapes->kernel->classify(&text.shapes->ascii, block, 1, &classes);
    return classes;
}

bool find_secrets(const Shapes *shapes, Chunk chunk, size_t number, Buffer *found) {
    Text text = {shapes, chunk.data, chunk.size};
    Secret key = {.text = number}, card = key;
    for (size_t at = 0; at < text.size; at += STRIDE) {
        Classes classes = classes_at(text, at);
        uint64_t of_keys = classes.word | classes.closer;
        uint64_t starts = run_starts(of_keys, traits_at(text, at - 1) & KEY, SHORTEST_KEY);
        for (; starts; starts &= starts - 1) {
            size_t start = at + lowest_bit(starts), end = start;
            if (start < key.end || !is_key(text, start)) continue;
            while (traits_at(text, start - 1) & JOINED) start--;
            while (traits_at(text, end) & JOINED) end++;
            key.start = start, key.end = end;
            if (!buffer_append(found, &key, sizeof key)) return false;
        }
        starts = run_starts(classes.closer, kind_at(text, at - 1) == DIGIT, 4);
        for (; starts; starts &= starts - 1) {
            card.start = at + lowest_bit(starts);
            card.end = end_of_card(text, card.start);
            if (card.end && !buffer_append(found, &card, sizeof card)) return false;
        }
    }
    return find_addresses(text, "@", number, found) && find_addresses(text, "%40", number, found);
}
