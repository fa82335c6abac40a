"""Bits per byte of two causal models on the same passages, and how sure the difference is."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tokstage.extras import optional_module
from tokstage.learn.pruning import Array
from tokstage.models.loading import require_finite

_RESAMPLES, _FEWEST_RESAMPLED = 2000, 8
_LOGITS_AT_ONCE = 256  # positions

Item = TypeVar("Item")


class Score(NamedTuple):
    ids: int
    bits_per_byte: float


class FolderScores(NamedTuple):
    folder: str
    passages: int
    bytes: int
    original: Score
    grown: Score
    ids_saved: float
    """As a share."""
    loss: float
    """The share by which the grown model's bits per byte are more."""
    interval: tuple[float, float]
    """Of the loss, at 95%, by resampling the passages."""

    def is_within(self, percent: float | None) -> bool:
        return percent is None or self.loss <= percent / 100

    def summary(self) -> str:
        doubt = "95% interval: {:+.2%} to {:+.2%}".format(*self.interval)
        if self.passages < _FEWEST_RESAMPLED:
            doubt = "on too few passages for an interval"
        return f"{self.ids_saved:.1%} fewer IDs, and {self.loss:+.2%} in bits per byte ({doubt})"


def shuffled(passages: Sequence[Item]) -> list[Item]:
    """Always alike, so that the first few stand for all. The starts of documents would not: they
    hold the headers, which new tokens shorten and training learns more than other text."""
    return [passages[at] for at in np.random.default_rng(0).permutation(len(passages))]


def bits_of(model: Any, ids: Array, is_counted: Array, name: str) -> tuple[int, float]:
    """How many of the IDs count, and the bits that those take. The first never does."""
    torch = optional_module("torch", "models")
    row, places = (torch.tensor(e, device=model.device) for e in (ids, np.flatnonzero(is_counted)))
    logits, nats = model(row[None], use_cache=False).logits[0], 0.0
    for at in places.split(_LOGITS_AT_ONCE):
        require_finite(some := logits[at - 1].float(), name)
        nats += torch.nn.functional.cross_entropy(some, row[at], reduction="sum").item()
    return len(places), nats / math.log(2)


def folder_scores(folder: str, size: int, *results: Sequence[tuple[int, float]]) -> FolderScores:
    """Of so many bytes. `results` are what `bits_of` gave for each passage, for both models."""
    ids, bits = np.moveaxis(np.array(results), -1, 0)
    passages = ids.shape[1]
    resamples = np.random.default_rng(0).integers(passages, size=(_RESAMPLES, passages))
    original_bits, grown_bits = bits[:, resamples].sum(-1)
    low, high = np.quantile(grown_bits / original_bits - 1, [0.025, 0.975]).tolist()
    before, after = (
        Score(int(a.sum()), float(b.sum() / size)) for a, b in zip(ids, bits, strict=True)
    )
    saved, loss = 1 - after.ids / before.ids, after.bits_per_byte / before.bits_per_byte - 1
    return FolderScores(folder, passages, size, before, after, saved, loss, (low, high))
