"""The embedding and the head of a model that is loaded, and growing them in place."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from tokstage.errors import ModelError, VocabularyError
from tokstage.files import StrPath
from tokstage.formats.model_fit import is_padded
from tokstage.formats.model_folder import STAMP, ModelFolder
from tokstage.formats.remap import map_between
from tokstage.models.checking import stamp
from tokstage.models.rows import Additions, Table, mean_of_parts, place_rows, quiet_start
from tokstage.tokenizer import Tokenizer, vocabulary_of
from tokstage.vocabulary import Vocabulary
from tokstage.vocabulary.ancestry import contains

Tensor = Any
_LEAST_PADDING = 8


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
    rows = len(model.get_input_embeddings().weight)
    model.resize_token_embeddings(
        additions.rows_after(rows, pad_to_multiple_of), mean_resizing=False
    )
    embedding, head = tables_of(model)
    predicting = [] if head is embedding else list(head.parameters())
    for weights in dict.fromkeys([embedding.weight, *predicting]):
        table = as_table(weights)
        if any(weights is each for each in predicting):
            start = quiet_start(table[: len(known)], additions)
        else:
            start = mean_of_parts(table, additions.parts)
        place_rows(table, additions, start, rows)
        weights.data.copy_(torch.from_numpy(table))
    stamp(model, new)


def tables_of(model: Any) -> tuple[Any, Any]:
    """Its embedding and its head. Without a head, the embedding twice."""
    embedding = model.get_input_embeddings()
    return embedding, model.get_output_embeddings() or embedding


def as_table(weights: Tensor) -> Table:
    """With no bit lost."""
    wide = torch.promote_types(weights.dtype, torch.float32)
    return np.asarray(weights.detach().to("cpu", wide))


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
