"""Where in a text each of its tokens lies, if tokens follow units and spaces may be implied."""

from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate

from tokstage.text.partition import Partition
from tokstage.text.scheme import Scheme
from tokstage.vocabulary import STAGE_OF, Vocabulary

Offset = tuple[int, int]
Unit = tuple[int, int, bool]
"""Its start, its end, and whether it is a special."""

_BYTE = -1


class Offsets:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._scheme = vocabulary.scheme
        widths = [
            _BYTE if kind == "byte" else len(str(value)) if STAGE_OF[kind] in (1, 2) else 1
            for kind, value in vocabulary.entries()
        ]
        widths[vocabulary.role("word_bound")] = 0
        self._widths = widths
        """In characters. <UNK> stands for one."""
        self._recipes = {id: parts for parts, id in vocabulary.composition_ids.items()}

    def __call__(
        self, data: bytes, ids: Sequence[int], specials: Collection[str], in_bytes: bool
    ) -> list[Offset]:
        """A composition reaches from its first part to its last."""
        text, parts = data.decode(errors="surrogateescape"), self._recipes.get
        lower = [part for id in ids for part in parts(id) or (id,)] if self._recipes else ids
        offsets = list(self._of_lower(lower, text, _units(self._scheme, data, specials)))
        if len(lower) > len(ids):
            ends = list(accumulate(len(parts(id) or (id,)) for id in ids))
            offsets = [
                (offsets[a][0], offsets[b - 1][1]) for a, b in zip([0, *ends], ends, strict=False)
            ]
        if in_bytes and not data.isascii():
            starts = [0, *accumulate(map(_size, text))]
            offsets = [(starts[start], starts[end]) for start, end in offsets]
        return offsets

    def _of_lower(self, ids: Sequence[int], text: str, units: Iterator[Unit]) -> Iterator[Offset]:
        """The IDs of each unit follow one another, and the next unit may lie further on."""
        at = end = bytes_left = 0
        for width in map(self._widths.__getitem__, ids):
            if at == end:
                at, end, is_special = next(units)
                width = end - at if is_special else width
            if width == _BYTE:
                bytes_left = (bytes_left or _size(text[at])) - 1
                yield at, at + 1
                at += 0 if bytes_left else 1
            else:
                yield at, (at := at + width)


def _units(scheme: Scheme, data: bytes, specials: Collection[str]) -> Iterator[Unit]:
    base, partition = 0, Partition([data], [special.encode() for special in specials])
    for stretch in partition:
        text = b"".join(stretch).decode(errors="surrogateescape")
        for start, end, _ in scheme.spans(text):
            yield base + start, base + end, False
        base += len(text)
        if size := len(partition.marker.decode()):
            yield base, base + size, True
            base += size


def _size(character: str) -> int:
    return len(character.encode(errors="surrogateescape"))
