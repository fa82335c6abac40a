"""Time and memory as a corpus outgrows memory. It writes some 100 times the first corpus."""

import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.building import build_cost
from benchmarks.corpora import Corpus
from benchmarks.measuring import Cost, command_cost, print_table
from tokstage import Store

DISTINCT_WORDS = 30_000_000
COPIES = (10, 100)


def _write_distinct_words(path: Path) -> None:
    """Eight letters each, in a scrambled order, with the first thousand of each block repeated."""
    with path.open("wb") as file:
        for start in range(0, DISTINCT_WORDS, 10**6):
            numbers = np.arange(start, start + 10**6) * 2_654_435_761 % 26**8
            words = np.full((len(numbers), 9), ord(" "), np.uint8)
            words[:, :8] = numbers[:, None] // 26 ** np.arange(8) % 26 + ord("a")
            file.writelines([words.tobytes(), words[:1000].tobytes()])


def _report_spilling(scratch: Path) -> None:
    text, store = scratch / "distinct.txt", scratch / "distinct.db"
    _write_distinct_words(text)
    rows = []
    for memory in ("512MB", "64GB"):
        cost = build_cost(text, store, "--memory", memory, "--min-count", 1)
        info = Store.open(store).info()
        rows.append([f"`--memory {memory}`", cost, f"{info.units:,}", info.fingerprint[:12]])
    text.unlink()
    store.unlink()
    if rows[0][2:] != rows[1][2:]:
        raise RuntimeError("spilling changed the result")
    print_table("Many distinct words (one run)", ["Budget", "Build", "Units", "Fingerprint"], rows)


def _shard_cost(corpus: Corpus, text: Path) -> Cost:
    out = corpus.scratch / "shards"
    cost = command_cost("shard", text, "--db", corpus.store(), "--out", out, "--val", 0.01)
    shutil.rmtree(out)
    return cost


def report(corpora: Sequence[Corpus], rounds: int) -> None:
    corpus = corpora[0]
    _report_spilling(corpus.scratch)
    files, store = [corpus.one_file(copies) for copies in COPIES], corpus.scratch / "timed.db"
    works: dict[str, Callable[[Path], Cost]] = {
        "build, literal": lambda text: build_cost(text, store, "--profile=literal"),
        "build, exact": lambda text: build_cost(text, store),
        "shard": partial(_shard_cost, corpus),
    }
    rows = []
    for work, trial in works.items():
        small, large = map(trial, files)
        rows.append(
            [
                work,
                f"{large.seconds / small.seconds:.1f}×",
                f"{large.mebibytes / small.mebibytes:.2f}×",
            ]
        )
    sizes = [f"{file.stat().st_size / 1e6:,.0f} MB" for file in files]
    files[-1].unlink()
    print_table(
        f"From {' to '.join(sizes)} ({corpus.name} repeated, one run)",
        ["Work", "Time", "Memory"],
        rows,
    )
