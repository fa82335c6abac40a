"""A real scheduler and two worker processes, on loopback."""

import logging
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from distributed import Client

from tests.corpus.test_extents import outcome, write_large_files
from tests.support import PLAYING, STORY, rows
from tokstage import Store, Tokenizer, write_shards
from tokstage.corpus import dask_cluster
from tokstage.errors import ClusterError

DASK = str(Path(sys.executable).with_name("dask"))

# The doomed worker dies in its second task, holding the result of its first. The other one
# waits for that, so that the death always falls within the run.
PRELOAD = """
import os, pathlib, signal, time
from tokstage.corpus import reader

def dask_setup(worker):
    real, calls, grave = reader.blocks_of, [], pathlib.Path(os.environ["GRAVE"])

    def blocks_of(source):
        calls.append(source)
        if os.environ["DOOMED"] and len(calls) == 2:
            grave.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        deadline = time.monotonic() + 5
        while not (os.environ["DOOMED"] or grave.exists() or time.monotonic() > deadline):
            time.sleep(0.02)
        return real(source)

    reader.blocks_of = blocks_of
"""


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


@pytest.fixture
def start(tmp_path):
    """Starts `dask ...` in another folder, and kills it after the test."""
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "preload.py").write_text(PRELOAD)
    with ExitStack() as stack:

        def run(*arguments, **variables):
            command = [DASK, *arguments, "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
            environment = os.environ | {"GRAVE": str(tmp_path / "grave")} | variables
            process = subprocess.Popen(
                command, cwd=elsewhere, env=environment, stderr=subprocess.DEVNULL
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield run


@pytest.mark.slow
def test_a_cluster_that_loses_workers_gives_the_local_result(cli, start, monkeypatch):
    monkeypatch.setattr("tokstage.corpus.sources.PARTITION_SIZE", 1)
    Path("corpus").mkdir()
    for number in range(12):
        Path("corpus", f"{number}.txt").write_text((STORY + PLAYING)[number:] * (number + 1))
    address = free_address()
    start("scheduler", "--host=127.0.0.1", f"--port={address.rpartition(':')[2]}")
    worker = [
        "worker",
        address,
        "--host=127.0.0.1",
        "--no-nanny",
        "--nthreads=1",
        "--preload=preload.py",
    ]

    with Client(address, timeout=60, set_as_default=False) as client:
        with monkeypatch.context() as patch:
            patch.setattr(dask_cluster, "IDLE_SECONDS", 0)
            with pytest.raises(ClusterError, match="no workers"):
                Store.build("idle.db", "corpus", scheduler=address)
        start(*worker, DOOMED="")

        def losing_a_worker(*command):
            Path("grave").unlink(missing_ok=True)
            doomed = start(*worker, DOOMED="yes")
            client.wait_for_workers(2, timeout=60)
            cli(*command, "corpus", "--scheduler", address)
            assert doomed.wait(5) == -9

        losing_a_worker("db", "build", "--stages=3", "--vocab-size=406")
        losing_a_worker("shard", "--out=remote", "--format=megatron", "--val=0.2")

    local = Store.build("local.db", "corpus", stages=3, vocab_size=406)
    write_shards(Tokenizer.load(local), "corpus", out="local", format="megatron", val=0.2)
    written = [{p.name: p.read_bytes() for p in Path(out).iterdir()} for out in ("local", "remote")]
    assert written[0] == written[1]

    Path("corpus/new.txt").write_text("quiz " * 9)
    cli("db", "extend", "corpus", "--add=9", "--scheduler", address)
    local.extend("corpus", add=9)
    for query in (
        "SELECT fingerprint FROM versions",
        "SELECT * FROM word_frequencies",
        "SELECT * FROM sources",
    ):
        assert rows("tokstage.db", query) == rows(local, query)

    remote, here = (
        Store.build(f"literal-{bool(at)}.db", "corpus", profile="literal", scheduler=at).info()
        for at in (address, None)
    )
    assert remote == here

    monkeypatch.setattr("tokstage.corpus.sources.PARTITION_SIZE", 100_000)
    large = write_large_files()
    for name in ("a.jsonl", "a.txt", "a.parquet"):
        options, learning = large[name], {"profile": "literal"}
        here = outcome(name, f"{name}-here", learning, **options)
        assert outcome(name, f"{name}-there", learning, scheduler=address, **options) == here

    Path("bad.txt").write_bytes(b"ok\xfe")
    assert "offset 2" in cli("db", "extend", "bad.txt", "--scheduler", address, code=1).stderr


def test_an_unreachable_scheduler_fails_clearly(cli, monkeypatch):
    monkeypatch.setattr(dask_cluster, "CONNECT_SECONDS", 0.3)
    Path("a.txt").write_text("ox")
    level = logging.getLogger("distributed").level
    address = free_address()
    result = cli("db", "build", "a.txt", "--scheduler", address, code=1)
    assert result.stderr.startswith(f"Error: Cannot reach a Dask scheduler at {address}.")
    assert "Save it as a file" in cli("db", "build", "-", "--scheduler", address, code=2).stderr
    assert list(Path().iterdir()) == [Path("a.txt")]
    assert logging.getLogger("distributed").level == level < logging.CRITICAL
