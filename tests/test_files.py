"""Output files, when a process is killed and on systems that are stricter than this one."""

import errno
import os
import shutil
import signal
import stat
from contextlib import chdir
from pathlib import Path

import pytest

from tests.store.test_durability import in_child
from tests.support import STORY, files_here
from tokstage import Store, Tokenizer, files, write_shards
from tokstage.errors import CorpusError, OutputError
from tokstage.shards import pipeline, writing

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


SEVERAL_OUTPUTS = {
    "export": lambda: Store.open("tokstage.db").export("folder", format="transformers"),
    "rebase": lambda: Store.open("tokstage.db").rebase("theirs.db", out="new.db", remap="map.npy"),
    "shard": lambda: write_shards(
        Tokenizer.load("tokstage.db"), texts=[STORY] * 2, out="s", val=0.5
    ),
}


def outputs_here():
    """A store is known by its fingerprint, since its bytes hold the time."""
    return {
        path: Tokenizer.load(path).fingerprint if path.suffix == ".db" else data
        for path, data in files_here().items()
        if not any(part.startswith(".") for part in path.parts)
    }


def after_the_first_output(event):
    """Has `event` happen as soon as a file has taken a name that is not hidden."""
    waiting = [event]

    def publishing(real):
        def call(source, target, **keywords):
            real(source, target, **keywords)
            if waiting and "/." not in f"/{Path(target).resolve().relative_to(Path.cwd())}":
                waiting.pop()()

        return call

    for name in ("link", "rename", "replace"):
        setattr(os, name, publishing(getattr(os, name)))


@pytest.fixture
def grown_apart(store):
    store.export("folder", format="transformers")
    Store.import_file("theirs.db", store.path).extend(specials=["<theirs>"])
    store.extend(specials=["<ours>"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("command", SEVERAL_OUTPUTS)
def test_a_signal_waits_until_all_outputs_are_in_place(grown_apart, command, number):
    def stopped():
        signal.signal(number, signal.SIG_DFL)
        after_the_first_output(lambda: os.kill(os.getpid(), number))
        SEVERAL_OUTPUTS[command]()

    whole = shutil.copytree(".", Path.cwd().with_name(f"{Path.cwd().name}-whole"))
    with chdir(whole):
        SEVERAL_OUTPUTS[command]()
        expected = outputs_here()
    assert in_child(stopped) == -number
    assert outputs_here() == expected
    SEVERAL_OUTPUTS[command]()
    assert outputs_here() == expected


@pytest.mark.parametrize("command", SEVERAL_OUTPUTS)
def test_a_failure_takes_back_the_outputs_that_were_in_place(grown_apart, command):
    def interrupt():
        raise KeyboardInterrupt

    def failed():
        after_the_first_output(interrupt)
        with pytest.raises(KeyboardInterrupt):
            SEVERAL_OUTPUTS[command]()

    before = outputs_here()
    assert in_child(failed) == 0
    assert (outputs_here(), hidden()) == (before, [])


@pytest.mark.parametrize("command", SEVERAL_OUTPUTS)
def test_a_command_that_was_killed_between_its_outputs_can_be_run_again(grown_apart, command):
    def killed():
        after_the_first_output(lambda: os.kill(os.getpid(), signal.SIGKILL))
        SEVERAL_OUTPUTS[command]()

    assert in_child(killed) == -signal.SIGKILL
    SEVERAL_OUTPUTS[command]()
    assert hidden() == []


def test_shards_that_fill_the_disk_are_removed(store, monkeypatch):
    def fill(writer, name, data, append=writing._SplitWriter._append):
        append(writer, name, data)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    Path("a.txt").write_text(STORY)
    monkeypatch.setattr(writing._SplitWriter, "_append", fill)
    with pytest.raises(OutputError, match="No space left"):
        write_shards(Tokenizer.load(store), "a.txt", out="out")
    assert list(Path().rglob("train*")) == []


@pytest.mark.parametrize("command", ["report", "freq"])
def test_an_output_that_cannot_be_written_fails_before_the_work(cli, store, command):
    Path("bad.md").write_bytes(b"ox \xff")
    assert "Cannot write" in cli(command, "bad.md", "--out=missing/out", code=1).stderr
