"""Keeps secrets out of the counts and the sample, which are all that a learner sees."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from tokstage.engine import current_engine
from tokstage.text.chunks import Bytes, Chunk
from tokstage.text.secrets import SHORTEST_KEY

_WRAPPED_LINE = 64
_SHORT_LAST_LINE = re.compile(rb"(?:\r?\n|\\n)[\w+/]{1,%d}(?![\w+/ (.])" % SHORTEST_KEY)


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
