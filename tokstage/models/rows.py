"""The rows that a model gains for the tokens of an extension: where they go, and how they start."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokstage.engine import current_engine
from tokstage.engine.interface import Finder
from tokstage.formats.weights import Role
from tokstage.learn.pruning import Array
from tokstage.operations.diff import encoded_by, older_ids
from tokstage.vocabulary import LONGEST_TOKEN, Vocabulary

Table = NDArray[Any]
"""An embedding, a head or its bias, of any floating type."""
Parts = Sequence[Sequence[int]]
"""For each new token, the rows that write its text."""
_LARGEST_PADDING = 128


class TrainedRows(NamedTuple):
    new: Mapping[Role, Table] = MappingProxyType({})
    lowered: Mapping[int, Table] = MappingProxyType({})
    """Known rows of the head, whose tokens the new ones have mostly replaced."""


@dataclass(frozen=True)
class Additions:
    """A *row* is a token's place in the model until it is grown. Only a rebase makes that differ
    from its ID."""

    vocabulary: Vocabulary
    known: Array
    """The ID of each row that the model has."""
    old: Vocabulary | None = None
    """The vocabulary of those rows, if it is at hand. Then any profile will do."""
    is_rebased: bool = False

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
    def new_ids(self) -> list[int]:
        return [int(id) for id in self.ids[len(self.known) :]]

    def rows_after(self, rows: int, multiple: int | None = None) -> int:
        """For a table of so many. Its padding is used first, and a padded one stays padded."""
        multiple = multiple or (
            min(rows & -rows, _LARGEST_PADDING) if rows > len(self.known) else 1
        )
        size = max(len(self.ids), rows)
        return size + -size % multiple

    @cached_property
    def parts(self) -> list[list[int]]:
        """For each new row, the known ones that write its text."""
        new, old, ids = self.vocabulary, self.old, self.new_ids
        if old is None:
            return [self.in_known_rows([id]) for id in ids]
        found = encoded_by(old, new, ids) if self.is_rebased else older_ids(old, new)
        return [list(each) or [old.role("unk")] for each in found]

    @cached_property
    def lengths(self) -> Array:
        """Of each row's text, in bytes."""
        return np.array(list(map(len, self._texts)))[self.ids]

    def text_of(self, ids: Iterable[int]) -> bytes:
        """Specials have none."""
        return b"".join(self.vocabulary.token_bytes[id] for id in ids)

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


def mean_of_parts(table: Table, parts: Parts) -> Table:
    means = [table[list(rows)].mean(0, np.float32) for rows in parts]
    return np.array(means, np.float32).reshape(len(parts), *table.shape[1:])


def input_start(table: Table, parts: Parts) -> Table:
    """A token is read much like its last part."""
    last = table[[rows[-1] for rows in parts]].astype(np.float32)
    return np.asarray((last + mean_of_parts(table, parts)) / 2)


def quiet_start(table: Table, additions: Additions) -> Table:
    """Halfway from its parts to what the model hardly predicts. `table` has the known rows."""
    quiet = _quiet_row(table, additions.vocabulary)
    return np.asarray((mean_of_parts(table, additions.parts) + quiet) / 2)


def _quiet_row(table: Table, vocabulary: Vocabulary) -> Table:
    """Our padding and unknown are never predicted. Of another's rows, only the mean is known."""
    roles = vocabulary.roles
    quiet = [id for id in (roles.pad, roles.unk) if id is not None and vocabulary.reserved_ids]
    return np.asarray((table[quiet] if quiet else table).mean(0, np.float32))


def place_rows(table: Table, additions: Additions, new: Table, rows: int) -> None:
    """Moves each known row to its ID, and puts in the new ones. The table had so many `rows`."""
    known = additions.known
    table[max(len(additions.ids), rows) :] = _quiet_row(table[: len(known)], additions.vocabulary)
    moved = np.flatnonzero(known != np.arange(len(known)))
    table[known[moved]] = table[moved]
    table[additions.new_ids] = new


def silence_retired(table: Table, vocabulary: Vocabulary) -> None:
    """A row that is the mean of the others is never the likeliest, nor likelier than 1 in all."""
    if retired := sorted(vocabulary.retired):
        table[retired] = 0
        total = table[: len(vocabulary)].sum(0, np.float32)
        table[retired] = total / (len(vocabulary) - len(retired))
