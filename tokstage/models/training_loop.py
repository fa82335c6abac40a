"""The one loop that trains a grown model. Its batches and its step are given to it."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from tokstage.corpus.reader import Dropped, Progress
from tokstage.formats.weights import Role
from tokstage.learn.pruning import Array
from tokstage.models.patching import Deltas
from tokstage.models.rows import Table

Batch = TypeVar("Batch")
_COOL_DOWN = 0.5  # of the training


class Trained(NamedTuple):
    rows: Mapping[Role, Table]
    met: Array
    """How often training met each row, up to the highest that it did."""
    dropped: Dropped
    deltas: Deltas


UNTRAINED = Trained({}, np.zeros(0, np.int64), Dropped(), {})


class Budget(NamedTuple):
    """Training ends with the first of these that is spent."""

    steps: float = math.inf
    ids: float = math.inf
    minutes: float = math.inf


def run_training(
    step: Callable[[Batch, float], Array],
    batches: Iterator[Batch],
    budget: Budget,
    progress: Progress | None,
) -> Array:
    """`step` takes a batch and the pace, which falls from 1 to nearly 0, and gives the batch's
    rows. The result counts those."""
    met, started, steps, done = np.zeros(0, np.int64), time.monotonic(), 0, 0.0
    while done < 1:
        rows = step(next(batches), min((1 - done) / _COOL_DOWN + 0.02, 1))
        counts = np.bincount(rows.ravel(), minlength=len(met))
        counts[: len(met)] += met
        met, steps, minutes = counts, steps + 1, (time.monotonic() - started) / 60
        done = max(steps / budget.steps, met.sum() / budget.ids, minutes / budget.minutes)
        if progress:
            progress(int(met.sum()), int(met.sum() / min(done, 1)))
    return met
