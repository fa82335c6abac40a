"""Finds the sequences of IDs that are worth a token. Stage 2 and Stage 3 both learn this way.

Text is one array of IDs, with a barrier wherever no token may reach across. Everything is in
whole numbers and stable sorts, so that every machine learns the same.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokstage.engine import current_engine
from tokstage.vocabulary import PAD

Array = NDArray[Any]
BARRIER = PAD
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


class Groups(NamedTuple):
    """Where each sequence of one length occurs: `positions`, in groups that begin at `firsts`."""

    positions: Array
    firsts: Array

    def sizes(self) -> Array:
        return np.diff(self.firsts, append=len(self.positions))

    def totals(self, values: Array) -> Array:
        return np.add.reduceat(values, self.firsts, dtype=np.int64)


def frequent_sequences(
    ids: Array, longest: int, floor: int, worth: Callable[[Groups], Array]
) -> tuple[Sequences, Array]:
    """The sequences of 2 to `longest` IDs that occur in `floor` places or more, and their worth.

    There is one pass for each length, which looks only where a frequent shorter one occurs.
    """
    starts, lengths, values = ([np.zeros(0, np.int64)] for _ in range(3))
    for length, groups in _frequent_groups(ids, longest, floor):
        starts.append(groups.positions[groups.firsts])
        lengths.append(np.full(len(groups.firsts), length))
        values.append(worth(groups))
    return Sequences(ids, np.concatenate(starts), np.concatenate(lengths)), np.concatenate(values)


def _frequent_groups(ids: Array, longest: int, floor: int) -> Iterator[tuple[int, Groups]]:
    alphabet = int(ids.max(initial=0)) + 1
    positions = np.flatnonzero(ids != BARRIER)
    prefixes = ids[positions].astype(np.int64)
    for length in range(2, longest + 1):
        following = ids[length - 1 :][positions]
        prefixes *= alphabet
        prefixes += following
        unbroken = following != BARRIER
        groups = _grouped(prefixes[unbroken], positions[unbroken], len(ids).bit_length())
        sizes = groups.sizes()
        positions = groups.positions[np.repeat(sizes >= floor, sizes)]
        sizes = sizes[sizes >= floor]
        if not len(sizes):
            return
        yield length, Groups(positions, np.cumsum(sizes) - sizes)
        prefixes = np.repeat(np.arange(len(sizes)), sizes)


def _grouped(keys: Array, positions: Array, position_bits: int) -> Groups:
    """Groups positions by key, in rising order. It overwrites both arrays."""
    if int(keys.max(initial=0)).bit_length() + position_bits < 64:
        keys <<= position_bits  # sorting plain numbers is many times faster than an argsort
        keys |= positions
        keys.sort()
        np.bitwise_and(keys, (1 << position_bits) - 1, out=positions)
        keys >>= position_bits
    else:
        order = np.lexsort((positions, keys))
        keys, positions = keys[order], positions[order]
    return Groups(positions, np.flatnonzero(changes(keys)))


def changes(values: Array) -> Array:
    """Which values differ from the one before. The first does."""
    differs = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=differs[1:])
    return differs


def best(scores: Array, limit: int) -> Array:
    """The indices of the highest scores, highest first."""
    return np.argsort(-scores, kind="stable")[:limit]


def promise(values: Array, lengths: Array) -> Array:
    """A first guess at each candidate's score. Length counts by its root, since most long
    sequences save less than they seem to, once shorter ones have tokens."""
    guess: Array = values * np.sqrt(100 * (lengths - 1)).astype(np.int64)
    return guess


@dataclass(frozen=True)
class Contest:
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
