import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import BARE_FLAGS, PLAYING, STORY, rows, texts, texts_of, vocabulary_of
from tokstage import Store, Tokenizer
from tokstage.engine.interface import Search
from tokstage.learn import pruning
from tokstage.vocabulary.validation import first_fault


def test_playing_is_a_composition_of_play_and_ing_down_to_characters(cli, engine):
    cli("db", "build", "-", "--stages=3", "--vocab-size=44", *BARE_FLAGS, input=PLAYING)
    tok = Tokenizer.load("tokstage.db")
    for stem in ("play", "say"):
        (token,) = map(tok.token, tok.encode(stem + "ing"))
        assert (token.stage, texts_of(tok, token.recipe)) == (3, [stem, "ing"])
    query = "SELECT depth, part, part_stage FROM lineage WHERE token = 'playing' ORDER BY path"
    assert rows("tokstage.db", query) == [
        *[(1, "play", 2), *((2, letter, 1) for letter in "play")],
        *[(1, "ing", 2), *((2, letter, 1) for letter in "ing")],
    ]
    assert "│  └─ y  (char" in cli("lineage", "playing").stdout
    assert cli("show", "playing").stdout.startswith("{[▁play][ing]}\n")


def test_stage_3_wins_over_stage_2_and_that_over_stage_1(engine):
    base = vocabulary_of("abc ", words=0)  # space 5, a 6, b 7, c 8
    entries = [("word", "ab"), ("word", "abc"), ("piece", "bc"), ("piece", "ca")]  # 9 to 12
    entries += [("composition", parts) for parts in [(9, 9), (9, 9, 10), (4, 6), (10, 6)]]
    tok = Tokenizer(base.extended(entries, 3))
    assert tok.encode("abca") == [16]  # abc, not ab and ca
    assert tok.encode("ab ab abc") == [14]
    assert tok.encode("ab ab ab a cbc") == [13, 9, 15, 4, 8, 11]


@settings(max_examples=40)
@given(st.lists(texts, min_size=1, max_size=3), st.integers(0, 60), st.booleans())
def test_any_corpus_gives_a_valid_vocabulary_that_makes_the_round_trip(documents, room, fallback):
    size = 5 + 256 * fallback + len(set("".join(documents))) + room
    vocabulary = vocabulary_of(*documents * 2, stages=3, vocab_size=size, byte_fallback=fallback)
    assert len(vocabulary) <= size
    assert first_fault(vocabulary.prefix(0), vocabulary.entries(), 3) is None
    tok = Tokenizer(vocabulary)
    assert [tok.decode(tok.encode(text)) for text in documents] == documents


@given(st.lists(st.integers(0, 3), max_size=60), st.sampled_from([1, 2**16]))
def test_frequent_sequences_are_those_that_plain_counting_finds(ids, scale):
    ids = [id * scale for id in [*ids, 0]]
    found, counts, _ = pruning.frequent_sequences(Search(np.array(ids, "u4"), None, 4, 2, 1), 2)
    windows = Counter(tuple(ids[at : at + n]) for n in (2, 3, 4) for at in range(len(ids)))
    expected = {each: count for each, count in windows.items() if count >= 2 and 0 not in each}
    assert dict(zip(found.tuples(), counts.tolist(), strict=True)) == expected


def test_words_fixes_stage_2_and_min_count_bounds_both_stages():
    vocabulary = vocabulary_of(PLAYING, stages=3, words=5)
    assert (len(vocabulary.unit_ids), len(vocabulary.composition_ids)) == (5, 5)
    rare = vocabulary_of("ab cd. " * 3 + "ef gh, " * 9, stages=3, min_count=5)
    assert {"ef", "gh"} <= set(rare.values)
    assert not any("ab" in rare.text(id) for id in range(len(rare)))


def test_order_names_threads_engine_and_stdin_leave_the_fingerprint(cli, monkeypatch):
    monkeypatch.setattr("tokstage.counts.sample.SAMPLE_SIZE", 3000)  # so that it has to choose
    words = (STORY + PLAYING).split()
    documents = [" ".join(random.Random(seed).choices(words, k=60)) for seed in range(40)]
    fingerprints = set()
    for seed, engine in enumerate(["c", "portable", "python"]):
        monkeypatch.setenv("TOKSTAGE_ENGINE", engine)
        random.Random(seed).shuffle(documents)
        Path(folder := f"corpus{seed}").mkdir()
        for index, text in enumerate(documents[1:]):
            Path(folder, f"{seed}-{index}").write_text(text)
        flags = [f"--db={seed}.db", f"--threads={seed + 1}", "--stages=3", "--vocab-size=376"]
        cli("db", "build", folder, "-", *flags, input=documents[0])
        info = Store.open(f"{seed}.db").info()
        assert info.ids["composition"] > 10
        fingerprints.add(info.fingerprint)
    assert len(fingerprints) == 1


def test_a_two_stage_store_is_lifted_without_touching_an_id(cli):
    Path("a.txt").write_text(PLAYING * 3)
    store = Store.build("tokstage.db", "a.txt", words=4)
    old = Tokenizer.load(store)
    assert "Give a corpus" in cli("db", "extend", "--stages=3", "--add=9", code=2).stderr
    assert "not again" in cli("db", "extend", "a.txt", "--stages=3", "--add=20").stderr
    new = Tokenizer.load(store)
    assert (new.stages, new.vocab_size) == (3, old.vocab_size + 20)
    assert all(new.token(id) == old.token(id) for id in range(old.vocab_size))
    assert len(new.encode(PLAYING)) < len(old.encode(PLAYING)) / 2
    assert Tokenizer.load(store, at=1).encode(PLAYING) == old.encode(PLAYING)
    for token in store.diff(1).tokens:
        assert old.decode(token.old_ids) == token.text
    assert "keeps them" in cli("db", "extend", "--stages=2", code=2).stderr
    assert "only Stage 2" in cli("db", "extend", "--add=3").stderr
    assert store.verify() == []


@pytest.mark.parametrize("add", [0, 30])
def test_three_stages_survive_export_and_import(store, add):
    store.extend(texts=[STORY] * 2, stages=3, add=add)
    store.export("a.jsonl")
    Store.import_file("b.db", "a.jsonl").export("b.jsonl")
    assert Path("a.jsonl").read_bytes() == Path("b.jsonl").read_bytes()
    assert Tokenizer.load("b.db").stages == 3
    assert Tokenizer.load("b.db").encode(STORY) == Tokenizer.load(store).encode(STORY)
