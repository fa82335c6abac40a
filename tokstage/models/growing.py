"""Grows a model to the later IDs of its vocabulary, and writes it as a transformers folder."""

import json
import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import torch

from tokstage.chat.messages import with_chat
from tokstage.corpus.finding import find_corpus
from tokstage.corpus.reader import Dropped, Progress
from tokstage.corpus.sources import Paths, Skipped
from tokstage.errors import ModelError, OptionError, OutputError
from tokstage.files import StrPath, draft_folder
from tokstage.formats.export import Saved
from tokstage.formats.model_folder import (
    GENERATION_CONFIG,
    MODEL_CONFIG,
    STAMP,
    ModelFolder,
    fit_of,
    form_of,
    names_in,
    token_ids,
    too_few_rows,
)
from tokstage.formats.remap import read_remap
from tokstage.formats.tokenizer_files import TEMPLATE
from tokstage.formats.tokenizer_json import TWIN, Json
from tokstage.learn.pruning import Array
from tokstage.models import loading
from tokstage.models.rows import (
    Additions,
    NewRows,
    is_tied,
    set_new_rows,
    silence_retired,
    starting_rows,
    tables_of,
)
from tokstage.models.training_loop import train_rows
from tokstage.models.training_step import input_start
from tokstage.operations.export_import_rebase import export_for
from tokstage.option_keywords import GrowKeywords, Texts
from tokstage.option_parsing import GivenOptions
from tokstage.options import Exporting, Reading, RowTraining
from tokstage.tokenizer import Tokenizer, vocabulary_of
from tokstage.vocabulary import Vocabulary


@dataclass(frozen=True)
class Grown:
    """What `grow` wrote."""

    path: str
    fingerprint: str
    vocab_size: int
    new_rows: int
    trained_tokens: int
    """0 if the new rows have only their start."""
    unseen_rows: int
    """The new rows whose token training never met."""
    tied: bool
    device: str
    seconds: float
    notes: tuple[str, ...]
    dropped: Dropped = field(default_factory=Dropped)
    skipped: tuple[Skipped, ...] = ()


def grow(
    tokenizer: Tokenizer,
    model: StrPath,
    corpus: Paths = None,
    *,
    out: StrPath,
    texts: Texts | None = None,
    progress: Progress | None = None,
    **options: Unpack[GrowKeywords],
) -> Grown:
    """Writes `model`, a name or a folder, to `out`, with a row for each later ID of `tokenizer`.

    Only the new rows are trained, on the corpus. `options` are the flags of `tokstage model grow`.
    """
    started, vocabulary = time.monotonic(), vocabulary_of(tokenizer)
    given = GivenOptions(options, RowTraining, Reading)
    training, reading = given[RowTraining], given[Reading]
    _ = vocabulary.token_bytes  # refuses a profile whose tokens have none
    found = with_chat(find_corpus(corpus, reading, texts), training.chat_template, vocabulary)
    if not found.named and (unused := training.changed().keys() - {"remap", "tied"}):
        raise OptionError(f"{training.flag(min(unused))} is for training. Give a corpus.")
    device, folder = loading.device_named(training.device), loading.folder_of(os.fspath(model))
    if Path(out).resolve().is_relative_to(folder.path.resolve()):
        raise OutputError(f"{out} is within the model's own folder. Choose another --out.")
    additions = Additions(vocabulary, _known_ids(folder, vocabulary, training.remap))

    with draft_folder(Path(out)) as draft:
        trained = None
        if found.named and additions.parts:
            running = loading.load_to_run(folder, device)
            _require_tied(running, training)
            trained = train_rows(running, additions, found, training, progress)
            del running
        grown = loading.load_as_saved(folder)
        _require_tied(grown, training)
        notes = _add_rows(grown, additions, trained and trained.rows, training.tied)
        notes += _save(grown, folder, additions, draft)
    new_rows = len(additions.parts)
    return Grown(
        path=os.fspath(out),
        fingerprint=tokenizer.fingerprint,
        vocab_size=len(vocabulary),
        new_rows=new_rows,
        trained_tokens=trained.tokens if trained else 0,
        unseen_rows=trained.unseen if trained else new_rows,
        tied=is_tied(grown),
        device=str(device),
        seconds=round(time.monotonic() - started, 1),
        notes=tuple(note.replace(str(draft), str(out)) for note in notes),
        dropped=trained.dropped if trained else Dropped(),
        skipped=found.skipped,
    )


def _known_ids(folder: ModelFolder, vocabulary: Vocabulary, remap: str | None) -> Array:
    """The ID of each row that the model has been trained with."""
    rows = folder.rows or folder.stated_rows or 0
    if remap:
        known = read_remap(remap, vocabulary)
        _require_mapped(folder, vocabulary, known, rows)
        return known
    version, _, faults = fit_of(folder, vocabulary)
    if version and rows < len(version):
        faults.append(too_few_rows(rows, version))
    if faults:
        raise ModelError(f"{folder.path} {faults[0]} After a rebase, pass --remap.")
    if not version:
        raise ModelError(
            f"{folder.path} has neither a stamp nor a tokenizer, so its version is not known. "
            "Export that version into it: `tokstage db export DIR --format transformers --at N`."
        )
    if len(version) == len(vocabulary) and not vocabulary.retired:
        raise ModelError(f"{folder.path} has every ID already. Run `tokstage db extend` first.")
    return np.arange(len(version))


def _require_mapped(folder: ModelFolder, vocabulary: Vocabulary, known: Array, rows: int) -> None:
    """The store before the rebase is not at hand, so only the tokenizer can vouch for the map."""
    theirs = names_in(folder.tokenizer) if folder.tokenizer else []
    ours = form_of(vocabulary).names(vocabulary, theirs)
    if rows < len(known) or [each.rstrip(TWIN) for each in theirs] != [
        ours[id].rstrip(TWIN) for id in known.tolist()
    ]:
        raise ModelError(
            f"The tokenizer in {folder.path} is missing, or not the one that --remap maps. Export "
            "the store that was rebased into that folder, and grow the model to all of it first."
        )


def _require_tied(model: Any, training: RowTraining) -> None:
    if training.tied and not is_tied(model):
        raise OptionError("This model's embedding and head are not tied. Leave --tied out.")


def _add_rows(
    model: Any, additions: Additions, rows: NewRows | None, stays_tied: bool
) -> list[str]:
    embedding, head = tables_of(model)
    notes = []
    if rows is None and additions.parts:
        notes.append("The new rows are untrained. Give a corpus, or train the model further.")
    rows = rows or starting_rows(model, additions, input_start, stays_tied)
    if is_tied(model) and not stays_tied:
        head.weight = torch.nn.Parameter(embedding.weight.detach().clone())
        for config in (model.config, model.config.get_text_config()):
            config.tie_word_embeddings = False
        notes.append(
            f"The head is now untied from the embedding, which takes "
            f"{head.weight.nbytes / 2**20:,.0f} MiB more memory. "
            "--tied keeps them one, for a worse fit."
        )
    set_new_rows(model, additions, rows)
    silence_retired(model, additions.vocabulary)
    return notes


def _save(model: Any, source: ModelFolder, additions: Additions, folder: Path) -> list[str]:
    """The configs stay the source's, since an older transformers would misread a newer one's."""
    vocabulary = additions.vocabulary
    try:
        with loading.quietly():
            model.save_pretrained(folder)
    except OSError:
        raise
    except Exception as error:  # safetensors has a class of its own for a full disk
        raise OSError(0, str(error)) from error
    changes = {
        "vocab_size": len(model.get_input_embeddings().weight),
        "tie_word_embeddings": is_tied(model),
    }
    config: Json = source.config | changes | {STAMP: vocabulary.version.fingerprint}
    if isinstance(config.get("text_config"), dict):
        config["text_config"] = config["text_config"] | changes
    configs = {MODEL_CONFIG: config, GENERATION_CONFIG: source.read(GENERATION_CONFIG)}
    known = additions.known
    for name, content in configs.items():
        stops = [int(known[row]) for row in token_ids(content, "eos") if row in range(len(known))]
        content = content | ({"eos_token_id": stops} if stops else {})
        (folder / name).write_text(json.dumps(content), encoding="utf-8")
    if isinstance(template := source.chat_template, str):
        (folder / TEMPLATE).write_text(template, encoding="utf-8")
    export = export_for(vocabulary.profile, "transformers")
    return list(export.write(Saved(vocabulary), folder, Exporting(add_bos=source.adds_bos)))
