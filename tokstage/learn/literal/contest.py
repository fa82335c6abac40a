"""Candidates compete for IDs. Each round weighs all of them on the text, and keeps the best.

Scores use only operations that IEEE 754 fixes, so every machine learns the same.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tokstage.engine import current_engine
from tokstage.engine.interface import Passages, Pool
from tokstage.learn.literal.evidence import END, Evidence
from tokstage.learn.sequences import Array
from tokstage.threads import map_at_once

# What recurs in one passage says less about other text than what recurs in many.
_REPEAT = 0.5
# What was seen in one passage may never come again.
_FIRST_PASSAGE = 0.05
# New text breaks off inside tokens, so a string is worth a little wherever it occurs.
_ANYWHERE = 0.1
_MOST_ANYWHERE = 1000
# Newcomers are each weighed as if they came alone, and then get in each other's way.
_NEWCOMER = 0.5
_COUNTED_AT_ONCE = 1 << 20  # NumPy first copies them to twice the size


class Standings(NamedTuple):
    """Both from the best to the worst."""

    winners: list[bytes]
    others: Iterator[bytes]


class StringContest:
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
        self._lengths = np.fromiter(map(len, self._strings), np.uint32)
        finder = current_engine().finder(self._strings)

        # With its last byte spoiled, a string is matched by its longest proper prefix.
        ends = np.cumsum(self._lengths)
        spoiled = np.frombuffer(bytearray().join(self._strings), np.uint8)
        spoiled[(ends - 1)[self._lengths > 1]] = ord(END)
        self._shorter = np.asarray(finder.longest(spoiled.data))[ends - self._lengths]
        self._shorter[self._lengths == 1] = np.flatnonzero(self._lengths == 1)

        self._passages = map_at_once(
            lambda each: Passages(np.asarray(finder.longest(each.data)), each.ends, each.weights),
            evidence.slices,
            evidence.threads,
        )
        self._least_uses = min_count / evidence.scale
        self._min_documents = min_documents

    def run(self, favourites: int, size: int, rounds: int) -> Standings:
        """Starts with the first candidates chosen, and ends with at most `size`."""
        chosen = np.arange(len(self._strings)) < self._fixed + favourites
        excess = max(favourites - size, 0)
        for left in reversed(range(rounds)):
            scores = self._scores(chosen)
            # The last round only mends what the one before it upset.
            remaining = max(left - 1, 0) / (rounds - 1)
            kept = size + int(excess * remaining * np.sqrt(np.sqrt(remaining)))
            winners = self._winners(scores, chosen, kept, size // (10 if left else 50) + 1)
            chosen[self._fixed :] = False
            chosen[winners] = True
        others = np.flatnonzero(~chosen & (scores > 0))
        return Standings(list(self._texts(winners)), self._texts(_ranked(scores, others)))

    def _texts(self, indices: Array) -> Iterator[bytes]:
        return map(self._strings.__getitem__, indices.tolist())

    def _scores(self, chosen: Array) -> Array:
        """What the text would lose without each chosen one, and gain with each other one."""
        pool = Pool(self._lengths, self._shorter, chosen.astype(np.uint32))
        by_scale, usual = self._weighed(pool, self._passages), self._evidence.scale
        scaled = sum(totals * (scale / usual) for scale, totals in by_scale.items())
        first_savings, repeat_savings, uses, _ = np.transpose(scaled)
        places = sum(totals[:, -1] for totals in by_scale.values())  # a weight adds no evidence
        trust = (places - (1 - _FIRST_PASSAGE)) / np.maximum(places, 1)
        scores = first_savings * trust + repeat_savings * _REPEAT + self._worth_anywhere
        # Of two strings that save alike, the shorter is the likelier in other text.
        scores /= np.sqrt(np.sqrt(self._lengths))
        is_common = uses >= self._least_uses
        if self._min_documents > 1:
            is_common &= self._documents_with(pool) >= self._min_documents
        return np.where(is_common, scores, 0)

    def _weighed(self, pool: Pool, passages: Sequence[Passages]) -> dict[float, Array]:
        """The sums for each scale. They are whole numbers, so the threads change nothing."""
        weigh, totals = current_engine().weigh, dict[float, Array]()
        shares = map_at_once(lambda each: weigh(pool, each), passages, self._evidence.threads)
        for each, share in zip(self._evidence.slices, shares, strict=True):
            rows = np.frombuffer(share, np.int64).reshape(-1, 4)
            totals[each.scale] = totals[each.scale] + rows if each.scale in totals else rows
        return totals

    def _documents_with(self, pool: Pool) -> Array:
        documents = [
            Passages(own.longest, each.document_ends, np.ones_like(each.document_ends))
            for own, each in zip(self._passages, self._evidence.slices, strict=True)
        ]
        counts: Array = np.sum([rows[:, -1] for rows in self._weighed(pool, documents).values()], 0)
        return counts

    def _winners(self, scores: Array, chosen: Array, size: int, newcomers: int) -> Array:
        """A character ranks above every string that holds it."""
        ranks = np.where(chosen, scores, 0)
        waiting = np.flatnonzero(~chosen & (scores > 0))
        entering = _ranked(
            scores, waiting, max(newcomers, size - int(np.count_nonzero(ranks[self._fixed :] > 0)))
        )
        ranks[entering] = scores[entering] * _NEWCOMER
        holders, characters = self._characters_held
        np.maximum.at(ranks, characters, np.nextafter(ranks[holders], 2 * ranks[holders]))
        return _ranked(ranks, self._fixed + np.flatnonzero(ranks[self._fixed :] > 0), size)

    @cached_property
    def _worth_anywhere(self) -> Array:
        def count(passages: Passages) -> Array:
            blocks = np.array_split(passages.longest, len(passages.longest) // _COUNTED_AT_ONCE + 1)
            counts = np.zeros(len(self._strings), np.int64)
            for block in blocks:
                counts += np.bincount(block, minlength=len(counts))
            return counts

        occurrences = np.sum(map_at_once(count, self._passages, self._evidence.threads), 0)
        for length in range(int(self._lengths.max()), 1, -1):
            longer = np.flatnonzero(self._lengths == length)
            np.add.at(occurrences, self._shorter[longer], occurrences[longer])
        worth: Array = _ANYWHERE * np.sqrt(np.minimum(occurrences, _MOST_ANYWHERE))
        return worth

    @cached_property
    def _characters_held(self) -> tuple[Array, Array]:
        """Pairs of a candidate, and a candidate that is one of its characters."""
        text = b"\0".join([b"", *self._strings[self._fixed :], b""]).decode()
        points = np.frombuffer(text.encode("utf-32-le"), "<u4")
        at = np.flatnonzero(points > 127)
        holders = self._fixed - 1 + np.searchsorted(np.flatnonzero(points == 0), at)
        is_alone = (points[at - 1] == 0) & (points[at + 1] == 0)
        candidate_for = np.zeros(points.max() + 1, np.int64)  # a fixed string stands in for all
        candidate_for[points[at[is_alone]]] = holders[is_alone]
        return holders[~is_alone], candidate_for[points[at[~is_alone]]]


def _ranked(scores: Array, indices: Array, limit: int | None = None) -> Array:
    """The indices by falling score. Of equal ones, the earlier comes first."""
    if limit is not None and 0 < limit < len(indices):  # sorting fewer is faster
        indices = indices[scores[indices] >= np.partition(scores[indices], -limit)[-limit]]
    ranked: Array = indices[np.argsort(-scores[indices], kind="stable")[:limit]]
    return ranked
