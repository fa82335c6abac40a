"""Keeps secrets out of the counts and the sample, which are all that a learner sees."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from tokstage.counts.counts import Tally, columns_of
from tokstage.counts.spilling import SpilledTally
from tokstage.engine import current_engine
from tokstage.engine.reference.records import pack_rows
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


def without_secrets(tally: Tally) -> Tally:
    """For counts that were taken with the secrets in them."""

    def blocks() -> Iterator[bytes]:
        for columns in columns_of(tally):
            secret = holding_secrets(columns[0])
            yield pack_rows(row for row in zip(*columns, strict=True) if row[0] not in secret)

    return SpilledTally(filter(None, blocks()))
