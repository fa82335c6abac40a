import hashlib
import os
import signal
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import BARE, COMMAND, STORY, files_here, rows
from tokstage import Store, Tokenizer
from tokstage.counts.counts import Counts
from tokstage.engine.reference.counting import pack_rows
from tokstage.errors import StoreError


def test_characters_tokens_recipes_and_frequencies_are_rows():
    path = Store.build("a.db", texts=["ox ox, xo"], words=1, **BARE).path
    assert rows(path, "SELECT * FROM vocabulary WHERE id > 3") == [
        (4, 0, "special", "<WORD_BOUND>", 1, None),
        (5, 1, "char", " ", 1, 2),
        (6, 1, "char", ",", 1, 1),
        (7, 1, "char", "o", 1, 3),
        (8, 1, "char", "x", 1, 3),
        (9, 2, "word", "ox", 1, 2),
    ]
    assert rows(path, "SELECT * FROM lineage ORDER BY path") == [
        (9, "ox", 1, "0000", 7, "o", 1),
        (9, "ox", 1, "0001", 8, "x", 1),
    ]
    assert rows(path, "SELECT * FROM word_frequencies") == [(",", 0, 1), ("ox", 1, 2), ("xo", 1, 1)]
    assert rows(path, "PRAGMA foreign_key_check") == []


def test_a_count_past_32_bits_is_stored_and_ranked(monkeypatch):
    units = [pack_rows([("aa", 1, 7), ("bb", 1, 2**32 + 1)])]
    monkeypatch.setattr(
        "tokstage.counts.counting.count_corpus", lambda *_, **__: Counts(units, Counter("ab"))
    )
    path = Store.build("a.db", texts=[], words=1).path
    assert rows(path, "SELECT text, frequency FROM vocabulary WHERE stage = 2") == [
        ("bb", 2**32 + 1)
    ]


def test_a_store_with_nul_survives_a_dump():
    store = Store.build("a.db", texts=["a\0b '; --"], byte_fallback=True)
    with closing(sqlite3.connect("a.db")) as old, closing(sqlite3.connect("b.db")) as new:
        new.executescript("\n".join(old.iterdump()))
    tok = Tokenizer.load("b.db")
    assert tok.fingerprint == store.info().fingerprint
    assert tok.decode(tok.encode("a\0b")) == "a\0b"
    assert rows("a.db", "SELECT * FROM word_frequencies") == rows(
        "b.db", "SELECT * FROM word_frequencies"
    )


def test_order_names_threads_engine_and_hash_seed_leave_the_fingerprint():
    documents = [STORY, "elm ash", "ash elm oak 東京", STORY.upper()]
    fingerprints = set()
    for seed, engine in enumerate(["c", "portable", "python"]):
        Path(folder := f"corpus{seed}").mkdir()
        for index, text in enumerate(documents[seed:] + documents[:seed]):
            Path(folder, f"{index}-{seed}.txt").write_bytes(text.encode())
        flags = [f"--db={seed}.db", f"--threads={seed + 1}", "--vocab-size=346"]
        environment = os.environ | {"PYTHONHASHSEED": str(seed), "TOKSTAGE_ENGINE": engine}
        subprocess.run([*COMMAND, "db", "build", folder, *flags], env=environment, check=True)
        fingerprints.add(Tokenizer.load(f"{seed}.db").fingerprint)
    assert fingerprints == {Store.build("a.db", texts=documents, vocab_size=346).info().fingerprint}


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["missing"], 1, "missing does not exist"),
        (["empty"], 1, "The corpus is empty"),
        (["good.txt", "bad.txt"], 1, "bad.txt is not valid UTF-8 at byte offset 2"),
        (["good.txt", "--vocab-size", 6], 2, "The least is 263, or fewer with --no-byte-fallback"),
        (["good.txt", "--vocab-size", 9, "--words", 1], 2, "only one"),
        (["good.txt", "--encoding", "klingon"], 2, "not a text encoding"),
        (["good.txt", "--newlines", "crlf"], 2, "must be keep or lf"),
        (["good.txt", "--threads", 0], 2, "from 1"),
        (["good.txt", "--profile", "bpe"], 2, "no profile 'bpe'"),
        (["good.txt", "--special", ""], 2, "is empty"),
        (["good.txt", "--name", "2"], 2, "read as a number"),
        (["good.txt", "--db", "no/such/a.db"], 1, "Cannot write no/such/a.db"),
        (["good.txt", "--db", "bad.txt"], 1, "not a tokstage store"),
        (["good.txt", "--db", "empty"], 1, "is a folder"),
    ],
)
def test_a_failed_build_says_why_and_changes_nothing(cli, arguments, code, message):
    Path("empty").mkdir()
    Path("good.txt").write_text("ok")
    Path("bad.txt").write_bytes(b"ok\xfe")
    before = files_here()
    result = cli("db", "build", *arguments, code=code)
    assert message in result.stderr
    assert (result.stdout, files_here()) == ("", before)


def test_an_existing_store_is_up_to_date_or_points_to_extend(cli):
    Path("a.txt").write_text("ox")
    Path("b.txt").write_text("ab")
    cli("db", "build", "a.txt")
    before = files_here()
    assert "up to date" in cli("db", "build", "a.txt", "--vocab-size", 32000, "--threads", 1).stderr
    assert "up to date" in cli("db", "build", "-", input="ox").stderr
    assert "db extend" in cli("db", "build", "b.txt", code=1).stderr
    assert "other settings" in cli("db", "build", "a.txt", "--no-byte-fallback", code=1).stderr
    assert files_here() == before


def test_another_programs_database_is_no_store(cli):
    rows("other.db", "CREATE TABLE t (x)")
    assert "not a tokstage store" in cli("db", "info", "--db", "other.db", code=1).stderr
    assert (
        "no store or vocabulary file at tokstage.db" in cli("encode", "--text", "a", code=1).stderr
    )


def test_a_store_from_a_newer_release_asks_for_an_upgrade(cli, store):
    rows(store.path, "UPDATE alembic_version SET version_num = '0999'")
    assert "newer release" in cli("db", "info", code=1).stderr
    assert "Upgrade tokstage" in cli("encode", "--text", "a", code=1).stderr


def test_a_tampered_store_does_not_load(store):
    rows(store.path, "DROP TRIGGER guard_tokens_update")
    rows(store.path, "UPDATE tokens SET text = 'hat' WHERE text = 'cat'")
    with pytest.raises(StoreError, match="do not match its fingerprint"):
        Tokenizer.load(store.path)


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_build_leaves_nothing(interruption):
    with subprocess.Popen(
        [*COMMAND, "db", "build", "-"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # ignored in a background job
    ) as process:
        process.stdin.write(STORY.encode() * 40_000)  # returns once the build is reading
        process.send_signal(interruption)
        assert process.communicate()[1] == b"Interrupted. Nothing was left half-written.\n"
    assert (process.returncode, files_here()) == (128 + interruption, {})


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="vocabsize"):
        Store.build("a.db", texts=["a"], vocabsize=9)


def test_a_large_file_gets_its_own_hash():
    data = b"".join(b"%d the ox " % (n % 1009) for n in range(900_000))
    Path("a.txt").write_bytes(data)
    store = Store.build("a.db", "a.txt")
    assert store.sql("SELECT sha256 FROM sources").rows == [(hashlib.sha256(data).hexdigest(),)]


def test_the_same_bytes_in_another_format_are_another_corpus(cli):
    for name in ("a.txt", "b.txt", "a.jsonl"):
        Path(name).write_text('{"text": "ox"}')
    cli("db", "build", "a.txt")
    assert "up to date" in cli("db", "build", "b.txt").stderr
    assert "from another corpus" in cli("db", "build", "a.jsonl", code=1).stderr


def test_counts_given_as_texts_are_ignored_with_a_warning():
    with pytest.warns(UserWarning, match="ignores its counts") as caught:
        store = Store.build("a.db", texts=Counter(ox=9, yak=1))
    assert caught[0].filename == __file__
    assert store.info().fingerprint == Store.build("b.db", texts=["ox", "yak"]).info().fingerprint
