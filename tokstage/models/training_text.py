"""Trains on plain text. The model reads it in old IDs as its own teacher, and then in new ones."""

import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import count
from typing import Any

import numpy as np
import torch

from tokstage.corpus.sources import Corpus
from tokstage.engine.codec import text_encoder
from tokstage.errors import OptionError
from tokstage.learn.pruning import Array
from tokstage.models.adapter import Adapter, descend
from tokstage.models.held_out import MEASURING_TIME
from tokstage.models.loading import context_of, own_writing
from tokstage.models.passages import read_passages
from tokstage.models.rows import Additions, TrainedRows
from tokstage.models.training_loop import Budget, Plan
from tokstage.models.training_loss import DistilBatch, Runner, distil, teacher_targets
from tokstage.models.training_rows import Fitting, NewRows
from tokstage.options import (
    DEFAULT_TRAIN_TOKENS,
    GPU_FACTOR,
    TEXT_BATCH_SIZE,
    TEXT_PASSES,
    RowTraining,
)

_LENGTH, _SHORTEST = 192, 8  # of a passage
_IDS_A_MINUTE = 1_000_000  # which the sample allows for on a GPU
_RATE = 1e-3
_REPLAY = 6  # one batch in so many is of text that the model wrote
_WRITTEN_AT_ONCE = 32  # passages
_FITTING_TIME, _WRITING_TIME = (
    0.2,
    0.05,
)  # of --minutes: for the output rows, and for those passages

Shape = tuple[int, int]
"""Passages, and the IDs in each."""


def plan_for_text(
    runner: Runner,
    adapter: Adapter | None,
    additions: Additions,
    corpus: Corpus,
    first: int,
    training: RowTraining,
) -> Plan:
    """`first` is the row that opens a passage."""
    factor, context = 1 if runner.device.type == "cpu" else GPU_FACTOR, context_of(runner.model)
    most = training.train_tokens or DEFAULT_TRAIN_TOKENS * factor
    wanted = int(training.minutes * _IDS_A_MINUTE) if training.minutes and factor > 1 else most
    ids, held_out, dropped = read_passages(corpus, additions, first, context, wanted)
    if adapter and not (training.train_tokens or training.minutes):
        most = min(most, max(TEXT_PASSES * len(ids), _LENGTH))  # or it learns the text by heart
    size = training.batch_size or min(TEXT_BATCH_SIZE * factor, most // _SHORTEST)
    if (length := min(_LENGTH, context, most // size)) < _SHORTEST:
        raise OptionError(
            f"--batch-size {size} is too large for {most:,} IDs of training. Lower it, or raise "
            "--train-tokens."
        )
    budget = Budget(steps=most // (size * length))
    if training.minutes:
        fitting = _FITTING_TIME if additions.parts and not training.tied else 0
        budget = Budget(seconds=training.seconds_for(1 - fitting - MEASURING_TIME))
    uses = np.bincount(additions.rows[ids], minlength=len(additions.ids))
    step = TextStep(runner, adapter, additions, uses, training)
    batches = TextBatches(step, additions, ids, first, (size, length), training.seed)
    return Plan(step, batches.after, budget, [ids], held_out, dropped)


class TextStep:
    """`uses` counts each row in the corpus."""

    def __init__(
        self,
        runner: Runner,
        adapter: Adapter | None,
        additions: Additions,
        uses: Array,
        training: RowTraining,
    ) -> None:
        self.runner, self._uses, self.training = runner, uses, training
        self.as_it_was = adapter.disabled if adapter else nullcontext
        self._new = NewRows(runner, additions, training.tied) if additions.parts else None
        self._optimizer = adapter.optimizer(_RATE) if adapter else None
        self.state: dict[str, Any] = dict(self._new.state if self._new else {})
        if adapter:
            self.state |= adapter.parameters | {"optimizer": self._optimizer}

    def __call__(self, batch: DistilBatch, number: int, pace: float) -> tuple[Array, float]:
        with self.as_it_was(), torch.no_grad():
            wanted = teacher_targets(self.runner, batch, learns_text=bool(self._optimizer))
        distilled = distil(self.runner, self._new.rows if self._new else None, batch, wanted)
        if self._new:
            self._new.step(batch.student, distilled, number, pace)
        if self._optimizer:
            descend(self._optimizer, number, pace)
        return batch.student, distilled.loss

    def rows(self) -> TrainedRows:
        if not self._new:
            return TrainedRows()
        end = time.monotonic() + self.training.seconds_for(_FITTING_TIME)
        fitting = Fitting(self.training.seed, end)
        return self._new.finished(self._uses, fitting, lowers_old=bool(self._optimizer))


class TextBatches:
    """A batch depends on its number alone, so a run can go on from any.

    Some are replayed from the model's own writing, which stands for all that the corpus lacks.
    Rows that had met only the corpus would be predicted everywhere as they are there.
    """

    def __init__(
        self, step: TextStep, additions: Additions, ids: Array, first: int, shape: Shape, seed: int
    ) -> None:
        self._step, self._additions, self._ids, self._seed = step, additions, ids, seed
        self._size, self._length = shape
        self._first = first

    def after(self, skipped: int) -> Iterator[DistilBatch]:
        replays = skipped // _REPLAY
        in_corpus = len(self._ids) // (self._length - 1)
        given = self._batches(self._shuffled, in_corpus, skipped - replays)
        replayed = self._batches(self._written, _WRITTEN_AT_ONCE, replays)
        for number in count(skipped + 1):
            is_replay = number % _REPLAY == 0
            yield self._batch_of(next(replayed if is_replay else given), is_replay)

    def _batches(
        self, block_of: Callable[[int, Shape], Array], passages: int, skipped: int
    ) -> Iterator[Array]:
        """From blocks of about so many passages. Those are one ID short, for the opening."""
        in_a_block = max(passages // self._size, 1)
        first, start = divmod(skipped, in_a_block)
        for number in count(first):
            block = block_of(number, (in_a_block * self._size, self._length - 1))
            yield from block.reshape(in_a_block, self._size, -1)[start if number == first else 0 :]

    def _shuffled(self, number: int, shape: Shape) -> Array:
        return np.random.default_rng([self._seed, number]).permutation(np.resize(self._ids, shape))

    def _written(self, number: int, shape: Shape) -> Array:
        additions, step, seed = self._additions, self._step, (self._seed << 20) + number
        size, seconds = (shape[0], self._length), step.training.seconds_for(_WRITING_TIME)
        with step.as_it_was():
            written = own_writing(step.runner.model, self._first, size, seed, seconds).cpu().numpy()
        passages = (additions.known[rows[rows < len(additions.known)]] for rows in written)
        text = b"\n\n".join(map(additions.text_of, passages)).decode(errors="ignore")
        return np.resize(np.asarray(text_encoder(additions.vocabulary)(text), np.int64), shape)

    def _batch_of(self, windows: Array, is_replay: bool) -> DistilBatch:
        additions, first, most = self._additions, self._first, context_of(self._step.runner.model)
        student = np.c_[np.full(len(windows), first), additions.rows[windows]]
        taught = [[first, *additions.in_known_rows(ids)][:most] for ids in windows.tolist()]
        teacher = np.full((len(windows), max(map(len, taught))), first)
        aligned = np.full(student.shape, -1)
        for line, rows in enumerate(taught):
            teacher[line, : len(rows)] = rows
            own_ends = np.cumsum(additions.lengths[student[line]])
            other_ends = np.cumsum(additions.lengths[rows])
            _, own, other = np.intersect1d(own_ends, other_ends, return_indices=True)
            aligned[line, own] = other
        return DistilBatch(student, teacher, aligned, is_replay)
