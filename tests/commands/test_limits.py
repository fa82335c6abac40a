"""Past a limit a command refuses at once, and a long one is not silent."""

import re
import resource
import shlex
import subprocess
import time
from pathlib import Path

import pytest

from tests.profiles.adopted.tiny import write_chats
from tests.support import COMMAND
from tokstage import Store
from tokstage.commands import terminal


@pytest.mark.parametrize(
    "command",
    [
        "db adopt /dev/zero --db new.db",
        "compare chats.jsonl --field messages --with /dev/zero",
        "encode chats.jsonl --chat-template /dev/zero",
        "db extend --tokens -",
        "db extend --counts -",
    ],
)
@pytest.mark.slow
def test_an_endless_file_is_refused_with_the_limit(store, command):
    def with_little_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))

    write_chats()
    endless = f"yes {'ox' * 10_000} | {shlex.join(COMMAND)} {command}"
    done = subprocess.run(
        endless, shell=True, capture_output=True, text=True, preexec_fn=with_little_memory
    )
    assert done.returncode
    assert re.search(r"is over \d+ MiB, too large", done.stderr)


def test_a_size_past_the_limit_is_refused_before_any_reading(cli):
    Path("bad.txt").write_bytes(b"ox \xff")
    build = "db", "build", "bad.txt", "--profile=literal"
    assert "at most 2,000,000 IDs" in cli(*build, "--vocab-size=50000000", code=2).stderr
    Store.build("tokstage.db", texts=["ox"], profile="literal")
    assert "at most 2,000,000 IDs" in cli("db", "extend", "bad.txt", "--add=2000000", code=2).stderr


@pytest.mark.parametrize("quiet", [False, True])
def test_a_log_gets_a_line_now_and_then_even_while_nothing_is_read(cli, monkeypatch, quiet):
    def slow_build(*arguments, progress, build=Store.build, **keywords):
        store = build(*arguments, progress=progress, **keywords)
        time.sleep(0.3)
        return store

    monkeypatch.setattr(terminal, "FIRST_LINE_AFTER", 0.01, raising=False)
    monkeypatch.setattr(Store, "build", slow_build)
    Path("a.txt").write_text("ox " * 1000)
    said = cli("db", "build", "a.txt", *["--quiet"] * quiet).stderr
    assert ("Building: read 3.0 kB of 3.0 kB, 0 min" in said) != quiet
