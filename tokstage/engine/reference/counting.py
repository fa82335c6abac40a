"""Counts units and characters; and for the learners, sequences and what a candidate saves.

Counted units are packed as records, sorted by text and then piece before word. One is the count
(8 bytes), the size of the text (4), starts_word (1) and the text, with numbers little-endian. A
block is some whole records. Records never outlive a command.
"""

import collections
import re
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise

from tokstage.engine.interface import (
    BARRIER,
    Columns,
    IdBuffer,
    Ids,
    Passages,
    Pool,
    Search,
    Shape,
    Slices,
    Text,
)
from tokstage.engine.reference.encoding import read_text
from tokstage.text.splitting import Scheme

_BLOCK_ROWS = 10_000
_BYTES_PER_UNIT = 200
Row = tuple[str, int, int]
"""A unit's text, whether it starts a word, and its count."""

_HEADER = struct.Struct("<QIB")
_Record = tuple[tuple[bytes, int], int]
"""A unit, as it sorts, and its count."""
_FIELDS = _FIRST_SAVINGS, _REPEAT_SAVINGS, _USES, _PLACES = range(4)
_TEXT_AFTER_A_LINE = re.compile(r"\n\s*\S")
_NEXT_WORDS_SPACE = re.compile(r"\S[^\S\n]* \Z")
_START_OF_A_WORD = re.compile(r"(?s:.)\s\S")


class Counter:
    def __init__(self, scheme: Scheme) -> None:
        self._scheme = scheme
        self._units: collections.Counter[tuple[str, bool]] = collections.Counter()
        self._characters: collections.Counter[str] = collections.Counter()

    def add(self, chunks: Sequence[Text], /) -> None:
        scheme = self._scheme
        for text, before, after in map(read_text, chunks):
            units = list(scheme.units(text, before, after))
            self._units.update((scheme.fold(unit), starts_word) for unit, starts_word in units)
            # An implied space is in no unit, but it is a character of the corpus.
            self._characters.update("".join(u for u, _ in units) if scheme.drops_text else text)

    def memory(self) -> int:
        return len(self._units) * _BYTES_PER_UNIT

    def drain(self) -> tuple[list[bytes], dict[str, int]]:
        rows = sorted(((*unit, count) for unit, count in self._units.items()), key=sort_key)
        blocks = [pack_rows(rows[at : at + _BLOCK_ROWS]) for at in range(0, len(rows), _BLOCK_ROWS)]
        characters = dict(self._characters)
        self._units.clear()
        self._characters.clear()
        return blocks, characters


def pack_rows(rows: Iterable[Row]) -> bytes:
    return _pack(((_utf8(text), starts_word), count) for text, starts_word, count in rows)


def sort_key(row: Row) -> tuple[bytes, int]:
    return _utf8(row[0]), row[1]


def unpack_records(block: bytes) -> Columns:
    records = list(_unpack(block))
    return (
        [text.decode("utf-8", "surrogateescape") for (text, _), _ in records],
        [starts_word for (_, starts_word), _ in records],
        [count for _, count in records],
    )


def merge_records(left: bytes, right: bytes) -> tuple[bytes, bytes, bytes]:
    sides = list(_unpack(left)), list(_unpack(right))
    if not all(sides):
        return b"", left, right
    last, _ = min(side[-1] for side in sides)
    merged: collections.Counter[tuple[bytes, int]] = collections.Counter()
    for unit, count in chain(*sides):
        if unit <= last:
            merged[unit] += count
    left, right = (_pack((unit, count) for unit, count in side if unit > last) for side in sides)
    return _pack(sorted(merged.items())), left, right


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _pack(records: Iterable[_Record]) -> bytes:
    return b"".join(
        [_HEADER.pack(count, len(text), starts) + text for (text, starts), count in records]
    )


def _unpack(block: bytes) -> Iterator[_Record]:
    end = 0
    while end < len(block):
        count, size, starts_word = _HEADER.unpack_from(block, end)
        end += _HEADER.size + size
        yield (block[end - size : end], starts_word), count


def find_sequences(search: Search, share: int, shares: int, /) -> bytes:
    """A longer one is sought only where a frequent one occurs."""
    ids = search.ids.tolist()
    weights = [1] * len(ids) if search.weights is None else search.weights.tolist()

    def groups(positions: list[int], length: int) -> list[list[int]]:
        """The positions, by the ID that comes `length` after each."""
        by_next = defaultdict(list)
        for position in positions:
            by_next[ids[position + length]].append(position)
        return [by_next[id] for id in sorted(by_next) if id != BARRIER]

    def longer(positions: list[int], length: int) -> Iterator[int]:
        for group in groups(positions, length) if length < search.longest else ():
            if len(group) >= search.floor:
                places = {position // search.stretch for position in group}
                yield from (group[0], length + 1, sum(weights[at] for at in group), len(places))
                yield from longer(group, length + 1)

    rows, before, total = array("q"), 0, len(ids) - ids.count(BARRIER) + 1
    for group in groups(list(range(len(ids))), 0):
        if before * shares // total == share:
            rows.extend(longer(group, 1))
        before += len(group)
    return rows.tobytes()


def shaped(shape: Shape, slices: Slices, /) -> list[bytes]:
    forbidden = set(shape.forbidden)

    def has_shape(data: bytes) -> bool:
        try:
            text = data.decode()
        except UnicodeDecodeError:
            return False
        crosses_a_border = _TEXT_AFTER_A_LINE.search(text) or _NEXT_WORDS_SPACE.search(text)
        return (
            0 < len(data) <= shape.most_bytes
            and forbidden.isdisjoint(text)
            and len(text.split()) <= shape.most_words
            and not (shape.keeps_borders and crosses_a_border)
            and not (shape.is_one_word and _START_OF_A_WORD.search(text))
        )

    spans = zip(slices.starts.tolist(), slices.stops.tolist(), strict=False)
    return list(filter(has_shape, (slices.data[start:stop] for start, stop in spans)))


def tally(ids: IdBuffer, size: int, /) -> Ids:
    counts = collections.Counter(ids.tolist())
    return memoryview(array("I", map(counts.__getitem__, range(size))))


def weigh_pool(pool: Pool, passages: Passages, /) -> bytes:
    """What each candidate saves, if it alone joins or leaves the chosen ones.

    The cost of a position is the number of IDs that the rest of its passage takes from there. Where
    the encoding has a token start, two matches then compare by the costs at their ends.
    """
    lengths, shorter, chosen = (column.tolist() for column in pool)
    longest, ends, weights = (column.tolist() for column in passages)
    totals = array("q", [0] * (len(lengths) * len(_FIELDS)))

    def match(candidate: int) -> int:
        """Its longest prefix that is chosen."""
        while not chosen[candidate]:
            candidate = shorter[candidate]
        return candidate

    for (start, end), weight in zip(pairwise([0, *ends]), weights, strict=True):
        costs: dict[int, int] = {}
        for at in reversed(range(start, end)):
            costs[at] = 1 + costs.get(at + lengths[match(longest[at])], 0)

        savings: list[tuple[int, int]] = []
        while start < end:
            candidate = longest[start]
            while not chosen[candidate]:  # with an ID, it would be the match here
                cost_with = 1 + costs.get(start + lengths[candidate], 0)
                savings.append((candidate, costs[start] - cost_with))
                candidate = shorter[candidate]
            cost_without = 1 + costs.get(start + lengths[match(shorter[candidate])], 0)
            savings.append((candidate, cost_without - costs[start]))
            start += lengths[candidate]

        seen = set()
        for candidate, saved in savings:
            row = candidate * len(_FIELDS)
            totals[row + _USES] += weight
            if candidate in seen:
                totals[row + _REPEAT_SAVINGS] += saved * weight
            else:
                totals[row + _FIRST_SAVINGS] += saved * weight
                totals[row + _PLACES] += weight
                seen.add(candidate)
    return totals.tobytes()
