"""Trains on plain text. The model reads it in old IDs as its own teacher, and then in new ones."""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np
import torch

from tokstage.corpus.sources import Corpus
from tokstage.engine.codec import text_encoder
from tokstage.learn.pruning import Array
from tokstage.models.adapter import Adapter, descend
from tokstage.models.loading import context_of, own_writing
from tokstage.models.passages import opening_row, read_passages
from tokstage.models.rows import Additions, TrainedRows
from tokstage.models.training_loop import Budget, Plan
from tokstage.models.training_loss import DistilBatch, Runner, distil, teacher_targets
from tokstage.models.training_rows import NewRows
from tokstage.options import DEFAULT_TRAIN_TOKENS, GPU_FACTOR, RowTraining

_LENGTH = 192  # of a passage
_BATCH_SIZE = 2
_RATE = 1e-3
_REPLAY = 6  # one batch in so many is of text that the model wrote
_WRITTEN_AT_ONCE = 32  # passages


def plan_for_text(
    runner: Runner,
    adapter: Adapter | None,
    additions: Additions,
    corpus: Corpus,
    training: RowTraining,
) -> Plan:
    factor, context = 1 if runner.device.type == "cpu" else GPU_FACTOR, context_of(runner.model)
    most = training.train_tokens or DEFAULT_TRAIN_TOKENS * factor
    size = min(training.batch_size or _BATCH_SIZE * factor, most // 2)
    length = min(_LENGTH, context, most // size)
    ids, held_out, dropped = read_passages(corpus, additions, context, most)
    budget = Budget(steps=most // (size * length))
    if training.minutes:
        budget = Budget(minutes=training.minutes)
    uses = np.bincount(additions.rows[ids], minlength=len(additions.ids))
    step = TextStep(runner, adapter, additions, uses, training)
    batches = TextBatches(step, additions, ids, (size, length), training.seed)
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
        self.runner, self._uses, self._seed = runner, uses, training.seed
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
        return self._new.finished(self._uses, self._seed, lowers_old=bool(self._optimizer))


class TextBatches:
    """A batch depends on its number alone, so a run can go on from any.

    Some are replayed from the model's own writing, which stands for all that the corpus lacks.
    Rows that had met only the corpus would be predicted everywhere as they are there.
    """

    def __init__(
        self, step: TextStep, additions: Additions, ids: Array, shape: tuple[int, int], seed: int
    ) -> None:
        self._step, self._additions, self._ids, self._seed = step, additions, ids, seed
        self._size, self._length = shape
        self._first = opening_row(additions)
        self._given, self._replayed = map(lru_cache(1), (self._shuffled, self._written))

    def after(self, skipped: int) -> Iterator[DistilBatch]:
        for number in count(skipped + 1):
            replays, since = divmod(number, _REPLAY)
            block, at = (self._given, number - replays) if since else (self._replayed, replays)
            blocks, at = divmod(at - 1, self._in_a_block(is_replay=not since))
            yield self._batch_of(block(blocks)[at], is_replay=not since)

    def _in_a_block(self, is_replay: bool) -> int:
        passages = _WRITTEN_AT_ONCE if is_replay else len(self._ids) // (self._length - 1)
        return max(passages // self._size, 1)

    def _windows(self, ids: Array, is_replay: bool) -> Array:
        """They are one ID short, which leaves room for the opening."""
        return np.resize(ids, (self._in_a_block(is_replay) * self._size, self._length - 1))

    def _shuffled(self, block: int) -> Array:
        windows = self._windows(self._ids, is_replay=False)
        shuffled = np.random.default_rng([self._seed, block]).permutation(windows)
        return shuffled.reshape(-1, self._size, self._length - 1)

    def _written(self, block: int) -> Array:
        vocabulary, known = self._additions.vocabulary, self._additions.known
        shape, seed = (max(_WRITTEN_AT_ONCE, self._size), self._length), (self._seed << 20) + block
        with self._step.as_it_was():
            written = own_writing(self._step.runner.model, self._first, shape, seed).cpu().numpy()
        passages = (known[rows[rows < len(known)]].tolist() for rows in written)
        data = b"\n\n".join(b"".join(vocabulary.token_bytes[id] for id in ids) for ids in passages)
        ids = np.asarray(text_encoder(vocabulary)(data.decode(errors="ignore").encode()), np.int64)
        return self._windows(ids, is_replay=True).reshape(-1, self._size, self._length - 1)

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
