"""Ranks units by their counts. At two stages, the top ones are Stage 2."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import NamedTuple

from tokstage.counts.counts import Tally, columns_of
from tokstage.engine.reference.counting import Row
from tokstage.learn.learner import Learned, Learner, Task
from tokstage.learn.steering import Test, denial_test, either
from tokstage.vocabulary import Entry, Vocabulary

LONGEST_PIECE = 10
_UNITS_TRIED = 200_000


class Ranking(NamedTuple):
    rows: list[Row]
    """Perhaps not in order, since a pass over ranked ones jumps about in memory."""
    spelled: int
    """The IDs that would go to spelling, if these got no tokens."""
    others: int

    @property
    def entries(self) -> list[Entry]:
        return [
            ("word" if starts_word else "piece", text)
            for text, starts_word, _ in _ranked(self.rows)
        ]

    @property
    def counts(self) -> list[int]:
        return sorted([count for _, _, count in self.rows], reverse=True)

    @property
    def spelled_share(self) -> float:
        spelled = self.spelled - sum([n * (len(text) + starts) for text, starts, n in self.rows])
        return spelled / max(spelled + self.others + sum(map(itemgetter(2), self.rows)), 1)


def rank_units(
    units: Tally, vocabulary: Vocabulary, limit: int, min_count: int, is_denied: Test | None = None
) -> Ranking:
    """The top units that have no token yet: by count, then code points, then word before piece.

    Memory grows with `limit`, not with the number of units.
    """
    known = vocabulary.unit_ids
    best: list[Row] = []
    least, spelled, others = min_count, 0, 0
    for columns in columns_of(units):
        for row in zip(*columns, strict=True):
            text, starts_word, count = row
            if len(text) == 1:
                others += 2 * count if starts_word else count
            elif known and (text, starts_word) in known:
                others += count
            else:
                spelled += count * (len(text) + starts_word)
                if count >= least and not (is_denied and is_denied(text)):
                    best.append(row)
        if len(best) > 2 * limit:
            best = _ranked(best)
            _, _, least = best[limit]
            del best[limit:]
    return Ranking(best if len(best) <= limit else _ranked(best)[:limit], spelled, others)


def _ranked(rows: list[Row]) -> list[Row]:
    """Three stable sorts on plain keys are faster than one on tuples."""
    rows = sorted(rows, key=itemgetter(1), reverse=True)
    rows.sort(key=itemgetter(0))
    rows.sort(key=itemgetter(2), reverse=True)
    return rows


def top_units(units: Tally, vocabulary: Vocabulary, room: int, is_denied: Test | None) -> Ranking:
    """Those that pieces are tried on: a fixed number, or four for each ID."""
    return rank_units(units, vocabulary, max(_UNITS_TRIED, 4 * room), 1, is_denied)


def _choose(task: Task) -> Learned:
    known, growth = task.vocabulary, task.growth
    if growth.tokens:
        known = known.extended(task.required, 2)
    is_denied = denial_test(growth)

    def top(limit: int, is_out: Test | None) -> Ranking:
        return rank_units(task.counts.units, known, limit, growth.min_count, is_out)

    if task.keep and task.room:
        keep = partial(task.keep, task.vocabulary.extended(task.required, 2))
        barred = _not_kept(lambda limit: top(limit, is_denied).entries, keep, task.room)
        is_denied = either(is_denied, barred.__contains__)
    ranking = top(task.room, is_denied)
    return Learned(task.required + ranking.entries, ranking.spelled_share)


def _not_kept(
    top: Callable[[int], list[Entry]], keep: Callable[[list[Entry]], list[bool]], room: int
) -> set[str]:
    """Tries ever more of the top units, until enough have passed."""
    limit = room
    while True:
        entries = top(limit := 4 * limit)
        barred = {
            str(text)
            for (_, text), passes in zip(entries, keep(entries), strict=True)
            if not passes
        }
        if len(entries) < limit or sum(text not in barred for _, text in entries) >= room:
            return barred


LEARNER = Learner(_choose)
