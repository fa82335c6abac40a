"""Extensions and lineage lookups in a small and a large store, to show what grows with size."""

import itertools
import random
import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from benchmarks.corpora import Corpus
from benchmarks.measuring import command_cost, median_seconds, print_table, seconds_for
from tokstage import Store

SIZES = (32_000, 320_000)
ADDED = 2_000
LOOKUPS = 200


def _coined_words(count: int) -> Iterator[str]:
    """A real corpus of this size has too few distinct words to fill the large store."""
    words = map("".join, itertools.product("bdfgklmnprst", "aeiou", *["lmnrstaeio"] * 4))
    yield " ".join(itertools.islice(words, count))


def _time_extension(store: Path, *arguments: object) -> float:
    copy = shutil.copy(store, store.with_suffix(".copy"))
    size = Store.open(store).info().vocab_size
    seconds = command_cost("db", "extend", *arguments, "--db", copy, "--add", ADDED).seconds
    if Store.open(copy).info().vocab_size != size + ADDED:
        raise RuntimeError("the extension fell short")
    return seconds


def _time_lookups(store: Store, lookup: Callable[[Store, str], object]) -> float:
    texts = [text for (text,) in store.sql("SELECT text FROM vocabulary WHERE stage = 2").rows]
    chosen = random.Random(0).sample(texts, LOOKUPS)
    return seconds_for(lambda: [lookup(store, text) for text in chosen]) / LOOKUPS


def _through_view(store: Store, text: str) -> object:
    return store.sql("SELECT * FROM lineage WHERE token = ?", [text])


def report(corpora: Sequence[Corpus], rounds: int) -> None:
    corpus = corpora[0]
    stores = [
        Store.build(
            corpus.scratch / f"grow-{size}.db",
            corpus.part("train"),
            texts=_coined_words(max(SIZES)),
            vocab_size=size,
            min_count=1,
        )
        for size in SIZES
    ]
    works: dict[str, Callable[[Store], float]] = {
        f"`db extend --add {ADDED}`": lambda store: _time_extension(store.path),
        "the same with the `test` part": lambda s: _time_extension(s.path, corpus.part("test")),
        "`Store.lineage(text)`": lambda store: _time_lookups(store, Store.lineage),
        "`lineage` view, by token": lambda store: _time_lookups(store, _through_view),
    }
    rows = []
    for work, trial in works.items():
        times = median_seconds({str(store): partial(trial, store) for store in stores}, rounds)
        small, large = times.values()
        rows.append(
            [work, f"{small * 1e3:,.2f} ms", f"{large * 1e3:,.2f} ms", f"{large / small:.2f}"]
        )
    header = ["Work", *(f"{size:,} IDs" for size in SIZES), "Ratio"]
    print_table(f"Grow and look up ({corpus.name} and {max(SIZES):,} coined words)", header, rows)
