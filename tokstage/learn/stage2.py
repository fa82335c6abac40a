"""Stage 2 of a two-stage vocabulary: the most frequent units."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tokstage.counts.counts import Tally, columns_of
from tokstage.learn.growing import Learned, Learner, Task
from tokstage.learn.steering import Test, denial_test, either
from tokstage.vocabulary import Entry, Vocabulary


class Ranking(NamedTuple):
    entries: list[Entry]
    counts: list[int]
    spelled_share: float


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
            text for (_, text), passes in zip(entries, keep(entries), strict=True) if not passes
        }
        if len(entries) < limit or sum(text not in barred for _, text in entries) >= room:
            return barred


LEARNER = Learner(_choose)


def rank_units(
    units: Tally, vocabulary: Vocabulary, limit: int, min_count: int, is_denied: Test | None = None
) -> Ranking:
    """The top units that have no token yet: by count, then code points, then word before piece.

    Memory grows with `limit`, not with the number of units.
    """
    known = vocabulary.unit_ids
    best: list[tuple[int, str, int]] = []  # (-count, text, -starts_word)
    cutoff = (-min_count + 1, "", -1)
    spelled = others = 0
    for columns in columns_of(units):
        for text, starts_word, count in zip(*columns, strict=True):
            if len(text) == 1:
                others += 2 * count if starts_word else count
            elif known and (text, starts_word) in known:
                others += count
            else:
                spelled += count * (len(text) + starts_word)
                if (rank := (-count, text, -starts_word)) < cutoff and not (
                    is_denied and is_denied(text)
                ):
                    best.append(rank)
        if len(best) > 2 * limit:
            best.sort()
            cutoff = best[limit]
            del best[limit:]
    best = sorted(best)[:limit]
    spelled -= sum(-count * (len(text) - word) for count, text, word in best)
    others += sum(-count for count, _, _ in best)
    return Ranking(
        entries=[("word" if word else "piece", text) for _, text, word in best],
        counts=[-count for count, _, _ in best],
        spelled_share=spelled / max(spelled + others, 1),
    )
