import random
from collections import Counter

import pytest

from tests.support import vocabulary_of
from tokstage.counts.counts import Counts
from tokstage.engine.reference.counting import pack_rows
from tokstage.errors import OptionError
from tokstage.learn.learner import learn
from tokstage.options import Growth
from tokstage.profiles.exact import EXACT
from tokstage.vocabulary import Vocabulary


def stage2(vocabulary):
    return [entry for entry in vocabulary.entries() if entry[0] in ("word", "piece")]


def test_specials_bytes_characters_and_words_come_in_that_order():
    vocabulary = vocabulary_of("ba ba", specials=["<z>", "<a>", "<z>"], byte_fallback=True)
    assert vocabulary.values[5:] == ("<z>", "<a>", *range(256), " ", "a", "b", "ba")


def test_ties_go_by_code_points_then_word_before_piece(engine):
    assert stage2(vocabulary_of("elm ash.ash oak oak 𐐀𐐀 ｚｚ")) == [
        ("word", "oak"),
        ("word", "ash"),
        ("piece", "ash"),
        ("word", "elm"),
        ("word", "ｚｚ"),
        ("word", "𐐀𐐀"),
    ]


def test_ranking_block_by_block_equals_sorting_everything():
    draw = random.Random(0)
    rows = [(f"u{n:04}", flag, draw.randint(1, 4)) for n in range(500) for flag in (0, 1)]
    counts = Counts([pack_rows(rows[at : at + 7]) for at in range(0, 1000, 7)], Counter("u"))
    ranked = sorted(rows, key=lambda row: (-row[2], row[0], -row[1]))
    for limit in (0, 1, 30, 400, 2000):
        entries = learn(Vocabulary(EXACT), counts, Growth(words=limit, min_count=1)).entries[6:]
        assert entries == [("word" if flag else "piece", text) for text, flag, _ in ranked[:limit]]


def test_sizes_count_all_ids_or_stage_2_alone():
    assert len(vocabulary_of("aa ab ba bb", vocab_size=10)) == 10
    assert len(stage2(vocabulary_of("aa ab ba bb", words=3))) == 3
    assert stage2(vocabulary_of("aa ab ab", min_count=2)) == [("word", "ab")]


def test_too_small_a_size_names_the_least():
    with pytest.raises(OptionError, match="The least is 8"):
        vocabulary_of("ab ba", vocab_size=7)
    assert len(vocabulary_of("ab ba", vocab_size=8)) == 8
