"""Stage 2 of a two-stage vocabulary: the most frequent units."""

from typing import NamedTuple

from tokstage.counts.counts import Tally, columns_of
from tokstage.learn.growing import Learned, Learner, Task
from tokstage.vocabulary import Entry, Vocabulary


class Ranking(NamedTuple):
    entries: list[Entry]
    counts: list[int]
    spelled_share: float


def _choose(task: Task) -> Learned:
    ranking = rank_units(task.counts.units, task.vocabulary, task.room, task.growth.min_count)
    return Learned(task.required + ranking.entries, ranking.spelled_share)


LEARNER = Learner(_choose)


def rank_units(units: Tally, vocabulary: Vocabulary, limit: int, min_count: int) -> Ranking:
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
                if (rank := (-count, text, -starts_word)) < cutoff:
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
