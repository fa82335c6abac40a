"""How likely a run of IDs is in more text like some corpus: pairs, smoothed by Witten and Bell."""

from collections.abc import Iterable, Sequence

import numpy as np

from tokstage.engine.interface import Ids
from tokstage.learn.sequences import Array

_MOST_IDS = 1 << 24


class Likelihood:
    def __init__(self, blocks: Iterable[Ids], size: int) -> None:
        """Learns from the start of `blocks`, whose IDs are below `size`."""
        held = bytearray()
        for block in blocks:
            if len(held) >= 4 * _MOST_IDS:
                break
            held += block
        ids = np.frombuffer(held, np.uint32).astype(np.int64)
        self._size, self._uses = size, np.bincount(ids, minlength=size)
        self._pairs, self._counts = np.unique(
            np.r_[ids[:-1] * size + ids[1:], size**2], return_counts=True
        )
        self._followers = np.bincount(self._pairs[:-1] // size, minlength=size)
        leaders = np.bincount(self._pairs[:-1] % size, minlength=size)
        self._as_newcomer = leaders / max(leaders.sum(), 1)

    def rates(self, runs: Sequence[Sequence[int]]) -> Array:
        """How often each would begin at a position. One use of an ID says nothing."""
        lengths = np.fromiter(map(len, runs), np.int64)
        ids = np.array([id for run in runs for id in run], np.int64)
        before, starts = np.roll(ids, 1), np.cumsum(lengths) - lengths
        at = np.searchsorted(self._pairs, before * self._size + ids)
        seen = np.where(self._pairs[at] == before * self._size + ids, self._counts[at], 0)
        kinds = self._followers[before]
        steps = (seen + kinds * self._as_newcomer[ids]) / np.maximum(self._uses[before] + kinds, 1)
        steps[starts] = (self._uses[ids[starts]] - 1).clip(0) / max(self._uses.sum(), 1)
        rates: Array = np.multiply.reduceat(steps, starts)
        return rates
