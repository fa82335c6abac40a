"""Keeps secrets, and what `--ignore` matches, out of the counts and the sample."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from tokstage.engine import current_engine
from tokstage.text.chunks import Bytes, Chunk, with_marks
from tokstage.text.secrets import SHORTEST_KEY

HOLE = with_marks("")
"""Stands where text was, so that its two sides are counted apart."""

_WRAPPED_LINE = 64
_SHORT_LAST_LINE = re.compile(rb"(?:\r?\n|\\n)[\w+/]{1,%d}(?![\w+/ (.])" % SHORTEST_KEY)
_LONGEST_LINE = 16 << 20
_HOLE_AS_TEXT = HOLE.decode(errors="surrogateescape")


class Cut(NamedTuple):
    """A text that held secrets."""

    parts: list[Chunk]
    """What lies around them. Each is split as it would be beside a word."""
    secrets: list[Bytes]


def cuts_in(texts: Sequence[Chunk | bytes]) -> dict[int, Cut]:
    """By index, for the texts that hold a secret."""
    found = groupby(sorted(current_engine().secrets(texts)), itemgetter(0))
    return {index: _cut(texts[index], spans) for index, spans in found}


def _cut(text: Chunk | bytes, spans: Iterable[tuple[int, int, int]]) -> Cut:
    data, before, after = text if isinstance(text, Chunk) else Chunk(text)
    cut, done = Cut([], []), 0
    for _, start, end in spans:
        if end - start >= _WRAPPED_LINE and (last := _SHORT_LAST_LINE.match(data, end)):
            end = last.end()
        if start > done:
            cut.parts.append(Chunk(data[done:start], before, "W"))
        if end > done:
            cut.secrets.append(data[max(start, done) : end])
            before, done = "W", end
    cut.parts.append(Chunk(data[done:], before, after))
    return cut


def holding_secrets(texts: Sequence[str]) -> set[str]:
    found = current_engine().secrets([text.encode(errors="replace") for text in texts])
    return {texts[index] for index, _, _ in found}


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
