"""Where in a text each of its tokens lies."""

from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate

from tokstage.text.partition import Partition
from tokstage.vocabulary import STAGE_OF, Vocabulary

Offset = tuple[int, int]


def offsets_of(
    vocabulary: Vocabulary,
    data: bytes,
    ids: Sequence[int],
    specials: Collection[str],
    in_bytes: bool,
) -> list[Offset]:
    """A token reaches from the first to the last of the Stage 1 IDs that it stands for."""
    places = list(_spelling_places(vocabulary, data, specials))
    if in_bytes:
        text = data.decode(errors="surrogateescape")
        starts = [0, *accumulate(map(_size, text))]
        places = [(starts[start], starts[end]) for start, end in places]
    widths = {id: _width(vocabulary, id) for id in set(ids)}
    ends = accumulate(map(widths.__getitem__, ids))
    return [
        (places[end - widths[id]][0], places[end - 1][1]) for id, end in zip(ids, ends, strict=True)
    ]


def _spelling_places(
    vocabulary: Vocabulary, data: bytes, specials: Collection[str]
) -> Iterator[Offset]:
    """One place for each ID that the text would take if it were all spelled out."""
    has_bytes, base = "byte" in vocabulary.kinds, 0
    partition = Partition([data], [special.encode() for special in specials])
    for stretch in partition:
        text = b"".join(stretch).decode(errors="surrogateescape")
        for start, end, starts_word in vocabulary.scheme.spans(text):
            if starts_word:
                yield base + start, base + start
            for at, character in enumerate(text[start:end], base + start):
                in_bytes = has_bytes and character not in vocabulary.char_ids
                yield from [(at, at + 1)] * (_size(character) if in_bytes else 1)
        base += len(text)
        if size := len(partition.marker.decode()):
            yield base, base + size
            base += size


def _width(vocabulary: Vocabulary, id: int) -> int:
    kind, value = vocabulary.kinds[id], vocabulary.values[id]
    if kind == "composition":
        return sum(_width(vocabulary, part) for part in value)
    return len(value) + (kind == "word") if STAGE_OF[kind] == 2 else 1


def _size(character: str) -> int:
    return len(character.encode(errors="surrogateescape"))
