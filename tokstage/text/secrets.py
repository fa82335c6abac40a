"""The shapes of secrets: keys, card numbers and email addresses.

Counting cuts them out of a corpus, so no learner sees one, and the audit looks for them in tokens.
engine/c/secrets.c is the twin of `secrets_in`.
"""

import re
from array import array
from collections.abc import Iterator
from itertools import accumulate

from tokstage.text import odds

SHORTEST_KEY = 16
PART_OF_AN_ADDRESS = re.compile(r"\w@")
"""Also where the rest is no email address, as in `anna@localhost`."""

PREFIXES = {
    **dict.fromkeys([b"AKIA", b"ASIA", b"ABIA", b"ACCA"], 16),  # AWS
    **dict.fromkeys([b"AIza", b"GOCSPX-"], 0),  # Google
    **dict.fromkeys([b"ghp_", b"gho_", b"ghu_", b"ghs_", b"ghr_", b"github_pat_"], 16),
    **dict.fromkeys([b"glpat-", b"pypi-AgE", b"dckr_pat_"], 0),  # GitLab, PyPI, Docker
    **dict.fromkeys([b"sk-proj-", b"sk-svcacct-", b"sk-ant-", b"sk-or-"], 0),  # hosted models
    **dict.fromkeys([b"sk-", b"hf_", b"gsk_", b"xai-", b"r8_", b"npm_"], 20),
    **dict.fromkeys([b"sk_live_", b"sk_test_", b"rk_live_", b"rk_test_", b"whsec_"], 8),  # Stripe
    **dict.fromkeys([b"xoxb-", b"xoxp-", b"xoxa-", b"xoxs-", b"xoxr-", b"xapp-"], 0),  # Slack
    **dict.fromkeys([b"shpat_", b"dop_v1_", b"eyJ"], 13),  # Shopify, DigitalOcean, a JWT
}
"""How providers' keys begin, and the letters or digits that must follow for it to be no name."""

LOWER, UPPER, DIGIT, SIGN = range(4)
KIND_OF = bytes(
    LOWER if each.islower() else UPPER if each.isupper() else DIGIT if each.isdigit() else SIGN
    for each in (bytes([byte]) for byte in range(256))
)
LETTER_ODDS, KIND_ODDS = (array("b", map(int, each.split())) for each in (odds.LETTERS, odds.KINDS))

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
_BACK_TO_A_GAP = re.compile(r"(?:[\w+/.~%@-]|(?<=[\d ]) (?=[\d ])|[À-ֿ\xa0\u202f]){0,256}", re.ASCII)


def secrets_in(data: bytes) -> Iterator[tuple[int, int]]:
    """Where each starts and ends, in no order. They may overlap.

    >>> data = b"getElementsByTagNameNS('xKqPzLmWvRtYbNcD') by a.b@example.org"
    >>> [data[start:end] for start, end in secrets_in(data)]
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


def point_outside_secrets(text: str, point: int) -> int:
    """The last point up to this one at which the text can be parted without parting a secret.

    Two characters must follow the point.

    >>> text = "paid by 4111 1111 1111 1111"
    >>> text[point_outside_secrets(text, 17) :]
    '4111 1111 1111 1111'
    """
    found = _BACK_TO_A_GAP.match(text[max(point - 256, 0) : point + 2][::-1], 1)
    return point - max(found.end() - 2, 0) if found else point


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
