"""Gives a trained model rows for the tokens that an extension added."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from tokstage.engine import current_engine
from tokstage.engine.interface import Finder
from tokstage.errors import ModelError, VocabularyError
from tokstage.files import StrPath
from tokstage.formats.model_folder import STAMP, ModelFolder, is_padded
from tokstage.formats.remap import map_between
from tokstage.learn.pruning import Array
from tokstage.models.checking import stamp
from tokstage.operations.diff import encoded_by, older_ids
from tokstage.tokenizer import Tokenizer, vocabulary_of
from tokstage.vocabulary import LONGEST_TOKEN, Vocabulary
from tokstage.vocabulary.ancestry import contains

Tensor = Any
Parts = Sequence[Sequence[int]]
"""For each new token, the rows that write its text."""
_LEAST_PADDING, _LARGEST_PADDING = 8, 128


class NewRows(NamedTuple):
    inputs: Tensor
    outputs: Tensor
    biases: Tensor = None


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
    def parts(self) -> list[list[int]]:
        """For each new row, the known ones that write its text."""
        new, old, ids = self.vocabulary, self.old, self.ids[len(self.known) :].tolist()
        if old is None:
            return [self.in_known_rows([id]) for id in ids]
        found = encoded_by(old, new, ids) if self.is_rebased else older_ids(old, new)
        return [list(each) or [old.role("unk")] for each in found]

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


def grow_embeddings(
    model: Any,
    old: Tokenizer,
    new: Tokenizer,
    *,
    pad_to_multiple_of: int | None = None,
    remap: StrPath | None = None,
) -> None:
    """Resizes `model`, which was trained with `old`, in place for the later version `new`.

    No old row changes. Rows that only padded the embedding are used first, and a padded embedding
    stays padded. The model is stamped with `new`. If `new` came from rebasing `old`, `remap` is the
    map that this wrote, and the old rows move to their new IDs.
    """
    before, after = vocabulary_of(old), vocabulary_of(new)
    known = np.arange(len(before)) if remap is None else map_between(before, after, remap)
    _check(model, before, after if remap is None else before)
    additions = Additions(after, known, before, is_rebased=remap is not None)
    rows = starting_rows(model, additions, mean_of_parts, is_tied(model))
    set_new_rows(model, additions, rows, pad_to_multiple_of)
    stamp(model, new)


def tables_of(model: Any) -> tuple[Any, Any]:
    """Its embedding and its head. Without a head, the embedding twice."""
    embedding = model.get_input_embeddings()
    return embedding, model.get_output_embeddings() or embedding


def is_tied(model: Any) -> bool:
    embedding, head = tables_of(model)
    return head is not embedding and head.weight is embedding.weight


def mean_of_parts(rows: Tensor, parts: Parts) -> Tensor:
    means = [rows[list(ids)].detach().float().mean(0) for ids in parts]
    return torch.stack(means) if means else rows[:0].detach().float()


def quiet_start(rows: Tensor, additions: Additions) -> Tensor:
    """Halfway from its parts to what the model hardly predicts."""
    return (mean_of_parts(rows, additions.parts) + _quiet_row(rows, additions.vocabulary)) / 2


def _quiet_row(rows: Tensor, vocabulary: Vocabulary) -> Tensor:
    """Our padding and unknown are never predicted. Of another's rows, only the mean is known."""
    roles = vocabulary.roles
    quiet = [id for id in (roles.pad, roles.unk) if id in vocabulary.reserved_ids]
    return (rows[quiet] if quiet else rows).detach().float().mean(0)


def starting_rows(
    model: Any, additions: Additions, input_start: Callable[[Tensor, Parts], Tensor], tied: bool
) -> NewRows:
    """Before any training."""
    inputs, outputs = (each.weight[: len(additions.known)] for each in tables_of(model))
    outputs = quiet_start(outputs, additions)
    if tied or not additions.parts:
        return NewRows(outputs, outputs)
    return NewRows(input_start(inputs, additions.parts), outputs)


def set_new_rows(
    model: Any, additions: Additions, new_rows: NewRows, multiple: int | None = None
) -> None:
    """Resizes the model, and moves every row to its ID."""
    ids = additions.ids
    rows, known = len(model.get_input_embeddings().weight), len(additions.known)
    multiple = multiple or (min(rows & -rows, _LARGEST_PADDING) if rows > known else 1)
    size = max(len(ids), rows)
    size += -size % multiple
    model.resize_token_embeddings(size, mean_resizing=False)
    embedding, head = tables_of(model)
    tables = {head.weight: new_rows.outputs, embedding.weight: new_rows.inputs}
    if (bias := getattr(head, "bias", None)) is not None:
        biases = new_rows.biases
        tables[bias] = quiet_start(bias[:known], additions) if biases is None else biases
    with torch.no_grad():
        for table, new in tables.items():
            old = table[:known]
            table[max(len(ids), rows) :] = _quiet_row(old, additions.vocabulary)
            table[torch.from_numpy(ids)] = torch.cat([old, new.to(table)])


def silence_retired(model: Any, vocabulary: Vocabulary) -> None:
    """A row that is the mean of the others is never the likeliest, nor likelier than 1 in all."""
    _, head = tables_of(model)
    retired = sorted(vocabulary.retired)
    live = np.setdiff1d(np.arange(len(vocabulary)), retired)
    with torch.no_grad():
        for table in head.parameters() if retired else ():
            table[retired] = table[torch.from_numpy(live)].float().mean(0).to(table)


def _check(model: Any, old: Vocabulary, new: Vocabulary) -> None:
    rows, stamped = len(model.get_input_embeddings().weight), getattr(model.config, STAMP, None)
    if not contains(new, old):
        raise VocabularyError(
            f"The vocabulary {new.version.fingerprint[:12]} does not descend from "
            f"{old.version.fingerprint[:12]}, so the model's rows would change their meaning. "
            "Give the version that it was trained with first, and an extension of that second."
        )
    if rows < len(old):
        raise VocabularyError(
            f"The model has {rows:,} rows, too few for the {len(old):,} IDs of the old vocabulary. "
            "Give the version that it was trained with."
        )
    between = [each.size for each in new.versions if len(old) < each.size < len(new)]
    is_another = stamped or (rows in between and not is_padded(len(old), rows))
    if is_another and not old.was_known_as(stamped):
        raise ModelError(
            f"The model was not trained on {old.version.fingerprint[:12]} but on another version, "
            "so trained rows would be overwritten. Give that version as the old one, or say that "
            "it is this one with tokstage.models.stamp(model, old)."
        )
    _require_no_added_token(model, old, rows)


def _require_no_added_token(model: Any, old: Vocabulary, rows: int) -> None:
    """`add_tokens` gives out IDs behind the store's back. The model's folder may tell of it."""
    if not getattr(model, "name_or_path", None):
        return
    folder = ModelFolder(Path(model.name_or_path))
    added = [each for each in folder.tokenizer.get("added_tokens", ()) if each["id"] >= len(old)]
    is_resized = len(old) <= (folder.stated_rows or rows) < rows and rows % _LEAST_PADDING
    if added or is_resized:
        what = f"the token {added[0]['content']!r}" if added else "been resized for tokens"
        raise ModelError(
            f"The model has {what} beyond the old vocabulary's {len(old):,} IDs, whose rows would "
            "be overwritten. Add tokens only with `tokstage db extend`, and give that version."
        )
