"""Output files, when a process is killed and on systems that are stricter than this one."""

import os
import signal
import stat
from pathlib import Path

import pytest

from tests.store.test_durability import in_child
from tests.support import STORY
from tokstage import Store, Tokenizer, files, write_shards
from tokstage.errors import CorpusError
from tokstage.shards import pipeline

COMMANDS = {
    "build": lambda: Store.build("new.db", texts=[STORY]),
    "import": lambda: Store.import_file("new.db", "tokstage.db"),
    "export": lambda: Store.open("tokstage.db").export("new.jsonl"),
}


def hidden():
    return sorted(path.name for path in Path().rglob(".*"))


@pytest.mark.parametrize("step", ["sync_file", "sync_folder"])
@pytest.mark.parametrize("command", COMMANDS)
def test_what_a_killed_command_left_is_removed_by_the_next(store, command, step):
    def killed():
        setattr(files, step, lambda _: os.kill(os.getpid(), signal.SIGKILL))
        COMMANDS[command]()

    assert in_child(killed) == -signal.SIGKILL
    assert hidden()
    COMMANDS[command]()
    assert hidden() == []


def test_a_draft_in_use_is_left_alone():
    with files.draft_of(Path("a[1].txt")) as draft:
        draft.write_text("first")
        assert in_child(lambda: files.write_whole(Path("a[1].txt"), b"second")) == 0
    assert (Path("a[1].txt").read_text(), hidden()) == ("first", [])


def test_the_folder_is_synced_once_the_file_has_its_name(monkeypatch):
    synced = []

    def fsync(descriptor):
        synced.append((stat.S_ISDIR(os.fstat(descriptor).st_mode), Path("a").exists()))

    monkeypatch.setattr(os, "fsync", fsync)
    files.write_whole(Path("a"), b"ox")
    assert synced == [(False, False), (True, True)]


def test_work_left_beside_finished_shards_is_removed(store, monkeypatch):
    def publish_and_stop(*arguments, publish=pipeline.publish):
        publish(*arguments)
        raise KeyboardInterrupt

    Path("a.txt").write_text(STORY)
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "publish", publish_and_stop)
        with pytest.raises(KeyboardInterrupt):
            write_shards(Tokenizer.load(store), "a.txt", out="out")
    write_shards(Tokenizer.load(store), "a.txt", out="out")
    assert hidden() == []


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="only Linux lists open files")
def test_no_file_is_removed_or_renamed_while_open_as_windows_demands(store, monkeypatch):
    def refusing(real):
        def call(path, *arguments, **keywords):
            inode = os.stat(path, dir_fd=keywords.get("dir_fd")).st_ino
            held = {
                each.stat().st_ino for each in Path("/proc/self/fd").iterdir() if each.is_file()
            }
            if inode in held:
                offences.append(path)
            return real(path, *arguments, **keywords)

        return call

    offences = []
    for name in ("unlink", "rename", "replace"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    for name, command in COMMANDS.items():
        command()
        Path("new.jsonl" if name == "export" else "new.db").unlink()
    write_shards(Tokenizer.load(store), texts=[STORY], out="out", val=0.2)
    with pytest.raises(CorpusError):
        write_shards(Tokenizer.load(store), texts=[""], out="empty")
    assert (offences, hidden()) == ([], [])
