"""Sizes at the edge of what a store or the engine can hold."""

from tests.support import PLAYING, STORY
from tokstage import Store
from tokstage.profiles.literal import learner
from tokstage.profiles.literal.candidates import StringScorer


def test_a_spare_special_takes_no_name_that_is_taken():
    store = Store.build("a.db", texts=[STORY], words=2, specials=["<|unused_7|>"], multiple_of=64)
    assert (store.verify(), store.info().vocab_size) == ([], 320)


def test_no_pass_has_more_strings_than_the_engine_holds(monkeypatch):
    def counted(evidence, fixed, candidates, *rest):
        sizes.append(len(fixed) + len(candidates))
        return StringScorer(evidence, fixed, candidates, *rest)

    sizes = []
    monkeypatch.setattr(learner, "_MOST_STRINGS", 400)
    monkeypatch.setattr(learner, "StringScorer", counted)
    store = Store.build("a.db", texts=[STORY + PLAYING] * 3, profile="literal", vocab_size=10**6)
    assert max(sizes) == 400
    assert store.verify() == []
