"""Gives a trained model rows for the tokens that an extension added."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tokstage.engine.documents import document_encoder
from tokstage.errors import ModelError, VocabularyError
from tokstage.files import StrPath
from tokstage.formats.hugging_face.fitting import is_padded
from tokstage.formats.hugging_face.model_folder import STAMP, ModelFolder
from tokstage.formats.remap import map_between
from tokstage.learn.sequences import Array
from tokstage.models.checking import stamp
from tokstage.operations.comparing import as_text, older_ids
from tokstage.tokenizer import Tokenizer, vocabulary_of
from tokstage.vocabulary import Vocabulary
from tokstage.vocabulary.ancestry import contains

Tensor = Any
Parts = Sequence[Sequence[int]]
"""For each new token, the rows that write its text."""

_LEAST_PADDING, _LARGEST_PADDING = 8, 128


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
    ids = np.concatenate([known, np.setdiff1d(np.arange(len(after)), known)])
    if remap is None:
        older = older_ids(before, after)
    else:
        encode = document_encoder(before.without_prefix()).encoder.encode
        older = [tuple(encode(as_text(after, id))) for id in ids[len(known) :].tolist()]
    parts = [each or (before.role("unk"),) for each in older]
    inputs, outputs = (each.weight[: len(before)] for each in tables_of(model))
    outputs = quiet_start(outputs, parts, before)
    inputs = outputs if is_tied(model) else mean_of_parts(inputs, parts)
    set_new_rows(model, after, ids, parts, inputs, outputs, pad_to_multiple_of)
    stamp(model, new)


def tables_of(model: Any) -> tuple[Any, Any]:
    """Its embedding and its head. Without a head, the embedding twice."""
    embedding = model.get_input_embeddings()
    return embedding, model.get_output_embeddings() or embedding


def is_tied(model: Any) -> bool:
    embedding, head = tables_of(model)
    return head is not embedding and head.weight is embedding.weight


def mean_of_parts(rows: Tensor, parts: Parts) -> Tensor:
    import torch

    means = [rows[list(ids)].detach().float().mean(0) for ids in parts]
    return torch.stack(means) if means else rows[:0].detach().float()


def quiet_start(rows: Tensor, parts: Parts, vocabulary: Vocabulary) -> Tensor:
    """Halfway from its parts to what the model hardly predicts."""
    return (mean_of_parts(rows, parts) + _quiet_row(rows, vocabulary)) / 2


def _quiet_row(rows: Tensor, vocabulary: Vocabulary) -> Tensor:
    """Our padding and unknown are never predicted. Of an original, only the mean is known."""
    quiet = rows if vocabulary.original else rows[[vocabulary.role("pad"), vocabulary.role("unk")]]
    return quiet.detach().float().mean(0)


def set_new_rows(
    model: Any,
    vocabulary: Vocabulary,
    ids: Array,
    parts: Parts,
    inputs: Tensor,
    outputs: Tensor,
    multiple: int | None = None,
    biases: Tensor = None,
) -> None:
    """`ids` has the ID of each row that the model knows, and then of each new one."""
    import torch

    rows, known = len(model.get_input_embeddings().weight), len(ids) - len(parts)
    multiple = multiple or (min(rows & -rows, _LARGEST_PADDING) if rows > known else 1)
    size = max(len(ids), rows)
    size += -size % multiple
    model.resize_token_embeddings(size, mean_resizing=False)
    embedding, head = tables_of(model)
    tables = {head.weight: outputs, embedding.weight: inputs}
    if (bias := getattr(head, "bias", None)) is not None:
        tables[bias] = quiet_start(bias[:known], parts, vocabulary) if biases is None else biases
    with torch.no_grad():
        for table, new in tables.items():
            old = table[:known]
            table[max(len(ids), rows) :] = _quiet_row(old, vocabulary)
            table[torch.from_numpy(ids)] = torch.cat([old, new.to(table)])


def silence_retired(model: Any, vocabulary: Vocabulary) -> None:
    """A row that is the mean of the others is never the likeliest, nor likelier than 1 in all."""
    import torch

    retired, head = sorted(vocabulary.retired), tables_of(model)[1]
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
    earlier = [each for v in old.versions for each in (v.fingerprint, *v.formerly)]
    between = [each.size for each in new.versions if len(old) < each.size < len(new)]
    if stamped not in earlier and (stamped or (rows in between and not is_padded(len(old), rows))):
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
