"""Grows a model to the later IDs of its vocabulary, in a copy of its folder."""

import os
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import NDArray

from tokstage.chat.messages import with_chat
from tokstage.chat.rendering import ChatMode
from tokstage.corpus.finding import find_corpus
from tokstage.corpus.reader import Dropped, Progress
from tokstage.corpus.sources import Corpus, Paths, absolute
from tokstage.errors import ModelError, OptionError
from tokstage.files import StrPath
from tokstage.formats.model_fit import fit_of, form_of, names_in, rows_needed, untrained_rows
from tokstage.formats.model_folder import GENERATION_CONFIG, MODEL_CONFIG, STAMP
from tokstage.formats.remap import read_remap
from tokstage.formats.tokenizer_json import TWIN
from tokstage.formats.transformers_folder import with_retired_suppressed, write_template
from tokstage.formats.weights import Role
from tokstage.learn.pruning import Array
from tokstage.models import card, loading
from tokstage.models.checkpoint import Log, checkpoint_folder
from tokstage.models.configs import Renumbering, generation_settings
from tokstage.models.growing_summary import Grown, card_lines, notes_on, record_of
from tokstage.models.held_out import measure
from tokstage.models.patching import FolderCopy, patched_copy
from tokstage.models.rows import (
    Additions,
    TrainedRows,
    input_start,
    place_rows,
    quiet_start,
    silence_retired,
)
from tokstage.models.scores import FolderScores
from tokstage.models.source import Source, source_named
from tokstage.models.tokenizer_check import TokenizerCheck
from tokstage.option_keywords import GrowKeywords, Texts
from tokstage.option_parsing import GivenOptions, flag_of
from tokstage.options import Reading, RowTraining
from tokstage.shards.reading import is_only_shards
from tokstage.tokenizer import Tokenizer, vocabulary_of
from tokstage.vocabulary import STAGE_OF, Vocabulary

if TYPE_CHECKING:
    from tokstage.models.training import Trained

_CHECKED_TOKENS = 200  # of the new ones


def grow(
    tokenizer: Tokenizer,
    model: StrPath,
    corpus: Paths = None,
    *,
    out: StrPath,
    texts: Texts | None = None,
    progress: Progress | None = None,
    log: Log | None = None,
    **options: Unpack[GrowKeywords],
) -> Grown:
    """Copies `model`, a name or a folder, to `out`, with a row for each later ID of `tokenizer`.

    It is trained on the corpus, and measured on a part that is held out. `options` are the flags of
    `tokstage model grow`, and `log` takes each line of the training's log.
    """
    started, ours = time.monotonic(), vocabulary_of(tokenizer)
    given, work = GivenOptions(options, RowTraining, Reading), checkpoint_folder(Path(out))
    asked, found = given[RowTraining], _without(work, find_corpus(corpus, given[Reading], texts))
    _ = ours.token_bytes  # refuses a profile whose tokens have none
    _require_usable(asked, found)
    device = loading.device_named(asked.device) if found.named else "cpu"
    source = source_named(os.fspath(model))

    with patched_copy(source, Path(out)) as copy:
        known, version = _known_ids(copy, ours, asked)
        additions = Additions(form_of(ours).beside(ours, source), known)
        training = _decided(asked, copy, additions, found)
        unties = copy.is_tied and not training.tied
        if found.named:
            _require_trainable(copy)
            mode: ChatMode = "answers" if training.adapter else "whole"
            found = with_chat(found, training.chat_template, additions.vocabulary, mode)
        left_out = _write_all_but_weights(copy, additions, unties)
        if training.takes_template:
            write_template(copy.path, additions.vocabulary, str(training.chat_template))
        trained = None
        if found.named and (additions.parts or training.adapter):
            from tokstage.models.training import train

            trained = train(copy, additions, found, training, work, progress, log)
        untrained = source.weights.untrained_rows + (0 if trained else len(additions.parts))
        rows = trained.rows if trained else TrainedRows()
        edit = partial(_with_new_rows, additions, copy.rows, rows, training.tied)
        new_table = partial(copy.grown_table, additions.rows_after(copy.rows), edit)
        copy.write_weights(new_table, unties, untrained, trained.deltas if trained else {})
        scores, seen = None, 0
        if trained:
            trained = trained._replace(deltas={})  # which hold the model in memory
            scores = _verdict(copy, trained, additions, version, training)
            started -= trained.checkpoint.earlier
            seen = int(np.count_nonzero(trained.end.met[len(known) :]))
        grown = Grown(
            path=os.fspath(out),
            fingerprint=tokenizer.fingerprint,
            vocab_size=len(ours),
            new_rows=len(additions.parts),
            trained_tokens=trained.end.ids if trained else 0,
            unseen_rows=len(additions.parts) - seen,
            tied=training.tied,
            device=str(device),
            seconds=round(time.monotonic() - started, 1),
            notes=tuple(notes_on(copy, additions, asked, training, untrained)),
            dropped=trained.dropped if trained else Dropped(),
            skipped=() if is_only_shards(found) else found.skipped,
            left_out=tuple(left_out),
            held_out=scores,
        )
        command = card.command_line("grow", source, bool(trained), asked)
        change = {"command": command, **record_of(additions, training, grown), "untied": unties}
        change["lowered_rows"] = len(rows.lowered)
        card.record_change(source, copy.path, change, list(card_lines(change, scores)))
    if trained:
        trained.checkpoint.remove()
    return grown


def _without(folder: Path, corpus: Corpus) -> Corpus:
    """The output may lie within the corpus, and then so does the log of an earlier try."""
    others = (e for e in corpus.sources if folder not in Path(absolute(e).name).parents)
    return replace(corpus, sources=tuple(others))


def _require_usable(asked: RowTraining, corpus: Corpus) -> None:
    if not corpus.named:
        _refuse_training_flags(asked, "Give a corpus.")
    given = [*corpus.reading.changed(), *(["chat_template"] if asked.chat_template else [])]
    if given and is_only_shards(corpus):
        raise OptionError(
            f"The corpus is shards, which are read already. Leave {flag_of(given[0])} out."
        )


def _refuse_training_flags(asked: RowTraining, way_out: str) -> None:
    unused = asked.changed().keys() - {"remap", "tied", *([] if asked.adapter else ["adapter"])}
    if unused:
        raise OptionError(f"{asked.flag(min(unused))} is for training. {way_out}")


def _decided(
    asked: RowTraining, copy: FolderCopy, additions: Additions, corpus: Corpus
) -> RowTraining:
    """With whether there will be an adapter, and whether the result is tied."""
    if asked.tied and not copy.is_tied:
        raise OptionError("This model's embedding and head are not tied. Leave --tied out.")
    has_rows = bool(additions.parts)
    adapter = corpus.named and has_rows if asked.adapter is None else asked.adapter
    if not (has_rows or adapter):
        _refuse_training_flags(asked, "There is no new row, so leave it out, or pass --adapter.")
    is_tied = copy.is_tied and (asked.tied or not (copy.can_untie and has_rows))
    return replace(asked, adapter=adapter, tied=is_tied)


def _verdict(
    copy: FolderCopy,
    trained: "Trained",
    additions: Additions,
    version: Vocabulary | None,
    training: RowTraining,
) -> FolderScores:
    """Measures the copy, logs that, and refuses it past `max_loss`."""
    folders, checkpoint = (copy.source, Source(copy.path)), trained.checkpoint
    checkpoint.log("Measuring both models on the held-out text.")
    scores = measure(folders, trained.held_out, additions, version, training)
    checkpoint.log(f"Held out: {scores.summary()}.")
    if not scores.is_within(training.max_loss):
        raise ModelError(
            f"Held-out text has {scores.summary()}, which is past --max-loss. Nothing was "
            "published. Train for longer, or add fewer IDs. With a higher --max-loss, the same "
            f"command publishes the work that is kept in {checkpoint.folder}."
        )
    checkpoint.write_log(copy.path)
    return scores


def _known_ids(
    copy: FolderCopy, vocabulary: Vocabulary, training: RowTraining
) -> tuple[Array, Vocabulary | None]:
    """The ID of each row that the model has been trained with, and its version, if that is ours."""
    source, _ = copy.source, copy.tables  # which refuses what is unclear
    if training.remap:
        known = read_remap(training.remap, vocabulary)
        _require_mapped(source, vocabulary, known, copy.rows)
        return known, None
    version, _, faults = fit_of(source, vocabulary)
    if faults:
        raise ModelError(f"{source.path} {faults[0]} After a rebase, pass --remap.")
    if not version:
        raise ModelError(
            f"{source.path} has neither a stamp nor a tokenizer, so its version is not known. "
            "Export that version into it: `tokstage db export DIR --format transformers --at N`."
        )
    copy.require_rows(rows_needed(version))
    usual = "" if training.adapter else "has every ID already. Run `tokstage db extend` first."
    obstacle = next(untrained_rows(source), usual)
    if len(version) == len(vocabulary) and not vocabulary.retired and obstacle:
        raise ModelError(f"{source.path} {obstacle}")
    return np.arange(min(len(version), copy.rows)), version


def _require_mapped(source: Source, vocabulary: Vocabulary, known: Array, rows: int) -> None:
    """The store before the rebase is not at hand, so only the tokenizer can vouch for the map."""
    theirs = names_in(source.tokenizer) if source.tokenizer else []
    ours = form_of(vocabulary).names(vocabulary, theirs)
    if rows < len(known) or [each.rstrip(TWIN) for each in theirs] != [
        ours[id].rstrip(TWIN) for id in known.tolist()
    ]:
        raise ModelError(
            f"The tokenizer in {source.path} is missing, or not the one that --remap maps. Export "
            "the store that was rebased into that folder, and grow the model to all of it first."
        )


def _require_trainable(copy: FolderCopy) -> None:
    obstacle = loading.why_not_causal(copy.source)
    if any("per_layer" in name for name in copy.tables):
        obstacle = "has a second embedding for each layer"
    if obstacle:
        raise ModelError(
            f"{copy.source.path} {obstacle}, so tokstage cannot train its rows. Grow it with no "
            "corpus, and then train it as you usually do."
        )


def _write_all_but_weights(copy: FolderCopy, additions: Additions, unties: bool) -> list[str]:
    """Gives the files that were left out."""
    source, vocabulary = copy.source, additions.vocabulary
    old_size = len(names_in(source.tokenizer)) if source.tokenizer else 0
    ids = additions.ids[: max(old_size, len(additions.known))]  # some specials may have no row
    renumbering = Renumbering(ids, len(vocabulary), copy.rows, additions.rows_after(copy.rows))
    configs = copy.configs(renumbering, unties)
    configs[MODEL_CONFIG][STAMP] = vocabulary.version.fingerprint
    if vocabulary.retired:
        generation = configs.get(GENERATION_CONFIG) or generation_settings(configs[MODEL_CONFIG])
        configs[GENERATION_CONFIG] = with_retired_suppressed(generation, vocabulary)
    left_out = copy.copy_other_files()
    card.prepare(source, copy.path)
    check = TokenizerCheck(source) if source.tokenizer else None
    files = form_of(vocabulary).tokenizer_files(vocabulary, source, check and check.defaults)
    copy.write(configs | files)
    if check:
        new = [id for id in additions.new_ids if STAGE_OF[vocabulary.kinds[id]]]
        data = b" ".join(vocabulary.token_bytes[id] for id in new[:_CHECKED_TOKENS])
        spelled = partial(_spelling, Tokenizer(vocabulary))
        check.require_same(
            copy.path,
            len(vocabulary),
            lambda before, after: spelled(ids[before].tolist()) == spelled(after),
            [data.decode(errors="ignore")],
        )
    return left_out


def _spelling(tokenizer: Tokenizer, ids: list[int]) -> list[int]:
    """What is the same in every version: the original's IDs, or else the bytes and the specials."""
    vocabulary = vocabulary_of(tokenizer)
    if vocabulary.inherited:
        return tokenizer.original_ids(ids)
    return [each for id in ids for each in vocabulary.token_bytes[id] or [-1 - id]]


def _with_new_rows(
    additions: Additions,
    rows: int,
    trained: TrainedRows,
    is_tied: bool,
    role: Role,
    table: NDArray[Any],
) -> NDArray[Any]:
    """`rows` is how many the table had."""
    old, predicts = table[: len(additions.known)], is_tied or role != "embedding"
    new = trained.new.get(role)
    if new is None or new.shape[1:] != table.shape[1:]:
        new = quiet_start(old, additions) if predicts else input_start(old, additions.parts)
    for row, lowered in trained.lowered.items() if role == "head" else ():
        table[row] = lowered
    place_rows(table, additions, new, rows)
    if predicts:
        silence_retired(table, additions.vocabulary)
    return table
