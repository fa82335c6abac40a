"""The tokens of a vocabulary that a model has no rows for, in terms of the rows that it has."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from tokstage.engine import current_engine
from tokstage.engine.interface import Finder
from tokstage.learn.sequences import Array
from tokstage.text.literal import LONGEST_TOKEN
from tokstage.vocabulary import Vocabulary


@dataclass(frozen=True)
class Additions:
    """A *row* is a token's place in the model until it is grown. Only a rebase makes that differ
    from its ID."""

    vocabulary: Vocabulary
    known: Array
    """The ID of each row that the model has."""

    @cached_property
    def ids(self) -> Array:
        """For each row, the new ones last."""
        return np.concatenate(
            [self.known, np.setdiff1d(np.arange(len(self.vocabulary)), self.known)]
        )

    @cached_property
    def rows(self) -> Array:
        """For each ID."""
        return np.argsort(self.ids)

    @cached_property
    def parts(self) -> list[list[int]]:
        """For each new row, the known ones that write its text."""
        return [self.in_known_rows([id]) for id in self.ids[len(self.known) :].tolist()]

    @cached_property
    def lengths(self) -> Array:
        """Of each row's text, in bytes."""
        return np.array(list(map(len, self._texts)))[self.ids]

    def in_known_rows(self, ids: Sequence[int]) -> list[int]:
        """How the model is used to seeing the text of these IDs."""
        rows: list[int] = []
        for is_text, group in groupby(ids, self._is_spelled_anew):
            if is_text:
                found = self._finder.cover(b"".join([self._texts[id] for id in group]))
                rows += self._spellers[np.asarray(found)].tolist()
            else:
                rows += (row for id in group for row in self._unfolded(id))
        return rows

    def _is_spelled_anew(self, id: int) -> bool:
        if self.vocabulary.kinds[id] == "special":
            return bool(self.rows[id] >= len(self.known))
        return self.vocabulary.scheme.longest_match

    def _unfolded(self, id: int) -> list[int]:
        if (row := int(self.rows[id])) < len(self.known):
            return [row]
        return [row for part in self.vocabulary.recipe(id) for row in self._unfolded(part)]

    @cached_property
    def _texts(self) -> list[bytes]:
        text = self.vocabulary.text
        return [data or text(id).encode() for id, data in enumerate(self.vocabulary.token_bytes)]

    @cached_property
    def _strings(self) -> dict[bytes, int]:
        """The known rows by their bytes. A byte that has no token gets the first row."""
        table = self.vocabulary.token_bytes
        found = {table[id]: row for row, id in enumerate(self.known.tolist())}
        fit = {
            data: row
            for data, row in found.items()
            if 0 < len(data) <= LONGEST_TOKEN and (255 not in data or len(data) == 1)
        }
        return {bytes([byte]): 0 for byte in range(256)} | fit

    @cached_property
    def _finder(self) -> Finder:
        return current_engine().finder(list(self._strings))

    @cached_property
    def _spellers(self) -> Array:
        return np.array(list(self._strings.values()))
