"""Finds keys, card numbers and email addresses, with the tables of `tokstage.text.secrets`."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from tokstage.engine.interface import Text
from tokstage.engine.reference.encoding import read_chunk
from tokstage.text.secrets import (
    KIND_ODDS,
    KIND_OF,
    LETTER_ODDS,
    PREFIXES,
    SHORTEST_KEY,
    SIGN,
    UPPER,
)

_RANDOM = 14  # half bits; most names stay below 0, and 20 random letters come to about 95
_LONGEST_LOCAL_PART = 64

_RUN = re.compile(rb"[\w+/-]{%d,}" % SHORTEST_KEY)
_JOINED_RUNS = re.compile(rb"[\w+/.~%%-]{%d,}" % SHORTEST_KEY)
_PREFIXED = re.compile(
    rb"(?<![^\W_])(?:%b)" % b"|".join(b"%b[^\\W_]{%d}" % each for each in PREFIXES.items())
)
_HEX = re.compile(rb"[0-9a-fA-F]{%d,}" % SHORTEST_KEY)
_GAP = re.compile(rb"  ?|[.-]|\xc2\xa0|\xe2\x80\xaf")  # the last two are spaces that do not break
_NUMBER = re.compile(
    rb"(?<!\d)(?=([1-9]\d{12,18}(?!\d)|[1-9]\d{3}(?:(?:%b)\d{1,6}(?!\d)){2,4}))" % _GAP.pattern
)
_LETTER = rb"[\xc3-\xd6][\x80-\xbf]"  # of the Latin, Greek, Cyrillic and Armenian alphabets
_LOCAL_PART = re.compile(rb"(?:[\w.%%+-]|%b)+(?<![.%%+-])\Z" % _LETTER)
_DOMAIN = re.compile(rb"(?:@|%%40)(?=((?:[\w.%%+-]|%b){1,255}))" % _LETTER)
_TOP_LEVEL = re.compile(rb".\.(?:[A-Za-z]{2}|%b)" % _LETTER)


def find_secrets(texts: Sequence[Text]) -> list[tuple[int, int, int]]:
    chunks = enumerate(map(read_chunk, texts))
    return [(index, *span) for index, chunk in chunks for span in _spans(bytes(chunk.data))]


def _spans(data: bytes) -> Iterator[tuple[int, int]]:
    """Where each starts and ends, in no order. They may overlap.

    >>> data = b"getElementsByTagNameNS('xKqPzLmWvRtYbNcD') by a.b@example.org"
    >>> [data[start:end] for start, end in _spans(data)]
    [b'xKqPzLmWvRtYbNcD', b'a.b@example.org']
    """
    for joined in _JOINED_RUNS.finditer(data):
        if any(map(_is_key, _RUN.findall(joined[0]))):
            yield joined.span()
    for number in _NUMBER.finditer(data):
        if size := _size_of_card(number[1]):
            yield number.start(), number.start() + size
    for domain in _DOMAIN.finditer(data):
        at = domain.start()
        local = _LOCAL_PART.search(data, max(at - _LONGEST_LOCAL_PART, 0), at)
        if local and _TOP_LEVEL.search(domain[1]):
            yield local.start(), domain.end(1)


def _is_key(run: bytes) -> bool:
    return bool(_PREFIXED.search(run)) or _has_hex(run) or _randomness(run) >= _RANDOM


def _has_hex(run: bytes) -> bool:
    """Dashes aside, as in a UUID. Digits alone must be more than a card or a time has."""
    found = _HEX.findall(run.replace(b"-", b""))
    return any(len(each) >= 20 or not each.isdigit() for each in found)


def _randomness(run: bytes) -> int:
    """The highest odds that a part of it is random, among those as long as a key."""
    totals = list(accumulate(_odds(run), initial=0))
    lowest_so_far = accumulate(totals, min)
    return max(
        end - start for start, end in zip(lowest_so_far, totals[SHORTEST_KEY:], strict=False)
    )


def _odds(run: bytes) -> Iterator[int]:
    """What each character adds, by its kind after two others, and as a letter after a letter."""
    before, last, last_letter = SIGN, SIGN, 0
    for byte, kind in zip(run.lower(), run.translate(KIND_OF), strict=True):
        letter, is_same_word = byte - ord("a"), kind <= last <= UPPER
        pair = LETTER_ODDS[last_letter * 26 + letter] if is_same_word else 0
        yield KIND_ODDS[before * 16 + last * 4 + kind] + pair
        before, last, last_letter = last, kind, letter


def _size_of_card(number: bytes) -> int:
    """Of its most groups that make a card number, since a date or a code may follow one."""
    ends = (group.end() for group in re.finditer(rb"\d+", number))
    return max((end for end in ends if _is_card(_GAP.sub(b"", number[:end]))), default=0)


def _is_card(number: bytes) -> bool:
    """By its length and by Luhn's check."""
    digits = [byte - ord("0") for byte in reversed(number)]
    total = sum(digits[::2]) + sum(2 * n - 9 if n > 4 else 2 * n for n in digits[1::2])
    return 13 <= len(digits) <= 19 and total % 10 == 0
