"""Finds phrases of whole pre-tokens, and shares the room between them and the merges."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tokstage.engine.interface import Passages, Pool
from tokstage.learn.pruning import PLACES, REPEAT, Array, Round, Scorer, best, prune, trust, weigh
from tokstage.profiles.adopted.merges import FIRST_DOCUMENT, Merge, TokenStream, WeightedStream

MOST_PRE_TOKENS = 4
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_POOL_FACTOR, _LEAST_POOL = 10, 5000
# For each round, how many it keeps, as a multiple of the room.
_ROUNDS = (2, 1.6, 1.3, 1.15, 1.05, 1, 1, 1, 1, 1)


def runs_in(pre_tokens: Array) -> Iterator[tuple[Array, Array]]:
    """For each length from 2: where a run of so many pre-tokens starts, and a hash of it."""
    at = np.flatnonzero(pre_tokens)  # the last is a gap
    hashes = pre_tokens[at].astype(np.uint64)
    for more in range(1, MOST_PRE_TOKENS):
        following = pre_tokens[at + more]
        at, hashes = at[following > 0], hashes[following > 0] * _MIXER
        hashes = (hashes ^ hashes >> np.uint64(29)) + following[following > 0].astype(np.uint64)
        yield at, hashes


class Candidates(NamedTuple):
    """In columns, the most promising first."""

    hashes: Array
    firsts: Array
    """The first pre-token of a place where it occurs."""
    lengths: Array
    """In pre-tokens."""

    def only(self, chosen: Array) -> "Candidates":
        return Candidates(*(column[chosen] for column in self))


def candidates_in(stream: TokenStream, weights: Array, size: int) -> Candidates:
    """Many more than `size`, for pruning."""
    limit, levels = max(_POOL_FACTOR * size, _LEAST_POOL), []
    for length, (at, hashes) in enumerate(runs_in(stream.pre_tokens), 2):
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


class PhraseScorer(Scorer):
    """The merges come first among its candidates. In its pool, 0 stands for any single token, and
    phrase i is i + 1."""

    newcomer_discount = 0.75

    def __init__(
        self,
        evidence: WeightedStream,
        candidates: Candidates,
        is_fixed: Array,
        merges: Sequence[Merge],
    ) -> None:
        stream, self._weights, self._floor = evidence
        self._stream, self._candidates = stream, candidates
        self._is_fixed, self._merges = is_fixed, merges
        self._longest = np.zeros(len(stream.starts), np.uint32)
        self._shorter = np.zeros(len(candidates.hashes) + 1, np.uint32)
        for length, (at, hashes) in enumerate(runs_in(stream.pre_tokens), 2):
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
        first, chosen = len(self._merges), self._is_fixed.copy()
        chosen[kept[kept >= first] - first] = True
        scores = self._savings(chosen, self._merges[: int(np.count_nonzero(kept < first))])
        return np.concatenate([np.zeros(first), np.where(self._is_fixed, 0, scores)])

    def _savings(self, chosen: Array, merges: Sequence[Merge]) -> Array:
        stream, (_, firsts, lengths) = self._stream, self._candidates
        is_left = np.ones(len(stream.ids), bool)
        for merge in merges:
            is_left[merge.absorbed] = False
        before = np.r_[0, np.cumsum(is_left, dtype=np.int32)]
        starts = np.r_[before[stream.starts], before[-1]]
        longest = np.zeros(starts[-1], np.uint32)
        longest[starts[:-1]] = self._longest
        ends = before[np.searchsorted(stream.documents, np.arange(len(self._weights)), "right")]
        pool = Pool(
            np.r_[1, starts[firsts + lengths] - starts[firsts]].astype(np.uint32),
            self._shorter,
            np.r_[True, chosen].astype(np.uint32),
        )

        def weighed(weights: Array) -> Array:
            passages = Passages(longest, ends.astype(np.uint32), weights.astype(np.uint32))
            return weigh(pool, passages)[1:]

        first_savings, repeat_savings, uses, documents = weighed(self._weights).T
        if self._weights.max() > 1:
            documents = weighed(np.ones_like(self._weights))[:, PLACES]
        is_common = (uses >= self._floor.uses) & (documents >= self._floor.documents)
        savings = (first_savings + REPEAT * repeat_savings) * trust(documents, FIRST_DOCUMENT)
        return np.where(is_common, savings, 0)


def texts_of(stream: TokenStream, candidates: Candidates, text: Callable[[int], str]) -> list[str]:
    spans = zip(candidates.firsts.tolist(), candidates.lengths.tolist(), strict=True)
    return ["".join(map(text, stream.pre_tokens[at : at + n].tolist())) for at, n in spans]
