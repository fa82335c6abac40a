import numpy as np

from tokstage.learn.pruning import Round, Scorer, prune


class Fixed(Scorer):
    newcomer_discount = 0.5

    def __init__(self, *scores):
        self._scores = np.array(scores, float)

    def scores(self, kept):
        return self._scores

    def contenders(self, ranks, kept):
        return np.flatnonzero(ranks > 0)


def kept_of(scorer, kept, *rounds):
    return prune(scorer, np.array(kept), rounds).kept.tolist()


def test_the_best_stay_and_ties_go_to_the_earlier():
    assert kept_of(Fixed(1, 3, 3, 0, 2), range(5), Round(3)) == [1, 2, 4]
    assert kept_of(Fixed(1, 0, -1), range(3), Round(3)) == [0]


def test_a_newcomer_enters_at_its_discount_and_then_counts_whole():
    scorer = Fixed(4, 2, 6, 5)
    assert kept_of(scorer, [0, 1], Round(2)) == [0, 1]
    assert kept_of(scorer, [0, 1], Round(2, newcomers=1)) == [0, 2]
    assert kept_of(scorer, [0, 1], Round(2, newcomers=1), Round(2)) == [2, 0]


def test_newcomers_fill_the_places_of_those_with_no_score():
    assert kept_of(Fixed(4, 0, 0, 2, 6, 1), range(3), Round(3, fill=3)) == [0, 4, 3]
