"""Counted units packed as bytes, sorted by text and then piece before word.

A record is the count (8 bytes), the size of the text (4), starts_word (1) and the text, with
numbers little-endian. A block is some whole records. Records never outlive a command.
"""

import struct
from collections.abc import Iterable, Iterator

from tokstage.engine.interface import Columns

Row = tuple[str, int, int]
"""A unit's text, whether it starts a word, and its count."""

_HEADER = struct.Struct("<QIB")
_Record = tuple[tuple[bytes, int], int]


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
    last = min(side[-1][0] for side in sides)
    merged: dict[tuple[bytes, int], int] = {}
    for unit, count in sides[0] + sides[1]:
        if unit <= last:
            merged[unit] = merged.get(unit, 0) + count
    left, right = (_pack(record for record in side if record[0] > last) for side in sides)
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
