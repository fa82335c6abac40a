"""The text that candidates are found in and tried on: a sample, or the counted units."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from tokstage.engine import current_engine
from tokstage.engine.interface import BARRIER, Search
from tokstage.learn.sequences import Array, best, frequent_sequences
from tokstage.threads import map_at_once

END = b"\xff"
"""Follows each passage. No UTF-8 holds it, so no candidate reaches across."""

_SMALLEST_SLICE = 256 << 10
_PLACE = 1500  # IDs; about a passage


class Body(NamedTuple):
    """Passages that count alike."""

    passages: Sequence[bytes]
    scale: float = 1
    """They stand for so many times as much text."""
    weights: Array | None = None
    """For units: how often each occurred."""
    documents: Sequence[int] | None = None
    """Which document each is from, with equal ones together. By default, each is its own."""


class Slice(NamedTuple):
    """The passages that one thread works on. They are whole documents."""

    data: memoryview
    ends: Array
    weights: Array
    document_ends: Array
    scale: float


@dataclass(frozen=True)
class Evidence:
    data: bytes
    slices: list[Slice]
    are_units: bool
    """Whether each passage is a unit that counts many times over, and not a stretch of text."""
    threads: int

    @classmethod
    def of(cls, bodies: Sequence[Body], threads: int) -> "Evidence":
        data = END.join([*chain.from_iterable(body.passages for body in bodies), b""])
        rest, slices = memoryview(data), []
        for body in bodies:
            for each in _slices(body, rest, threads):
                slices.append(each)
                rest = rest[len(each.data) :]
        return cls(data, slices, all(body.weights is not None for body in bodies), threads)

    @property
    def scale(self) -> float:
        """That of the largest share of the text, in which all scores are given."""
        sizes: Counter[float] = Counter()
        for each in self.slices:
            sizes[each.scale] += len(each.data)
        return sizes.most_common(1)[0][0]

    def sequences(
        self, tokens: Sequence[bytes], forbidden: bytes, longest: int, floor: int
    ) -> Iterator[bytes]:
        """What recurs among the tokens that now cover the text, the most promising first."""
        cover, threads = current_engine().finder(tokens).cover, self.threads
        ids = np.concatenate(map_at_once(lambda each: cover(each.data), self.slices, threads))
        ends = np.cumsum(np.fromiter(map(len, tokens), np.uint32)[ids], dtype=np.uint32)
        weights, scale = None, self.scale
        if self.are_units or any(each.scale != scale for each in self.slices):
            sizes = np.diff(np.flatnonzero(ids == tokens.index(END)), prepend=-1)
            each_weight = np.concatenate(
                [each.weights * (each.scale / scale) for each in self.slices]
            )
            weights = np.repeat(each_weight.clip(1, 2**32 - 1).astype(np.uint32), sizes)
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
        return map(self.data.__getitem__, map(slice, starts.data, stops.data))


def _slices(body: Body, data: memoryview, threads: int) -> Iterator[Slice]:
    """`data` starts with the body's passages."""
    count = len(body.passages)
    bounds = np.cumsum([0, *map(len, body.passages)]) + np.arange(count + 1)
    weights = np.ones(count, np.uint32) if body.weights is None else body.weights
    firsts: Array = np.arange(count + 1)  # the passages that start a document, and the end
    if body.documents is not None:
        firsts = np.flatnonzero(np.diff(np.array(body.documents, np.int64), prepend=-1, append=-2))
    shares = min(threads, bounds[-1] // _SMALLEST_SLICE + 1)
    cuts = np.searchsorted(bounds[firsts], np.arange(shares + 1) * bounds[-1] // shares)
    for low, high in pairwise(cuts):
        first, last = firsts[low], firsts[high]
        yield Slice(
            data[bounds[first] : bounds[last]],
            (bounds[first + 1 : last + 1] - bounds[first]).astype(np.uint32),
            weights[first:last],
            (bounds[firsts[low + 1 : high + 1]] - bounds[first]).astype(np.uint32),
            body.scale,
        )
