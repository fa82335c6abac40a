"""The stamp that ties a model to its vocabulary, and the check that a folder agrees with it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokstage.errors import ModelError, ShardError
from tokstage.files import StrPath
from tokstage.formats.model_fit import (
    fit_of,
    rows_needed,
    stale_files,
    too_few_rows,
    untrained_rows,
)
from tokstage.formats.model_folder import MODEL_CONFIG, STAMP, ModelFolder
from tokstage.formats.weights import SINGLE_FILE, pickled_files
from tokstage.shards.reading import Shards
from tokstage.tokenizer import Tokenizer, vocabulary_of


@dataclass(frozen=True)
class Check:
    ok: bool
    fingerprint: str | None
    """Of the version that the model knows, if that could be told."""
    vocab_size: int | None
    faults: tuple[str, ...]
    unchecked: tuple[str, ...]


def stamp(model: Any, tokenizer: Tokenizer) -> None:
    """Records in a transformers model's config which vocabulary it is trained on."""
    if (rows := len(model.get_input_embeddings().weight)) < tokenizer.vocab_size:
        raise ModelError(f"The model {too_few_rows(rows, vocabulary_of(tokenizer))}")
    setattr(model.config, STAMP, tokenizer.fingerprint)


def check(tokenizer: Tokenizer, folder: StrPath, *, shards: StrPath | None = None) -> Check:
    """Whether a model's folder, and any shards, agree with `tokenizer` or an earlier version."""
    model = ModelFolder(Path(folder))
    if not model.config:
        raise ModelError(f"There is no {model.path / MODEL_CONFIG}. Name a model's folder.")
    fit = fit_of(model, vocabulary_of(tokenizer))
    version, rows, faults = fit.version, model.rows, fit.faults
    if version and rows is not None and rows < rows_needed(version):
        faults.append(too_few_rows(rows, version))
    if not (model.weights or pickled_files(model.path)):
        faults.append(f"has no weights. Save them there as {SINGLE_FILE}, or fetch them again.")
    faults += untrained_rows(model)
    way_out = "Export the model's version into the folder again."
    faults += (f"{fault} {way_out}" for fault in stale_files(model, fit))
    faults = [f"{model.path} {fault}" for fault in faults]
    if shards is not None:
        try:
            Shards.open(shards, Tokenizer(version) if version else tokenizer)
        except ShardError as error:
            faults.append(str(error))

    lacking = {
        "It has no stamp, so what it was trained on is not known.": STAMP not in model.config,
        "It has no tokenizer.": not (model.tokenizer or fit.tokenizer),
        "It has no embedding in safetensors, so its rows were not counted.": not model.embedding,
        "Its version is not known, so neither are its token IDs.": not version,
    }
    return Check(
        ok=not faults,
        fingerprint=version.version.fingerprint if version else None,
        vocab_size=len(version) if version else None,
        faults=tuple(faults),
        unchecked=tuple(text for text, is_lacking in lacking.items() if is_lacking),
    )
