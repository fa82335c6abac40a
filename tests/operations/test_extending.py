import json
from pathlib import Path

import pytest

from tests.support import BARE, STORY, files_here, rows
from tokstage import Store, Tokenizer


def added(store, old=1):
    return [token.text for token in store.diff(old).tokens if token.stage == 2]


def test_old_ids_keep_their_meaning(engine):
    store = Store.build("a.db", texts=["ox"], **BARE)
    old = Tokenizer.load(store)
    change = store.extend(texts=["yak"], name="more")
    new = Tokenizer.load(store)
    assert (change.version, change.added) == (2, {"char": 3, "word": 1})
    assert list(map(new.token, range(8))) == list(map(old.token, range(8)))
    assert new.decode(old.encode("ox xo")) == "ox xo"


def test_at_gives_the_encoding_from_before_a_word_had_a_token():
    store = Store.build("a.db", texts=["ox ox xo"], words=1, name="base", **BARE)
    spelled = Tokenizer.load(store).encode("xo")
    store.extend(add=1)
    assert Tokenizer.load(store).encode("xo") == [9]
    assert Tokenizer.load(store, at="base").encode("xo") == spelled == [4, 7, 6]
    assert store.diff("base").tokens[0].old_ids == (4, 7, 6)


@pytest.mark.parametrize("sizes", [{"add": 9}, {"words": 15}])
def test_extending_from_stored_frequencies_equals_building_larger(store, sizes):
    change = store.extend(**sizes)
    larger = Store.build("b.db", texts=[STORY], words=15, specials=["<|tool|>"], **BARE)
    assert change.fingerprint == larger.info().fingerprint


@pytest.mark.parametrize(("rank", "winner"), [("total", "ab"), ("new", "ba")])
def test_ranking_takes_the_totals_or_the_new_corpus(rank, winner):
    store = Store.build("a.db", texts=["aa aa aa ab ab\0"], words=1)
    store.extend(texts=["ab ba ba\0"], add=1, rank=rank)
    assert added(store) == [winner]
    assert [(unit.text, unit.frequency) for unit in store.top(3)] == [
        ("aa", 3),
        ("ab", 3),
        ("\0", 2),
    ]


def test_without_a_size_only_characters_and_the_room_left_are_filled():
    store = Store.build("a.db", texts=["ab"], vocab_size=11, **BARE)
    change = store.extend(texts=["ba ba bb aa"])
    assert (change.vocab_size, added(store)) == (11, ["ba", "aa"])
    assert "No size was given" in change.notes[0]
    assert store.extend(texts=["xyz"]).added == {"char": 3}


def test_specials_and_bytes_can_come_later(cli, store):
    size = store.info().vocab_size
    cli(
        "db", "extend", "--special=<new>", "--special=<|tool|>", "--byte-fallback", "--note", "a\nb"
    )
    tok = Tokenizer.load(store)
    assert (tok.specials["<new>"], tok.vocab_size) == (size, size + 257)
    assert tok.decode(tok.encode("🦉")) == "🦉"
    assert json.loads(cli("db", "log", "--json").stdout)[1]["note"] == "a\nb"
    assert cli("db", "log").stdout.splitlines()[2].endswith(r"a\nb")


def test_a_run_that_adds_nothing_makes_no_version_but_keeps_its_counts(store):
    assert not store.extend(texts=["the the"]).new_version
    assert (len(store.log()), store.top(1)[0].frequency) == (1, STORY.count("the ") + 2)


def test_a_dry_run_lists_the_tokens_and_changes_nothing(cli, store):
    before = files_here()
    planned = json.loads(cli("db", "extend", "--add=2", "--dry-run", "--json").stdout)
    assert cli("db", "extend", "--add=2", "--dry-run").stdout.startswith("Would extend")
    assert files_here() == before
    assert store.extend(add=2).fingerprint == planned["fingerprint"]
    assert [token["text"] for token in planned["tokens"]] == added(store)


def test_a_file_counts_once_across_runs_and_edits_are_reported(cli):
    Path("c").mkdir()
    for name, text in {"a": "ox", "copy": "ox", "b": "yak"}.items():
        Path("c", name).write_text(text)
    cli("db", "build", "c")
    Path("c/a").rename("c/moved")
    Path("c/b").write_text("elk")
    result = cli("db", "extend", "c")
    assert "not again:\n  c/copy\n  c/moved\nEdited" in result.stderr
    assert "both count:\n  c/b\n" in result.stderr
    counts = rows("tokstage.db", "SELECT text, count FROM word_frequencies")
    assert counts == [("elk", 1), ("ox", 2), ("yak", 1)]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--vocab-size", 9], 2, "ever taken back"),
        (["--words", 2], 2, "The least is 6"),
        (["new.txt", "--add", 1], 2, "The least is 2"),
        (["--add", 1, "--name", "base"], 2, "named 'base' already"),
        (["--add", 1, "--rank", "new"], 2, "Give one"),
        (["empty.txt"], 1, "corpus is empty"),
    ],
)
def test_a_failed_extension_says_why_and_changes_nothing(cli, store, arguments, code, message):
    Path("new.txt").write_text("zq")
    Path("empty.txt").touch()
    before = files_here()
    assert message in cli("db", "extend", *arguments, code=code).stderr
    assert files_here() == before
