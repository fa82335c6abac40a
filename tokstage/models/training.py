"""Trains a model's new rows on a corpus, for so many IDs or minutes."""

import time
from collections.abc import Iterator
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np
import torch

from tokstage.corpus.reader import Dropped, Progress
from tokstage.corpus.sources import Corpus
from tokstage.models.additions import Additions
from tokstage.models.embeddings import Tensor, quiet_start
from tokstage.models.input_rows import train_inputs
from tokstage.models.lessons import Lesson, lesson_on, sampled_ids, windows_of
from tokstage.models.loading import context_of
from tokstage.models.output_rows import fit_outputs
from tokstage.models.rehearsing import own_text
from tokstage.models.runner import Runner
from tokstage.options import DEFAULT_TRAIN_TOKENS, RowTraining

_PASSAGES, _LENGTH = 2, 192  # in each step
_REHEARSAL = 6  # one step in so many is on text that the model wrote


class NewRows(NamedTuple):
    inputs: Tensor
    outputs: Tensor
    biases: Tensor


class Trained(NamedTuple):
    rows: NewRows
    tokens: int
    unseen: int
    dropped: Dropped


def train_rows(
    model: Any,
    additions: Additions,
    corpus: Corpus,
    training: RowTraining,
    progress: Progress | None,
) -> Trained:
    vocabulary, known, parts = additions.vocabulary, len(additions.known), additions.parts
    roles, runner, context = vocabulary.roles, Runner(model, known), context_of(model)
    opening = vocabulary.role("eos" if roles.bos is None else "bos")
    ids, dropped = sampled_ids(vocabulary, corpus, vocabulary.role("eos"))
    most = training.train_tokens or DEFAULT_TRAIN_TOKENS
    shape = _PASSAGES, min(_LENGTH, context, most // _PASSAGES)
    met = np.zeros(len(vocabulary), np.int64)

    def mixed() -> Iterator[Lesson]:
        draw, first = np.random.default_rng(training.seed), int(additions.rows[opening])
        given = windows_of(repeat(ids), shape, draw)
        own = windows_of(own_text(model, additions, first, shape[1], training.seed), shape, draw)
        for step in count(1):
            yield lesson_on(next(given if step % _REHEARSAL else own), additions, first, context)

    def timed(lessons: Iterator[Lesson]) -> Iterator[tuple[float, Lesson]]:
        """Each with the share of the training that is done before it."""
        started, steps, done = time.monotonic(), most // (shape[0] * shape[1]), 0.0
        for step, lesson in enumerate(lessons, 1):
            yield done, lesson
            np.add.at(met, lesson.student, 1)
            minutes = (time.monotonic() - started) / 60
            done = minutes / training.minutes if training.minutes else step / steps
            if progress:
                progress(int(met.sum()), int(met.sum() / min(done, 1)))
            if done >= 1:
                return

    lessons = timed(mixed())
    start = quiet_start(runner.head.weight[:known], parts, vocabulary) if training.tied else None
    inputs, states = train_inputs(runner, parts, lessons, start)
    rows = NewRows(inputs, inputs, None)
    if not training.tied:
        uses = torch.from_numpy(np.bincount(additions.rows[ids], minlength=len(met))).to(inputs)
        rows = NewRows(inputs, *fit_outputs(runner, parts, uses, states, training.seed))
    return Trained(rows, int(met.sum()), int(np.count_nonzero(met[known:] == 0)), dropped)
