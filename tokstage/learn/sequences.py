"""Finds the sequences of IDs that are worth a token. Stage 2 and Stage 3 both learn this way.

Text is one array of IDs, with a barrier wherever no token may reach across. Everything is in
whole numbers and stable sorts, so that every machine learns the same.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokstage.engine import current_engine
from tokstage.engine.interface import BARRIER, Search
from tokstage.threads import map_at_once

Array = NDArray[Any]
USE = 10
"""The worth of one use of a token."""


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


def frequent_sequences(search: Search, threads: int = 1) -> Frequent:
    """The shortest first, and then in the order of their IDs."""
    find = current_engine().find_sequences
    shares = map_at_once(lambda share: find(search, share, threads), range(threads), threads)
    rows = np.frombuffer(b"".join(shares), np.int64).reshape(-1, 4)
    starts, lengths, uses, places = rows[np.argsort(rows[:, 1].astype(np.uint8), kind="stable")].T
    return Frequent(Sequences(search.ids, starts, lengths), uses, places)


def as_weights(counts: Array) -> Array:
    """Counts as uint32, all scaled down if any would not fit."""
    shift = max(int(counts.max(initial=0)).bit_length() - 32, 0)
    weights: Array = np.maximum(counts >> shift, 1).astype(np.uint32)
    return weights


def best(scores: Array, limit: int) -> Array:
    """The indices of the highest scores, highest first."""
    return np.argsort(-scores, kind="stable")[:limit]


def promise(values: Array, lengths: Array) -> Array:
    """A first guess at each candidate's score. Length counts by its root, since most long
    sequences save less than they seem to, once shorter ones have tokens."""
    guess: Array = values * np.sqrt(100 * (lengths - 1)).astype(np.int64)
    return guess


@dataclass(frozen=True)
class RecipeContest:
    """Candidates compete by encoding a text together, beside the recipes that already exist."""

    text: Array
    existing: Sequences
    first_id: int
    """Above every ID in the text and in any recipe."""
    worth: Callable[[Array, int], Array]
    """Takes the encoded text and the number of IDs; gives the worth of each ID's uses."""

    def narrow(self, candidates: Sequences, size: int, rounds: int) -> tuple[Sequences, Array]:
        """The best `size` and their scores. Each round but the last drops half of the excess."""
        for _ in range(rounds - 1):
            if len(candidates) > size:
                candidates = candidates[
                    best(self._scores(candidates), (len(candidates) + size) // 2)
                ]
        scores = self._scores(candidates)
        winners = best(scores, min(size, int(np.count_nonzero(scores))))
        return candidates[winners], scores[winners]

    def encoder(self, recipes: Sequences) -> Callable[[Array], Array]:
        """Replaces recipe i by the ID `first_id + i`. Of two equal recipes, the first wins."""
        ids = np.arange(self.first_id, self.first_id + len(recipes), dtype=np.uint32)
        ends = np.cumsum(recipes.lengths).astype(np.uint32)
        matcher = current_engine().matcher(recipes.flat(), ends, ids)
        return lambda text: np.frombuffer(matcher.replace(text), np.uint32)

    def _scores(self, candidates: Sequences) -> Array:
        """The worth of each candidate's uses, times the IDs that a use would add without it."""
        recipes = self.existing + candidates
        encode, id_count = self.encoder(recipes), self.first_id + len(recipes)
        worth = self.worth(encode(self.text), id_count)
        own = slice(self.first_id + len(self.existing), None)

        # Without itself, a candidate would be the longest shorter match, and then the rest.
        source, starts, lengths = candidates.source, candidates.starts, candidates.lengths
        shortened = Sequences(source, starts, lengths - 1)
        matches = Sequences.between_barriers(encode(shortened.separated()))
        heads = matches.source[matches.starts].astype(np.int64)
        is_recipe = heads >= self.first_id
        covered = np.where(is_recipe, recipes.lengths[np.maximum(heads - self.first_id, 0)], 1)
        rests = Sequences(source, starts + covered, lengths - covered)
        tails = Sequences.between_barriers(encode(rests.separated()))

        # New text often differs from a candidate in one place and falls back on those parts,
        # so they are credited with one of its uses.
        credit = np.minimum(worth[own], USE)
        parts = np.concatenate([heads, tails.flat()])
        credits = np.concatenate([credit, np.repeat(credit, tails.lengths)])
        worth = worth + np.bincount(parts, credits, id_count).astype(np.int64)
        scores: Array = worth[own] * tails.lengths
        return scores
