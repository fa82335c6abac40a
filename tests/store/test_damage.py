"""Stores with a flipped bit, and what else stands between a command and its store."""

import os
import random
import shutil
import signal
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest

from tests.support import ROOT, rows
from tokstage import Store
from tokstage.errors import StoreError
from tokstage.store import connection
from tokstage.store.transactions import opened


def flip(path, before, after):
    data = path.read_bytes()
    assert before in data
    path.write_bytes(data.replace(before, after, 1))


def test_a_flipped_count_is_found_and_never_learned_from(cli, store):
    store.extend(texts=["quagga " * 100])
    flip(store.path, b"quagga" + bytes([100]), b"quagga" + bytes([101]))
    assert "word_frequencies does not match its checksum" in cli("db", "verify", code=1).stderr
    for command in (["extend", "--add=1"], ["rebase", store.path, "--out=b", "--remap=c"]):
        assert "is damaged" in cli("db", *command, code=1).stderr


def test_a_sound_version_is_exported_again_though_a_later_one_is_damaged(store):
    store.export("vocab.jsonl")
    sound = Path("vocab.jsonl").read_bytes()
    newest = store.extend(specials=["<s>"]).fingerprint
    store.path.write_bytes(store.path.read_bytes().replace(newest.encode(), b"0" * 64))
    assert store.verify()
    store.export("vocab.jsonl", at=1)
    assert Path("vocab.jsonl").read_bytes() == sound


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE character_frequencies SET count = count + 1 WHERE code_point = 97",
        "UPDATE runs SET target_words = 7",
        "UPDATE sources SET documents = 0",
        "DELETE FROM word_frequencies WHERE text = 'dog'",
    ],
)
def test_an_edit_is_found_until_its_author_drops_the_checksums(store, change):
    rows(store.path, change)
    assert len(store.verify()) == 1
    rows(store.path, "DELETE FROM checksums")
    assert (store.verify(), len(store.unchecked())) == ([], 1)
    store.extend(add=1)
    assert (store.verify(), store.unchecked()) == ([], [])


def test_verify_says_what_it_cannot_check_in_an_old_store(cli):
    shutil.copy(ROOT / "tests/fixtures/format-1-two-stages.db", "tokstage.db")
    assert "The counts were not checked" in cli("db", "verify").stdout
    cli("db", "upgrade")
    cli("db", "extend", "-", input="more text")
    assert cli("db", "verify").stdout == "tokstage.db is sound.\n"


def test_a_kind_that_is_not_text_gets_the_usual_message(cli, store):
    data = store.path.read_bytes()
    at = data.index(b"\x02word")
    store.path.write_bytes(data[:at] + b"\x02\xf7ord" + data[at + 5 :])
    said = cli("db", "verify", code=1).stderr
    assert "is damaged" in said
    assert "Restore it" in said
    assert "db verify" not in said


def test_any_flipped_bit_is_harmless_or_reported(store):
    data, expected = store.path.read_bytes(), store.extend(add=3, dry_run=True).fingerprint
    for at in random.Random(0).sample([at for at, byte in enumerate(data) if byte], 60):
        store.path.write_bytes(data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :])
        try:
            faults = store.verify()
        except StoreError:
            continue
        assert faults or store.extend(add=3, dry_run=True).fingerprint == expected


def test_ctrl_c_ends_the_wait_for_a_lock(store, monkeypatch):
    """The lock is held until the wait has ended, which otherwise takes an hour."""
    monkeypatch.setattr(connection, "BUSY_SECONDS", 3600)
    with closing(sqlite3.connect(store.path, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            store.info()


def test_a_commit_waits_for_a_reader(store):
    with closing(
        sqlite3.connect(store.path, isolation_level=None, check_same_thread=False)
    ) as other:
        other.execute("BEGIN")
        other.execute("SELECT count(*) FROM tokens").fetchall()
        threading.Thread(target=lambda: (time.sleep(0.5), other.rollback())).start()
        assert store.extend(add=1).version == 2


def test_a_large_write_spills_past_64_mib(store):
    with opened(store.path, write=True) as link:
        assert link.exec_driver_sql("PRAGMA cache_spill").scalar() == 16_384


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        (PureWindowsPath(r"\\server\share\a.db"), "file:////server/share/a.db"),
        (PureWindowsPath(r"C:\a b\c.db"), "file:///C:/a%20b/c.db"),
        (PurePosixPath("/a?b#c%.db"), "file:///a%3Fb%23c%25.db"),
    ],
)
def test_a_path_becomes_a_uri_with_no_host(path, uri):
    assert connection.uri_of(path) == uri


def test_an_opened_vocabulary_file_stays_as_it_was(store):
    store.export("v.jsonl")
    first, before = Store.open("v.jsonl"), Path("v.jsonl").read_bytes()
    store.extend(add=2)
    store.export("v.jsonl")
    first.export("copy.jsonl")
    assert (first.info().version, first.diff(1).tokens) == (1, ())
    assert Path("copy.jsonl").read_bytes() == before
