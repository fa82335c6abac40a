"""Gives a trained model rows for the tokens that an extension added."""

from collections.abc import Callable, Sequence
from typing import Any

from tokstage.errors import VocabularyError
from tokstage.operations.comparing import older_ids
from tokstage.tokenizer import Tokenizer, vocabulary_of
from tokstage.vocabulary import PAD, UNK, Vocabulary
from tokstage.vocabulary.ancestry import contains

Tensor = Any
Start = Callable[[Tensor, Sequence[Sequence[int]]], Tensor]
"""From the old rows, and each new token's older IDs, to the new rows."""

_LARGEST_PADDING = 128


def grow_embeddings(
    model: Any, old: Tokenizer, new: Tokenizer, *, pad_to_multiple_of: int | None = None
) -> None:
    """Resizes `model`, which was trained with `old`, in place for the later version `new`.

    No old row changes. Rows that only padded the embedding are used first, and a padded embedding
    stays padded.
    """
    is_tied = (
        head := model.get_output_embeddings()
    ) and head.weight is model.get_input_embeddings().weight
    starts = (quiet_start, quiet_start) if is_tied else (mean_of_parts, quiet_start)
    grow_with(model, vocabulary_of(old), vocabulary_of(new), *starts, pad_to_multiple_of)


def mean_of_parts(rows: Tensor, parts: Sequence[Sequence[int]]) -> Tensor:
    import torch

    return torch.stack([rows[list(ids)].mean(0) for ids in parts])


def quiet_start(rows: Tensor, parts: Sequence[Sequence[int]], share: float = 0.5) -> Tensor:
    """Between its parts and the tokens that the model has learned never to predict."""
    return share * mean_of_parts(rows, parts) + (1 - share) * rows[[PAD, UNK]].mean(0)


def grow_with(
    model: Any,
    old: Vocabulary,
    new: Vocabulary,
    inputs: Start,
    outputs: Start,
    multiple: int | None = None,
) -> None:
    """Where the two are tied, `outputs` decides."""
    import torch

    rows = len(model.get_input_embeddings().weight)
    _check(old, new, rows)
    multiple = multiple or (min(rows & -rows, _LARGEST_PADDING) if rows > len(old) else 1)
    size = max(len(new), rows)
    size += -size % multiple
    model.resize_token_embeddings(size, mean_resizing=False)
    parts = [ids or (UNK,) for ids in older_ids(old, new)] + [(PAD,)] * (size - len(new))
    head = model.get_output_embeddings()
    tables = [(model.get_input_embeddings().weight, inputs)]
    tables += [(table, outputs) for table in (head.parameters() if head else ())]
    with torch.no_grad():
        for table, start in tables if parts else ():
            table[len(old) :] = start(table[: len(old)].float(), parts).to(table.dtype)


def _check(old: Vocabulary, new: Vocabulary, rows: int) -> None:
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
