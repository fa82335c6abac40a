"""The program as a process: signals, pipes, memory and arguments."""

import errno
import json
import re
import signal
import subprocess
import sys

import pytest

from tests.support import COMMAND, STORY
from tokstage import Store
from tokstage.commands import db_queries, error_handling
from tokstage.threads import thread_count

ENDLESS = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n"


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
@pytest.mark.parametrize(("flag", "start"), [("--csv", b"i\r\n1\r\n"), ("--json", b"[\n  {\n")])
def test_an_endless_query_streams_until_a_signal_ends_it(store, flag, start, stop, code):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "db", "sql", ENDLESS, flag], **pipes) as process:
        assert process.stdout.read(len(start)) == start
        process.send_signal(stop)
        assert process.communicate()[1].startswith(b"Interrupted.")
    assert process.returncode == code


def test_a_table_has_a_limit(cli, store):
    assert "more than the 100,000 rows" in cli("db", "sql", ENDLESS, code=1).stderr
    assert json.loads(cli("db", "sql", "SELECT 1 WHERE 0", "--json").stdout) == []


def test_ctrl_c_while_the_program_loads_prints_no_traceback():
    code = (
        "import os, sys\n"
        "stop = lambda e, a: e == 'import' and a[0] == 'typer' and os.kill(os.getpid(), 2)\n"
        "sys.addaudithook(stop)\n"
        "from tokstage.commands import main\n"
        "main()"
    )
    result = subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True)
    assert (result.returncode, result.stderr) == (130, b"")


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


def test_advice_on_memory_names_only_the_commands_own_flags(cli, store, monkeypatch):
    monkeypatch.setattr(db_queries, "running_query", failing(MemoryError))
    monkeypatch.setattr(Store, "build", failing(MemoryError))
    assert "--" not in cli("db", "sql", "SELECT 1", code=1).stderr
    assert "--threads" in cli("db", "build", ".", code=1).stderr


@pytest.mark.parametrize(("on_windows", "code"), [(True, 141), (False, 1)])
def test_windows_calls_a_closed_pipe_invalid(cli, store, monkeypatch, on_windows, code):
    monkeypatch.setattr(error_handling, "ON_WINDOWS", on_windows)
    monkeypatch.setattr(db_queries, "print_fields", failing(OSError(errno.EINVAL, "Invalid")))
    assert (cli("db", "info", code=code).stderr == "") == on_windows


def test_windows_expands_no_argument(store):
    """Typer's own `main` is told that it runs on Windows."""
    code = (
        "import os, sys, types, typer.core\n"
        "from tokstage.commands import main\n"
        "typer.core.os = types.SimpleNamespace(**vars(os) | {'name': 'nt'})\n"
        "main()"
    )
    result = subprocess.run([sys.executable, "-c", code, "show", "t*"], capture_output=True)
    assert b"for 2 bytes" in result.stdout


def test_threads_past_all_use_are_not_started(cli):
    assert thread_count(100_000) == 4 * thread_count(None)
    cli("db", "build", "-", "--threads=100000", input=STORY)


@pytest.mark.parametrize("name", ["ids.bin", "train-000000.npy"])
def test_decoding_binary_ids_points_to_shards(cli, store, tmp_path, name):
    (tmp_path / name).write_bytes(b"\5\0\6\0")
    assert "Shards.open" in cli("decode", name, code=1).stderr


def test_help_starts_with_the_few_flags_that_most_people_need(cli):
    sections = re.split(r"(?m)^(\S.*):\n", cli("db", "build", "--help").stdout)
    flags = {
        heading: re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", text)
        for heading, text in zip(sections[1::2], sections[2::2], strict=True)
    }
    assert list(flags)[:2] == ["Arguments", "Main options"]
    assert flags["Main options"][:3] == ["--db", "--profile", "--vocab-size"]
    assert len(flags["Main options"]) < 8
    assert "--encoding" in flags["Reading the corpus"]
