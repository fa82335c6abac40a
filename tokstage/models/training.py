"""Trains a grown model, on plain text or on the answers of chats."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tokstage import __version__
from tokstage.corpus.reader import Dropped, Progress
from tokstage.corpus.sources import Corpus
from tokstage.models import loading
from tokstage.models.adapter import Adapter
from tokstage.models.checkpoint import Checkpoint, Log, Position
from tokstage.models.examples import Example
from tokstage.models.patching import Deltas, FolderCopy
from tokstage.models.rows import Additions, TrainedRows
from tokstage.models.source import Source
from tokstage.models.training_answers import plan_for_answers
from tokstage.models.training_loop import Plan, run_training
from tokstage.models.training_loss import Runner
from tokstage.models.training_text import plan_for_text
from tokstage.options import RowTraining


class Trained(NamedTuple):
    rows: TrainedRows
    deltas: Deltas
    end: Position
    held_out: Sequence[Example]
    dropped: Dropped
    checkpoint: Checkpoint


def train(
    copy: FolderCopy,
    additions: Additions,
    corpus: Corpus,
    training: RowTraining,
    folder: Path,
    progress: Progress | None,
    log: Log | None,
) -> Trained:
    """`training` has no choice left open. `folder` is for the checkpoint."""
    device = loading.device_named(training.device)
    with loading.within_memory(device):
        model = loading.load_to_run(copy.source, device, training.dtype)
        runner = Runner(model, len(additions.known))
        adapter = Adapter(model, copy.weights, training.seed) if training.adapter else None
        if adapter and corpus.chat:
            plan = plan_for_answers(runner, adapter, additions, corpus, training)
        else:
            first = _opening_row(Source(copy.path), additions)
            plan = plan_for_text(runner, adapter, additions, corpus, first, training)
        checkpoint = Checkpoint(folder, _identity(copy, model, additions, plan, training), log)
        end = run_training(plan, checkpoint, progress)
        rows = plan.step.rows()
    deltas = adapter.deltas() if adapter else {}
    return Trained(rows, deltas, end, plan.held_out, plan.dropped, checkpoint)


def _opening_row(grown: Source, additions: Additions) -> int:
    """The source may have no tokenizer, but its copy has one by now."""
    opening = loading.opening_of(loading.load_config(grown), loading.load_tokenizer(grown))
    return int(additions.rows[opening])


def _identity(
    copy: FolderCopy, model: Any, additions: Additions, plan: Plan, training: RowTraining
) -> Iterator[bytes]:
    """No path is part of it, so the files may move."""
    options = training.changed() | dict.fromkeys(["chat_template", "device", "max_loss", "remap"])
    settings = __version__, additions.vocabulary.version.fingerprint, copy.source.config, options
    yield json.dumps([*settings, model.device.type, str(model.dtype)], sort_keys=True).encode()
    for weights in model.parameters():
        if not weights.requires_grad:
            yield weights.flatten()[:: weights.numel() // 999 + 1].float().cpu().numpy().tobytes()
    yield from (each.tobytes() for each in (additions.known, *plan.data))
