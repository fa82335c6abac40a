"""Finds phrases of whole pre-tokens, and shares the room between them and the merges."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from tokstage.engine.interface import Passages, Pool
from tokstage.learn.pruning import (
    PLACES,
    REPEAT,
    USES,
    Array,
    Round,
    Scorer,
    best,
    prune,
    trust,
    weigh,
)
from tokstage.profiles.adopted.merges import FIRST_DOCUMENT, Merge, TokenStream, WeightedStream

MOST_PRE_TOKENS = 4
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_POOL_FACTOR, _LEAST_POOL = 10, 5000
# For each round, how many it keeps, as a multiple of the room.
_ROUNDS = (2, 1.6, 1.3, 1.15, 1.05, 1, 1, 1, 1, 1)
# In IDs saved: the cost of a nat that the model must guess early, and of a use of a merge.
_GUESS_COST, _MERGE_COST = 0.15, 0.3


class Run(NamedTuple):
    """All the runs of so many pre-tokens."""

    length: int
    at: Array
    """Where each starts."""
    hashes: Array


def runs_in(pre_tokens: Array, goes_on: Callable[[Run], Array] | None = None) -> Iterator[Run]:
    """Of each length from 1. `goes_on` tells which of them to give, and to make longer."""
    at = np.flatnonzero(pre_tokens)  # the last is a gap
    run = Run(1, at, pre_tokens[at].astype(np.uint64))
    while len(run.at):
        if goes_on:
            chosen = goes_on(run)
            run = Run(run.length, run.at[chosen], run.hashes[chosen])
        yield run
        following = pre_tokens[run.at + run.length]
        at, hashes = run.at[following > 0], run.hashes[following > 0] * _MIXER
        hashes = (hashes ^ hashes >> np.uint64(29)) + following[following > 0].astype(np.uint64)
        run = Run(run.length + 1, at, hashes)


def short_runs_in(stream: TokenStream) -> Iterator[Run]:
    """Those that can be phrases in plain text."""
    return islice(runs_in(stream.pre_tokens), 1, MOST_PRE_TOKENS)


class Candidates(NamedTuple):
    """In columns, the most promising first."""

    hashes: Array
    firsts: Array
    """The first pre-token of a place where it occurs."""
    lengths: Array
    """In pre-tokens."""

    def only(self, chosen: Array) -> "Candidates":
        return Candidates(*(column[chosen] for column in self))


NO_CANDIDATES = Candidates(np.zeros(0, np.uint64), np.zeros(0, np.int64), np.zeros(0, np.int64))


def candidates_in(stream: TokenStream, weights: Array, size: int) -> Candidates:
    """Many more than `size`, for pruning."""
    limit, levels = max(_POOL_FACTOR * size, _LEAST_POOL), [(*NO_CANDIDATES, np.zeros(0))]
    for length, at, hashes in short_runs_in(stream):
        order = np.argsort(hashes)
        at, hashes = at[order], hashes[order]
        starts = np.flatnonzero(np.r_[len(at) > 0, hashes[1:] != hashes[:-1]])
        totals = np.r_[0, np.cumsum(weights[stream.documents[stream.starts[at]]])]
        bounds = np.r_[starts, len(at)]
        promises = np.diff(totals[bounds]) * (np.diff(bounds) > 1) * np.sqrt(length - 1)
        top = best(promises, min(limit, int(np.count_nonzero(promises))))
        levels.append(
            (hashes[starts[top]], at[starts[top]], np.full(len(top), length), promises[top])
        )
    *columns, promises = map(np.concatenate, zip(*levels, strict=True))
    return Candidates(*columns).only(best(promises, limit))


def worth_to_a_model(
    stream: TokenStream, candidates: Candidates, frequencies: Sequence[float]
) -> Array:
    """What each ID that a candidate saves is worth, where a merge's is worth 1.

    A model must guess a phrase's later words before it has read the first, which is hard where
    that has many other sequels. And it pays in all other text that has the phrase, at these
    `frequencies`, where nothing is gained.
    """
    uses = np.zeros(len(candidates.hashes))
    for length, _, hashes in short_runs_in(stream):
        distinct, counts = np.unique(hashes, return_counts=True)
        own = candidates.lengths == length
        uses[own] = counts[np.searchsorted(distinct, candidates.hashes[own])]
    starts, ends = stream.starts[[candidates.firsts, candidates.firsts + candidates.lengths]]
    guessed = np.log(np.bincount(stream.ids)[stream.ids[starts]] / uses) / (ends - starts - 1)
    elsewhere = np.asarray(frequencies) * len(stream.ids) / uses
    return np.asarray((1 - _GUESS_COST * guessed - elsewhere).clip(min=0) / (1 - _MERGE_COST))


class PhraseScorer(Scorer):
    """The merges come first among its candidates. In its pool, 0 stands for any single token, and
    phrase i is i + 1."""

    newcomer_discount = 0.75
    worth: Array | float = 1
    """Of an ID that each phrase saves."""

    def __init__(
        self,
        evidence: WeightedStream,
        runs: Iterable[Run],
        candidates: Candidates,
        is_fixed: Array,
        merges: Sequence[Merge],
    ) -> None:
        stream, self._weights, self._floor = evidence
        self._stream, self._candidates = stream, candidates
        self._is_fixed, self._merges = is_fixed, merges
        self._longest = np.zeros(len(stream.starts), np.uint32)
        self._shorter = np.zeros(len(candidates.hashes) + 1, np.uint32)
        for length, at, hashes in runs:
            own = np.flatnonzero(candidates.lengths == length)
            if len(own):
                self._shorter[own + 1] = self._longest[candidates.firsts[own]]
                own = own[np.argsort(candidates.hashes[own])]
                found = own[np.searchsorted(candidates.hashes[own], hashes).clip(max=len(own) - 1)]
                is_one = candidates.hashes[found] == hashes
                self._longest[at[is_one]] = found[is_one] + 1

    def prune(self, room: int) -> tuple[int, Array]:
        """How many of the merges stay, and which phrases, the best first."""
        first = len(self._merges)
        phrases = np.arange(min(_ROUNDS[0] * room + self._is_fixed.sum(), len(self._is_fixed)))
        rounds = (
            Round(int(n * room), room // (10 if n > 1 else 40) + 1, room - first) for n in _ROUNDS
        )
        kept, _ = prune(self, np.r_[np.arange(first // 4), phrases + first], rounds)
        return int(np.count_nonzero(kept < first)), kept[kept >= first] - first

    def contenders(self, ranks: Array, kept: Array) -> Array:
        """A merge has the score that it was found with, and needs those before it."""
        ranks[: len(self._merges)] = np.minimum.accumulate([merge.score for merge in self._merges])
        return np.flatnonzero(ranks > 0)

    def scores(self, kept: Array) -> Array:
        weighed = self._weigher(kept)
        first_savings, repeat_savings, uses, documents = weighed(self._weights)[1:].T
        if self._weights.max() > 1:
            documents = weighed(np.ones_like(self._weights))[1:, PLACES]
        is_common = (uses >= self._floor.uses) & (documents >= self._floor.documents)
        is_common &= self._saves_enough(first_savings + repeat_savings, uses)
        savings = (first_savings + REPEAT * repeat_savings) * trust(documents, FIRST_DOCUMENT)
        savings *= self.worth
        return np.append(np.zeros(len(self._merges)), savings * (is_common & ~self._is_fixed))

    def _saves_enough(self, saved: Array, uses: Array) -> Array | bool:
        return True

    def ids_with(self, kept: Array) -> int:
        """How many the text takes, with its weights."""
        return int(self._weigher(kept)(self._weights)[self._chosen(kept), USES].sum())

    def _chosen(self, kept: Array) -> Array:
        """Of the pool."""
        first, chosen = len(self._merges), np.r_[True, self._is_fixed]
        chosen[kept[kept >= first] - first + 1] = True
        return np.asarray(chosen)

    def _weigher(self, kept: Array) -> Callable[[Array], Array]:
        """Takes a weight for each document, and gives what `weigh` does."""
        stream, (_, firsts, lengths) = self._stream, self._candidates
        is_left = np.ones(len(stream.ids), bool)
        for merge in self._merges[: int(np.count_nonzero(kept < len(self._merges)))]:
            is_left[merge.absorbed] = False
        before = np.r_[0, np.cumsum(is_left, dtype=np.int32)]
        starts = np.r_[before[stream.starts], before[-1]]
        longest = np.zeros(starts[-1], np.uint32)
        longest[starts[:-1]] = self._longest
        ends = before[np.searchsorted(stream.documents, np.arange(len(self._weights)), "right")]
        pool = Pool(
            np.r_[1, starts[firsts + lengths] - starts[firsts]].astype(np.uint32),
            self._shorter,
            self._chosen(kept).astype(np.uint32),
        )
        return lambda weights: weigh(
            pool, Passages(longest, ends.astype(np.uint32), weights.astype(np.uint32))
        )


def texts_of(stream: TokenStream, candidates: Candidates, text: Callable[[int], str]) -> list[str]:
    spans = zip(candidates.firsts.tolist(), candidates.lengths.tolist(), strict=True)
    return ["".join(map(text, stream.pre_tokens[at : at + n].tolist())) for at, n in spans]
