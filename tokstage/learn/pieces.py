"""Stage 2 of a three-stage vocabulary: whole units, and pieces that cover the rarer ones."""

import sys
from collections.abc import Iterable

import numpy as np

from tokstage.counts.counts import Tally
from tokstage.engine.interface import BARRIER, Search
from tokstage.learn.sequences import (
    USE,
    Array,
    RecipeContest,
    Sequences,
    as_weights,
    best,
    frequent_sequences,
    promise,
)
from tokstage.learn.stage2 import Ranking, rank_units
from tokstage.learn.steering import EntryTest, Test
from tokstage.vocabulary import WORD_BOUND, Entry, Vocabulary

LONGEST_PIECE = 10
_UNITS_TRIED = 200_000
_POOL_FACTOR = 2
_ROUNDS = 4
_KINDS = ("piece", "word")  # by whether they start a word
# No text holds a surrogate, so these two can stand for the IDs that are not characters.
_BOUND, _END = "\ud800", "\ud801"


def top_units(units: Tally, vocabulary: Vocabulary, room: int, is_denied: Test | None) -> Ranking:
    """Those that pieces are tried on: a fixed number, or four for each ID."""
    return rank_units(units, vocabulary, max(_UNITS_TRIED, 4 * room), 1, is_denied)


class PieceLearner:
    """Tries candidates on the units that have no token, each weighted by its count."""

    def __init__(
        self, vocabulary: Vocabulary, units: Ranking, min_count: int, passes: EntryTest | None
    ) -> None:
        self._vocabulary, self._passes = vocabulary, passes
        self._min_count = max(min_count, 2)
        self._counts = np.array([*units.counts, 0], np.int64)
        self._units = self._spelled(units.entries)
        existing = self._spelled(entry for entry in vocabulary.entries() if entry[0] in _KINDS)
        self._contest = RecipeContest(self._units.source, existing, len(vocabulary), self._worth)

    def choose(self, size: int) -> tuple[Sequences, Array]:
        """Up to `size` spellings, and their scores on the whole corpus."""
        return self.narrow(self._candidates(size), size, _ROUNDS)

    def narrow(self, candidates: Sequences, size: int, rounds: int) -> tuple[Sequences, Array]:
        return self._contest.narrow(candidates, size, rounds)

    def entries(self, spellings: Sequences) -> list[Entry]:
        character = self._vocabulary.text
        return [
            ("word", "".join(map(character, ids[1:])))
            if ids[0] == WORD_BOUND
            else ("piece", "".join(map(character, ids)))
            for ids in spellings.tuples()
        ]

    def _candidates(self, size: int) -> Sequences:
        """The top units, and the substrings that the rarer ones have in common."""
        units, counts = self._units, self._counts[:-1]
        weights = counts.copy()
        weights[: size // 2] = 1  # these will be tokens, and need no pieces
        weights = np.repeat(as_weights(weights), units.lengths + 1)
        search = Search(units.source, weights, LONGEST_PIECE, floor=2, stretch=1)
        substrings, totals, _ = frequent_sequences(search)
        is_one_character = (units.source[substrings.starts] == WORD_BOUND) & (
            substrings.lengths == 2
        )
        substrings, totals = substrings[~is_one_character], totals[~is_one_character]
        pool = _POOL_FACTOR * (size + len(self._contest.existing))
        frequent = best(promise(totals - 1, substrings.lengths), pool)
        candidates = units[counts >= self._min_count][: _POOL_FACTOR * size] + substrings[frequent]
        return self._allowed(candidates)

    def _allowed(self, candidates: Sequences) -> Sequences:
        """Leaves out what does not pass, and what is one ID already, as a composition."""
        vocabulary = self._vocabulary
        composed = {
            (_KINDS[vocabulary.starts_word(id)], vocabulary.text(id))
            for id in vocabulary.composition_ids.values()
        }
        if composed:
            is_new = [each not in composed for each in self.entries(candidates)]
            candidates = candidates[np.array(is_new, bool)]
        if self._passes:
            passed = self._passes(vocabulary, self.entries(candidates))
            candidates = candidates[np.array(passed, bool)]
        return candidates

    def _worth(self, encoded: Array, id_count: int) -> Array:
        """A token's first use is worth nothing: what was seen once may never come again."""
        weights = self._counts[np.cumsum(encoded == BARRIER)]
        uses = np.bincount(encoded, weights, id_count).astype(np.int64)
        return np.where(uses >= self._min_count, USE * (uses - 1), 0)

    def _spelled(self, entries: Iterable[Entry]) -> Sequences:
        ids = np.zeros(sys.maxunicode + 1, np.uint32)
        for character, id in (self._vocabulary.char_ids | {_BOUND: WORD_BOUND}).items():
            ids[ord(character)] = id
        text = "".join(
            [(_BOUND if kind == "word" else "") + str(text) + _END for kind, text in entries]
        )
        code_points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
        return Sequences.between_barriers(ids[code_points])
