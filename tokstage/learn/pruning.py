"""The loop that prunes candidates for tokens, which every learner with a sample runs.

Each round scores all candidates on the text, given those that are kept now, and keeps the best.
Ties are broken by order, so every machine learns the same.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokstage.engine import current_engine
from tokstage.engine.interface import BARRIER, Passages, Pool, Search
from tokstage.threads import map_at_once

Array = NDArray[Any]
USES, PLACES = 2, 3
"""The columns of `weigh` that count a candidate's uses, and the passages that they are in."""
REPEAT = 0.5
"""The worth of a use after the first in one place, which says less about other text."""


class Round(NamedTuple):
    size: int
    """The most that it keeps."""
    newcomers: int = 0
    """So many of those that were not kept may come in."""
    fill: int = 0
    """And more, if fewer than this many of the kept ones have a score."""


class Pruned(NamedTuple):
    kept: Array
    """Indices of candidates, the best first."""
    scores: Array
    """Of all candidates, in the last round."""


class Scorer(ABC):
    newcomer_discount: float = 1
    """Newcomers are each scored as if they came alone, and then get in each other's way."""

    @abstractmethod
    def scores(self, kept: Array) -> Array:
        """What the text would lose without each kept candidate, and gain with each other one."""

    @abstractmethod
    def contenders(self, ranks: Array, kept: Array) -> Array:
        """Those that may stay, in the order that breaks ties. It may first change `ranks`."""


def prune(scorer: Scorer, kept: Array, rounds: Iterable[Round]) -> Pruned:
    for size, newcomers, fill in rounds:
        scores = scorer.scores(kept)
        ranks = np.zeros_like(scores)
        ranks[kept] = scores[kept]
        waiting = np.flatnonzero(scores > np.maximum(ranks, 0))
        entering = ranked(scores, waiting, max(newcomers, fill - int(np.count_nonzero(ranks > 0))))
        ranks[entering] = scores[entering] * scorer.newcomer_discount
        kept = ranked(ranks, scorer.contenders(ranks, kept), size)
    return Pruned(kept, scores)


def ranked(scores: Array, indices: Array, limit: int | None = None) -> Array:
    """The indices by falling score. Of equal ones, the earlier comes first."""
    if limit is not None and 0 < limit < len(indices):  # sorting fewer is faster
        indices = indices[scores[indices] >= np.partition(scores[indices], -limit)[-limit]]
    return indices[best(scores[indices], limit)]


def best(scores: Array, limit: int | None = None) -> Array:
    """The indices of the highest scores, highest first, and in order where they are equal.

    A stable sort would take several times as long as these two, which NumPy does in vectors.
    """
    order = np.argsort(-scores)
    falling = scores[order]
    ranks = np.cumsum(falling != np.roll(falling, 1))
    indices: Array = np.sort(ranks << 32 | order)[:limit] & 0xFFFFFFFF
    return indices


def weigh(pool: Pool, passages: Passages) -> Array:
    """A row for each candidate, with the four columns of `Engine.weigh`."""
    return np.frombuffer(current_engine().weigh(pool, passages), np.int64).reshape(-1, 4)


def trust(places: Any, first: float) -> Any:
    """The share of its worth that a candidate keeps if it is in so many places. What was seen in
    one may never come again, so that one counts as `first`."""
    return (places - (1 - first)) / np.maximum(places, 1)


@dataclass(frozen=True)
class Sequences:
    """Slices of one array, in which some ID follows each of them."""

    source: Array
    starts: Array
    lengths: Array

    @classmethod
    def between_barriers(cls, source: Array) -> "Sequences":
        ends = np.flatnonzero(source == BARRIER)
        lengths = np.diff(ends, prepend=-1) - 1
        return cls(source, ends - lengths, lengths)

    @classmethod
    def of(cls, sequences: Iterable[Sequence[int]]) -> "Sequences":
        ids = chain.from_iterable((*sequence, BARRIER) for sequence in sequences)
        return cls.between_barriers(np.fromiter(ids, np.uint32))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: Array | slice) -> "Sequences":
        return Sequences(self.source, self.starts[chosen], self.lengths[chosen])

    def __add__(self, other: "Sequences") -> "Sequences":
        return Sequences.between_barriers(np.concatenate([self.separated(), other.separated()]))

    def flat(self) -> Array:
        """All their IDs, end to end."""
        shifts = self.starts - (np.cumsum(self.lengths) - self.lengths)
        ids: Array = self.source[np.repeat(shifts, self.lengths) + np.arange(self.lengths.sum())]
        return ids

    def separated(self) -> Array:
        """All their IDs, with a barrier after each sequence."""
        ids = Sequences(self.source, self.starts, self.lengths + 1).flat()
        ids[np.cumsum(self.lengths + 1) - 1] = BARRIER
        return ids

    def tuples(self) -> list[tuple[int, ...]]:
        ids, ends = self.flat().tolist(), np.cumsum(self.lengths).tolist()
        return [tuple(ids[start:end]) for start, end in zip([0, *ends], ends, strict=False)]


class Frequent(NamedTuple):
    sequences: Sequences
    uses: Array
    places: Array

    def shortest_first(self) -> "Frequent":
        order = np.argsort(self.sequences.lengths.astype(np.uint8), kind="stable")
        return Frequent(self.sequences[order], self.uses[order], self.places[order])


def frequent_sequences(search: Search, threads: int = 1) -> Frequent:
    """In the order of their IDs."""
    find = current_engine().find_sequences
    shares = map_at_once(lambda share: find(search, share, threads), range(threads), threads)
    rows = np.concatenate([np.frombuffer(each, np.int64) for each in shares])
    starts, lengths, uses, places = rows.reshape(-1, 4).T
    return Frequent(Sequences(search.ids, starts, lengths), uses, places)


def as_weights(counts: Array) -> Array:
    """Counts as uint32, all scaled down if any would not fit."""
    shift = max(int(counts.max(initial=0)).bit_length() - 32, 0)
    weights: Array = np.maximum(counts >> shift, 1).astype(np.uint32)
    return weights
