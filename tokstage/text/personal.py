"""Text that is shaped like personal data or a secret."""

import re
from itertools import pairwise
from string import ascii_letters, digits

SHORTEST_KEY = 16
PART_OF_AN_ADDRESS = r"\w@"

_DOMAIN = re.compile(r"@(?<=\w@)[\w-]+(?:\.[\w-]+)+")
_LOCAL_PART = ascii_letters + digits + "._%+-"
_PLAIN_KEY = re.compile(rf"[0-9a-fA-F]{{{SHORTEST_KEY}}}|[A-Za-z0-9]{{32}}")
_RUN = re.compile(rf"[A-Za-z0-9+/]{{{SHORTEST_KEY},}}")
_CASES = str.maketrans(ascii_letters + digits, "a" * 26 + "A" * 26 + "0" * 10)


def without_addresses(text: str, gap: str) -> str:
    """
    >>> without_addresses("to a.b@example.org, not @c.d", "_")
    'to _, not @c.d'
    """
    *before, last = _DOMAIN.split(text) if "@" in text else [text]
    return gap.join([*(each.rstrip(_LOCAL_PART) for each in before), last])


def holds_a_key(text: str) -> bool:
    """Whether it has a long run of hex, or of what looks more like base64 than like words.

    >>> list(map(holds_a_key, ["deadbeefdeadbeef", "xKqPzLmWvRtYbNcD", "getElementsByTagName"]))
    [True, True, False]
    """
    return any(_PLAIN_KEY.search(run) or _is_random(run) for run in _RUN.findall(text))


def _is_random(run: str) -> bool:
    """Its case keeps changing; or often enough, with fewer vowels than words have."""
    changes = sum(a != b for a, b in pairwise(run.translate(_CASES))) / len(run)
    vowels = sum(map(run.lower().count, "aeiou")) / len(run)
    return changes > 0.55 or (changes > 0.25 and vowels < 0.27)
