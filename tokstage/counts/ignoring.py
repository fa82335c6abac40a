"""Takes the text that `--ignore` matches out of a document, before anything counts it."""

import re
from collections.abc import Iterable, Iterator, Sequence

from tokstage.text.partition import with_marks

HOLE = with_marks("")
"""Stands where text was, so that its two sides are counted apart."""

_LONGEST_LINE = 16 << 20
_HOLE_AS_TEXT = HOLE.decode(errors="surrogateescape")


def with_holes(blocks: Iterable[bytes], patterns: Sequence[re.Pattern[str]]) -> Iterator[bytes]:
    """Each line is searched alone, and a longer one than the limit in parts between its words."""
    held = b""
    for block in blocks:
        held += block
        cut = held.rfind(b"\n") + 1
        if not cut and len(held) > _LONGEST_LINE:
            cut = held.rfind(b" ") + 1 or len(held)
        yield _searched(held[:cut], patterns)
        held = held[cut:]
    yield _searched(held, patterns)


def _searched(data: bytes, patterns: Sequence[re.Pattern[str]]) -> bytes:
    lines = data.decode(errors="surrogateescape").split("\n")
    for pattern in patterns:
        lines = [pattern.sub(_HOLE_AS_TEXT, line) for line in lines]
    return "\n".join(lines).encode(errors="surrogateescape")
