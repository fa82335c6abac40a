"""The one loop that trains a grown model. Its batches and its step are given to it."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from tokstage.corpus.reader import Dropped, Progress
from tokstage.learn.pruning import Array
from tokstage.models.checkpoint import Checkpoint, Position, State
from tokstage.models.examples import Example
from tokstage.models.rows import TrainedRows

_COOL_DOWN = 0.5  # of the training
_LOG_EVERY = 30  # seconds


class Step(Protocol):
    @property
    def state(self) -> State:
        """All that training changes."""

    def __call__(self, batch: Any, number: int, pace: float) -> tuple[Array, float]:
        """Gives the batch's rows and its loss. Steps are numbered from 1, and the pace falls from
        1 to nearly 0."""

    def rows(self) -> TrainedRows:
        """After the last step."""


class Budget(NamedTuple):
    """Training ends with the first of these that is spent."""

    steps: float = math.inf
    ids: float = math.inf
    seconds: float = math.inf

    def spent_at(self, at: Position) -> float:
        shares = at.steps / self.steps, at.ids / self.ids, at.seconds / self.seconds
        return min(max(shares), 1)


class Plan(NamedTuple):
    step: Step
    batches: Callable[[int], Iterator[Any]]
    """Without end, and without so many at the start."""
    budget: Budget
    data: Sequence[Array]
    """What the batches are made from."""
    held_out: Sequence[Example]
    dropped: Dropped


def run_training(plan: Plan, checkpoint: Checkpoint, progress: Progress | None) -> Position:
    """From where the checkpoint is."""
    step, budget = plan.step, plan.budget
    at = checkpoint.restore(step.state)
    batches, started = plan.batches(at.steps), time.monotonic() - at.seconds
    losses, next_line = [], at.seconds
    while (spent := budget.spent_at(at)) < 1:
        rows, loss = step(next(batches), at.steps + 1, min((1 - spent) / _COOL_DOWN + 0.02, 1))
        met = np.bincount(rows.ravel(), minlength=len(at.met))
        met[: len(at.met)] += at.met
        at = Position(at.steps + 1, time.monotonic() - started, met)
        spent = budget.spent_at(at)
        losses.append(loss)
        if at.seconds >= next_line or spent == 1:
            checkpoint.log(_line(at, spent, float(np.mean(losses))))
            losses, next_line = [], at.seconds + _LOG_EVERY
        if checkpoint.is_due or spent == 1:
            checkpoint.save(step.state, at)
        if progress:
            progress(at.ids, int(at.ids / spent))
    return at


def _line(at: Position, spent: float, loss: float) -> str:
    minutes, seconds = divmod(round(at.seconds / spent - at.seconds), 60)
    done = f"Step {at.steps:,}: {at.ids:,} IDs, {spent:.0%}"
    return f"{done}, loss {loss:.3f}, {minutes} min {seconds:02} s left"
