"""The text that candidates are found in and tried on: a sample, or the counted units."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tokstage.engine import current_engine
from tokstage.engine.interface import Search
from tokstage.learn.sequences import BARRIER, Array, best, frequent_sequences
from tokstage.threads import map_at_once

END = b"\xff"
"""Follows each passage. No UTF-8 holds it, so no candidate reaches across."""

_SMALLEST_SLICE = 256 << 10
_PLACE = 1500  # IDs; about a passage


class Slice(NamedTuple):
    """The passages that one thread works on."""

    data: memoryview
    ends: Array
    weights: Array


@dataclass(frozen=True)
class Evidence:
    data: bytes
    slices: list[Slice]
    are_units: bool
    """Whether each passage is a unit that counts many times over, and not a stretch of text."""
    scale: float
    """The corpus is so many times as large."""

    @classmethod
    def of(
        cls, passages: Sequence[bytes], threads: int, weights: Array | None = None, scale: float = 1
    ) -> "Evidence":
        data = END.join([*passages, b""])
        bounds = np.cumsum([0, *map(len, passages)]) + np.arange(len(passages) + 1)
        counted = np.ones(len(passages), np.uint32) if weights is None else weights
        count = min(threads, len(data) // _SMALLEST_SLICE + 1)
        cuts = np.searchsorted(bounds, np.arange(count + 1) * len(data) // count)
        slices = [
            Slice(
                memoryview(data)[bounds[first] : bounds[last]],
                (bounds[first + 1 : last + 1] - bounds[first]).astype(np.uint32),
                counted[first:last],
            )
            for first, last in pairwise(cuts)
        ]
        return cls(data, slices, weights is not None, scale)

    def sequences(
        self, tokens: Sequence[bytes], forbidden: bytes, longest: int, floor: int
    ) -> Iterator[bytes]:
        """What recurs among the tokens that now cover the text, the most promising first."""
        cover, threads = current_engine().finder(tokens).cover, len(self.slices)
        ids = np.concatenate(map_at_once(lambda each: cover(each.data), self.slices, threads))
        ends = np.cumsum(np.fromiter(map(len, tokens), np.uint32)[ids], dtype=np.uint32)
        weights = None
        if self.are_units:
            sizes = np.diff(np.flatnonzero(ids == tokens.index(END)), prepend=-1)
            weights = np.repeat(np.concatenate([each.weights for each in self.slices]), sizes)
        names = [
            id if token.translate(None, forbidden + END) == token else BARRIER
            for id, token in enumerate(tokens, 1)
        ]
        search = Search(np.array(names, np.uint32)[ids], weights, longest, floor, _PLACE)
        found, uses, places = frequent_sequences(search, threads)

        # Twice the worth of the uses after the first, if those in one place count half.
        worth = 2 * (uses - 1) if self.are_units else uses + places - 2
        order = best(worth * (found.lengths - 1), len(worth))
        firsts = found.starts[order]
        starts = np.where(firsts, ends[firsts - 1], 0)
        stops = ends[firsts + found.lengths[order] - 1]
        return (self.data[start:stop] for start, stop in zip(starts.data, stops.data, strict=True))
