"""Writers that are killed, run out of disk, or meet each other."""

import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import traceback
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from tests.support import COMMAND, rows
from tokstage import Store, Tokenizer
from tokstage.counts import counting
from tokstage.errors import StoreError
from tokstage.store import connection, transactions

WORDS = " ".join(f"word{number}" for number in range(2000))


def in_child(work):
    """The exit code of a forked process that does `work`; negative if a signal ended it."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    try:
        work()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


@pytest.fixture(params=["extend", "retire"])
def write(request, store):
    if request.param == "extend":
        return lambda copy: copy.extend(texts=[WORDS], add=1500)
    store.extend(texts=[WORDS], add=1500)
    return lambda copy: copy.retire(match="word")


@pytest.fixture
def trial(store, write):
    """Writes to a fresh copy after `sabotage`; gives the exit code and the versions gained."""
    finished = Store.open(shutil.copy(store, "finished.db"))
    write(finished)
    outcomes = {each.info().fingerprint: each.top(5000) for each in (store, finished)}

    def run(sabotage):
        copy = Store(shutil.copy(store, "trial.db"))
        code = in_child(lambda: sabotage(lambda: write(copy)))
        hot = (
            Path("trial.db-journal").exists()
            and Path(copy).read_bytes() != Path(store).read_bytes()
        )
        tok = Tokenizer.load(copy)
        assert copy.verify() == []
        assert copy.top(5000) == outcomes[tok.fingerprint]
        return code, tok.version - len(store.log()), hot

    return run


@pytest.mark.slow
def test_sigkill_at_any_point_leaves_the_old_or_the_new_version(trial):
    def killed_after(steps):
        def connect(path):
            opened = connection.connect(path)
            opened.execute("PRAGMA cache_size = 1")  # so that half a version reaches the file
            opened.set_progress_handler(tick, 250)
            return opened

        def tick():
            if next(ticks) == steps:
                os.kill(os.getpid(), signal.SIGKILL)

        def sabotage(extend):
            transactions.connect, transactions._PAGES_HELD_BACK = connect, 1
            extend()

        ticks = count()
        return sabotage

    results = []
    while not results or results[-1][0]:
        results.append(trial(killed_after(len(results) ** 2)))
    assert len(results) > 20
    assert set(results[:-1]) == {(-signal.SIGKILL, 0, False), (-signal.SIGKILL, 0, True)}
    assert results[-1] == (0, 1, False)


@pytest.mark.parametrize("write", ["extend"], indirect=True)
@pytest.mark.parametrize("dies", [False, True], ids=["error", "killed while committing"])
def test_a_full_disk_leaves_the_old_version(trial, store, dies):
    def limited(size):
        def sabotage(extend):
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL if dies else signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
            with pytest.raises(StoreError, match="room"):
                extend()

        return sabotage

    start = store.path.stat().st_size
    for size in (0, 5000, start, start + 10_000, start + 100_000):
        assert trial(limited(size))[:2] == (-signal.SIGXFSZ if dies else 0, 0)


def test_extensions_at_once_land_in_turn_and_readers_see_whole_versions(store):
    store.extend(texts=[WORDS])
    sizes = {store.info().vocab_size + 500 * landed for landed in range(4)}
    writers = [subprocess.Popen([*COMMAND, "db", "extend", "--add=500", "-q"]) for _ in range(3)]
    while any(writer.poll() is None for writer in writers):
        assert Tokenizer.load(store).vocab_size in sizes
        assert store.sql("SELECT count(*) FROM vocabulary").rows[0][0] in sizes
    assert [writer.returncode for writer in writers] == [0, 0, 0]
    assert (store.info().vocab_size, store.verify()) == (max(sizes), [])


def test_a_writer_that_waits_too_long_gets_a_message_while_readers_go_on(store, monkeypatch):
    monkeypatch.setattr(connection, "BUSY_SECONDS", 0.05)
    with closing(sqlite3.connect(store.path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert Tokenizer.load(store).version == 1
        with pytest.raises(StoreError, match="locked by another program"):
            store.extend(add=1)


def test_two_extensions_never_both_count_one_file(store, monkeypatch):
    Path("new.txt").write_text("yak")
    real = counting.count_corpus

    def count_while_another_lands(*arguments, **keywords):
        monkeypatch.setattr(counting, "count_corpus", real)
        store.extend("new.txt")
        return real(*arguments, **keywords)

    monkeypatch.setattr(counting, "count_corpus", count_while_another_lands)
    with pytest.raises(StoreError, match="has just counted"):
        store.extend("new.txt")
    assert rows(store.path, "SELECT count FROM word_frequencies WHERE text = 'yak'") == [(1,)]


def test_a_store_works_from_a_read_only_folder(store):
    def use(store):
        assert Tokenizer.load(store).encode("the") == [store.lineage("the")[0].id]
        assert store.sql("SELECT count(*) FROM versions", at=1).rows == [(1,)]
        assert (store.verify(), store.extend(add=1, dry_run=True).version) == ([], 2)

    def use_without_rights():
        if os.geteuid() == 0:  # root may write anywhere
            os.seteuid(65534)
        assert Tokenizer.load(copy).version == len(copy.log()) == 1
        assert copy.sql("SELECT count(*) FROM versions", at=1).rows == [(1,)]
        assert copy.extend(add=1, dry_run=True).version == 2
        with pytest.raises(StoreError, match="read-only"):
            copy.extend(add=1)

    use(store)  # also imports all that the child will need
    with tempfile.TemporaryDirectory() as folder:
        copy = Store(shutil.copy(store, folder))
        copy.path.chmod(0o444)
        Path(folder).chmod(0o555)
        assert in_child(use_without_rights) == 0


def test_a_flipped_bit_gives_findings_or_a_message(store):
    data = store.path.read_bytes()
    ((root,),) = rows(store.path, "SELECT rootpage FROM sqlite_master WHERE name = 'recipes'")
    ((size,),) = rows(store.path, "PRAGMA page_size")
    found = 0
    for at in range(root * size - 40, root * size):
        Path("flipped.db").write_bytes(data[:at] + bytes([data[at] ^ 64]) + data[at + 1 :])
        try:
            found += bool(Store("flipped.db").verify())
        except StoreError:
            found += 1
    assert found == 40
