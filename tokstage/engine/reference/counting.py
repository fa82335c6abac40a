"""Counts units and characters."""

import collections
from collections.abc import Sequence

from tokstage.engine.interface import Text
from tokstage.engine.reference.reading import read_text
from tokstage.engine.reference.records import pack_rows, sort_key
from tokstage.text.scheme import Scheme

_BLOCK_ROWS = 10_000
_BYTES_PER_UNIT = 200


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
