"""Finds the merges that save most. Each touches only the places where its pair stands."""

import heapq
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tokstage.learn.adopted.evidence import REPEAT, Stream, joined_pairs, pair_keys, trust
from tokstage.learn.sequences import Array

_NONE = -1


class Merge(NamedTuple):
    pair: tuple[int, int]
    score: float
    absorbed: Array
    """The positions of the tokens that it takes into their left neighbours."""


class Floor(NamedTuple):
    """How often, with its weights, and in how many documents a token must occur."""

    places: int = 2
    uses: float = 0
    documents: int = 1


class Merger:
    """A pair's score only falls as others merge, so it is brought up to date when it is on top."""

    def __init__(self, stream: Stream, weights: Array, first_id: int, floor: Floor) -> None:
        """`weights` has one for each document."""
        self._ids, self._documents = stream.ids.copy(), stream.documents
        self._weights, self._next_id, self._floor = weights, first_id, floor
        at, keys = joined_pairs(stream)
        self._after, self._before = np.full((2, len(self._ids)), _NONE, np.int32)
        self._after[at], self._before[at + 1] = at + 1, at
        self._heap: list[tuple[float, int, Array]] = []
        self._offer(at.astype(np.int32), keys)

    def merges(self, is_allowed: Callable[[tuple[int, int]], bool]) -> Iterator[Merge]:
        """The best first. `is_allowed` is asked just before a pair gets the next ID."""
        while self._heap:
            _, key, at = heapq.heappop(self._heap)
            pair = key >> 32, key & 0xFFFFFFFF
            at = self._still_holding(pair, at)
            apart = self._apart(at) if pair[0] == pair[1] and len(at) else at
            if not (score := self._score(apart)):
                continue
            if self._heap and score < -self._heap[0][0]:
                heapq.heappush(self._heap, (-score, key, at))
            elif is_allowed(pair):
                yield Merge(pair, score, self._merge(apart))

    def _offer(self, at: Array, keys: Array) -> None:
        """Each pair enters with the most that it could score."""
        order = np.argsort(keys, kind="stable")
        at, keys = at[order], keys[order]
        bounds = np.flatnonzero(np.diff(keys, prepend=_NONE, append=_NONE))
        totals = np.r_[0, np.cumsum(self._weights[self._documents[at]])]
        enough = np.flatnonzero(np.diff(bounds) >= self._floor.places)
        starts, ends = bounds[enough], bounds[enough + 1]
        columns = totals[starts] - totals[ends], keys[starts], starts, ends
        for most, key, start, end in zip(*(each.tolist() for each in columns), strict=True):
            heapq.heappush(self._heap, (most, key, at[start:end]))

    def _still_holding(self, pair: tuple[int, int], at: Array) -> Array:
        after = self._after[at]
        return np.compress(
            (self._ids[at] == pair[0]) & (after != _NONE) & (self._ids[after] == pair[1]), at
        )

    def _apart(self, at: Array) -> Array:
        """In a run of one token, every other place."""
        steps = np.arange(len(at))
        is_first = np.r_[True, self._after[at[:-1]] != at[1:]]
        return np.compress((steps - np.maximum.accumulate(steps * is_first)) % 2 == 0, at)

    def _score(self, at: Array) -> float:
        if len(at) < self._floor.places:
            return 0
        documents = self._documents[at]
        weights = self._weights[documents]
        firsts = weights[1:][documents[1:] != documents[:-1]]
        uses, first_uses = int(weights.sum()), int(weights[0] + firsts.sum())
        if uses < self._floor.uses or len(firsts) + 1 < self._floor.documents:
            return 0
        return float((first_uses + REPEAT * (uses - first_uses)) * trust(len(firsts) + 1))

    def _merge(self, at: Array) -> Array:
        absorbed: Array = self._after[at]
        beyond = self._after[absorbed]
        self._ids[at], self._ids[absorbed], self._after[at] = self._next_id, _NONE, beyond
        self._before[beyond[beyond != _NONE]] = at[beyond != _NONE]
        self._next_id += 1
        lefts = np.union1d(self._before[at], at[beyond != _NONE])
        lefts = lefts[lefts != _NONE]
        self._offer(lefts, pair_keys(self._ids[lefts], self._ids[self._after[lefts]]))
        return absorbed
