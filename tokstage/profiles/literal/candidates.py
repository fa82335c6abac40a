"""Finds candidate strings in a text, and scores them by the IDs that they save there."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from math import ceil
from typing import NamedTuple

import numpy as np

from tokstage.engine import current_engine
from tokstage.engine.interface import BARRIER, Passages, Pool, Search, Slices
from tokstage.learn.pruning import (
    PLACES,
    REPEAT,
    Array,
    Round,
    Scorer,
    best,
    frequent_sequences,
    prune,
    ranked,
    trust,
    weigh,
)
from tokstage.threads import map_at_once

END = b"\xff"
"""Follows each passage. No UTF-8 holds it, so no candidate reaches across."""

_SMALLEST_SHARE = 256 << 10
# Rivals that are scored each alone would all come in together, and then all leave together.
_MOMENTUM = 0.3
_PLACE = 1500  # IDs; about a passage
_ALMOST_ONE = 0.999  # so that of two sequences that would save alike, the shorter comes first
_FIRST_PASSAGE = 0.05
# New text breaks off inside tokens, so a string is worth a little wherever it occurs.
_ANYWHERE = 0.1
_MOST_ANYWHERE = 1000


class WeightedText(NamedTuple):
    """Passages that count alike."""

    passages: Sequence[bytes]
    scale: float = 1
    """They stand for so many times as much text."""
    weights: Array | None = None
    """For units: how often each occurred."""
    documents: Sequence[int] | None = None
    """Which document each is from, with equal ones together. By default, each is its own."""

    def first_part(self, share: float) -> "WeightedText":
        """Which then stands for all of it. Units stay whole, as does text whose documents count."""
        if share >= 1 or self.weights is not None or self.documents is not None:
            return self
        return WeightedText(self.passages[: ceil(share * len(self.passages))], self.scale / share)


class Share(NamedTuple):
    """The passages that one thread works on. They are whole documents."""

    data: memoryview
    start: int
    """Where that lies in all the text."""
    ends: Array
    weights: Array
    document_ends: Array
    scale: float


@dataclass(frozen=True)
class Evidence:
    data: bytes
    shares: list[Share]
    are_units: bool
    """Whether each passage is a unit that counts many times over, and not a stretch of text."""
    threads: int

    @classmethod
    def of(cls, weighted: Sequence[WeightedText], threads: int) -> "Evidence":
        data = END.join([*chain.from_iterable(text.passages for text in weighted), b""])
        shares: list[Share] = []
        for text in weighted:
            shares += _shares(text, data, sum(len(each.data) for each in shares), threads)
        return cls(data, shares, all(text.weights is not None for text in weighted), threads)

    @property
    def scale(self) -> float:
        """That of the largest share of the text, in which all scores are given."""
        sizes: Counter[float] = Counter()
        for each in self.shares:
            sizes[each.scale] += len(each.data)
        return sizes.most_common(1)[0][0]

    @cached_property
    def _passage_ends(self) -> Array:
        return np.concatenate([each.ends + np.uint32(each.start) for each in self.shares])

    def heaviest_first(self) -> Slices:
        """Its passages."""
        order = best(np.concatenate([each.weights for each in self.shares]).astype(np.int64))
        starts = np.r_[np.uint32(0), self._passage_ends[:-1]]
        return Slices(self.data, starts[order], self._passage_ends[order] - np.uint32(len(END)))

    def sequences(self, tokens: Sequence[bytes], usable: Array, longest: int, floor: int) -> Slices:
        """What recurs among the tokens that now cover the text, the most promising first. Only
        `usable` tokens are in a sequence."""
        finder, lengths = current_engine().finder(tokens), lengths_of(tokens)
        names = np.where(usable, np.arange(1, len(tokens) + 1), BARRIER).astype(np.uint32)

        def cover(share: Share) -> tuple[Array, Array]:
            ids = np.asarray(finder.cover(share.data), np.intp)
            ends = np.cumsum(lengths.take(ids), dtype=np.uint32)
            ends += share.start
            return names.take(ids), ends

        covers = map_at_once(cover, self.shares, self.threads)
        ids, ends = (np.concatenate(column) for column in zip(*covers, strict=True))
        search = Search(ids, self._weights_at(ends), longest, floor, _PLACE)
        found, uses, places = frequent_sequences(search, self.threads)

        # Twice the worth of the uses after the first, if those in one place count half.
        worth = 2 * (uses - 1) if self.are_units else uses + places - 2
        starts = np.where(found.starts, ends[found.starts - 1], np.uint32(0))
        stops = ends[found.starts + found.lengths - 1]
        order = _roughly_best(worth * (found.lengths - _ALMOST_ONE))
        return Slices(self.data, starts[order], stops[order])

    def _weights_at(self, ends: Array) -> Array | None:
        """For each token of a cover. None if all count once."""
        scale = self.scale
        if not self.are_units and all(each.scale == scale for each in self.shares):
            return None
        weights = np.concatenate([each.weights * (each.scale / scale) for each in self.shares])
        sizes = np.diff(np.searchsorted(ends, self._passage_ends), prepend=-1)
        return np.repeat(weights.clip(1, 2**32 - 1).astype(np.uint32), sizes)


def _roughly_best(scores: Array) -> Array:
    """As `best` ranks them in 32 bits. None is negative, so they sort as their bits do."""
    falling = ~scores.astype(np.float32).view(np.uint32)
    keys = falling.astype(np.uint64) << np.uint64(32) | np.arange(len(scores), dtype=np.uint64)
    return np.sort(keys).astype(np.uint32)


def slices_of(strings: Collection[bytes]) -> Slices:
    lengths = lengths_of(strings)
    stops = np.cumsum(lengths, dtype=np.uint32)
    return Slices(b"".join(strings), stops - lengths, stops)


def lengths_of(strings: Collection[bytes]) -> Array:
    return np.fromiter(map(len, strings), np.uint32, len(strings))


def _shares(text: WeightedText, data: bytes, start: int, threads: int) -> Iterator[Share]:
    """The text's passages lie in `data` from `start` on."""
    count = len(text.passages)
    bounds = np.r_[0, np.cumsum(lengths_of(text.passages), dtype=np.int64)] + np.arange(count + 1)
    weights = np.ones(count, np.uint32) if text.weights is None else text.weights
    firsts: Array = np.arange(count + 1)  # the passages that start a document, and the end
    if text.documents is not None:
        firsts = np.flatnonzero(np.diff(np.array(text.documents, np.int64), prepend=-1, append=-2))
    wanted = min(threads, bounds[-1] // _SMALLEST_SHARE + 1)
    cuts = np.searchsorted(bounds[firsts], np.arange(wanted + 1) * bounds[-1] // wanted)
    for low, high in pairwise(cuts):
        first, last = firsts[low], firsts[high]
        yield Share(
            memoryview(data)[start + bounds[first] : start + bounds[last]],
            start + int(bounds[first]),
            (bounds[first + 1 : last + 1] - bounds[first]).astype(np.uint32),
            weights[first:last],
            (bounds[firsts[low + 1 : high + 1]] - bounds[first]).astype(np.uint32),
            text.scale,
        )


class Selection(NamedTuple):
    """Both from the best to the worst."""

    winners: list[bytes]
    others: Iterator[bytes]


class _Characters(NamedTuple):
    """Among candidates."""

    alone: Array
    """Those that are one character. Counting has shown that they are common enough."""
    holders: Array
    held: Array
    """For each of the holders, a candidate that is one of its characters."""


class StringScorer(Scorer):
    """Uses only operations that IEEE 754 fixes, so every machine learns the same."""

    def __init__(
        self,
        evidence: Evidence,
        fixed: Sequence[bytes],
        candidates: Sequence[bytes],
        min_count: int,
        min_documents: int = 1,
    ) -> None:
        """`fixed` are the tokens that there are already. A candidate's characters must be among
        either."""
        self._evidence = evidence
        self._strings, self._fixed = [*fixed, *candidates], len(fixed)
        self._lengths = lengths_of(self._strings)
        finder = current_engine().finder(self._strings)

        # With its last byte spoiled, a string is matched by its longest proper prefix.
        ends = np.cumsum(self._lengths)
        spoiled = np.frombuffer(bytearray().join(self._strings), np.uint8)
        spoiled[(ends - 1)[self._lengths > 1]] = ord(END)
        self._shorter = np.asarray(finder.longest(spoiled.data))[ends - self._lengths]
        self._shorter[self._lengths == 1] = np.flatnonzero(self._lengths == 1)

        self._passages = map_at_once(
            lambda each: Passages(np.asarray(finder.longest(each.data)), each.ends, each.weights),
            evidence.shares,
            evidence.threads,
        )
        self._least_uses = min_count / evidence.scale
        self._min_documents = min_documents
        self._last: Array | None = None

    def prune(self, favourites: int, size: int, rounds: int) -> Selection:
        """Starts with the first candidates kept, and ends with at most `size`."""

        def round_with(left: int) -> Round:
            # The last round only mends what the one before it upset.
            remaining = max(left - 1, 0) / (rounds - 1)
            excess = max(favourites - size, 0) * remaining * np.sqrt(np.sqrt(remaining))
            return Round(size + int(excess), size // (10 if left else 20) + 1, size + int(excess))

        kept, scores = prune(self, np.arange(favourites), map(round_with, reversed(range(rounds))))
        others = ranked(scores, np.setdiff1d(np.flatnonzero(scores > 0), kept, assume_unique=True))
        return Selection(list(self._texts(kept)), self._texts(others))

    def _texts(self, candidates: Array) -> Iterator[bytes]:
        return map(self._strings.__getitem__, (candidates + self._fixed).tolist())

    def scores(self, kept: Array) -> Array:
        chosen = np.arange(len(self._strings)) < self._fixed
        chosen[kept + self._fixed] = True
        pool = Pool(self._lengths, self._shorter, chosen.astype(np.uint32))
        by_scale, usual = self._weighed(pool, self._passages), self._evidence.scale
        scaled = sum(totals * (scale / usual) for scale, totals in by_scale.items())
        first_savings, repeat_savings, uses, _ = np.transpose(scaled)
        places = sum(totals[:, PLACES] for totals in by_scale.values())  # a weight adds no evidence
        savings = first_savings * trust(places, _FIRST_PASSAGE) + repeat_savings * REPEAT
        scores = savings + self._worth_anywhere
        # Of two strings that save alike, the shorter is the likelier in other text.
        scores /= np.sqrt(np.sqrt(self._lengths))
        is_common = uses >= self._least_uses
        is_common[self._characters.alone + self._fixed] = True  # however many other tokens hold it
        if self._min_documents > 1:
            is_common &= self._documents_with(pool) >= self._min_documents
        if self._last is not None:
            scores = scores * (1 - _MOMENTUM) + self._last * _MOMENTUM
        self._last = np.where(is_common, scores, 0)
        return self._last[self._fixed :]

    def _weighed(self, pool: Pool, passages: Sequence[Passages]) -> dict[float, Array]:
        """The sums for each scale. They are whole numbers, so the threads change nothing."""
        totals: dict[float, Array] = {}
        sums = map_at_once(lambda each: weigh(pool, each), passages, self._evidence.threads)
        for each, rows in zip(self._evidence.shares, sums, strict=True):
            totals[each.scale] = totals[each.scale] + rows if each.scale in totals else rows
        return totals

    def _documents_with(self, pool: Pool) -> Array:
        documents = [
            Passages(own.longest, each.document_ends, np.ones_like(each.document_ends))
            for own, each in zip(self._passages, self._evidence.shares, strict=True)
        ]
        by_scale = self._weighed(pool, documents)
        return np.asarray(sum(totals[:, PLACES] for totals in by_scale.values()))

    def contenders(self, ranks: Array, kept: Array) -> Array:
        """A character ranks above every string that holds it."""
        _, holders, characters = self._characters
        np.maximum.at(ranks, characters, np.nextafter(ranks[holders], 2 * ranks[holders]))
        return np.flatnonzero(ranks > 0)

    @cached_property
    def _worth_anywhere(self) -> Array:
        tally, size, threads = current_engine().tally, len(self._strings), self._evidence.threads
        tallies = map_at_once(lambda each: tally(each.longest, size), self._passages, threads)
        occurrences = np.array(tallies, np.int64).sum(0)
        order = np.argsort(self._lengths.astype(np.uint8), kind="stable")
        by_length = np.split(order, np.cumsum(np.bincount(self._lengths)))
        for longer in reversed(by_length[2:]):
            np.add.at(occurrences, self._shorter[longer], occurrences[longer])
        worth: Array = _ANYWHERE * np.sqrt(np.minimum(occurrences, _MOST_ANYWHERE))
        return worth

    @cached_property
    def _characters(self) -> _Characters:
        text = b"\0".join([b"", *self._strings[self._fixed :], b""]).decode()
        points = np.frombuffer(text.encode("utf-32-le"), "<u4")
        at = np.flatnonzero(points > 127)
        holders = np.cumsum(points == 0, dtype=np.int32)[at] - 1
        is_alone = (points[at - 1] == 0) & (points[at + 1] == 0)
        candidate_for = np.full(points.max() + 1, -1)
        candidate_for[points[at[is_alone]]] = holders[is_alone]
        is_held = ~is_alone & (candidate_for[points[at]] >= 0)
        return _Characters(holders[is_alone], holders[is_held], candidate_for[points[at[is_held]]])
