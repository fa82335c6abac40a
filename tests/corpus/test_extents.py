"""One file in parts gives what it gives whole. test_cluster.py runs the parts on real workers."""

import json
import random
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from tests.corpus.test_reading import saved
from tests.support import PLAYING, STORY, rows
from tokstage import Store, Tokenizer, write_shards
from tokstage.corpus import dask_cluster, sources
from tokstage.errors import CorpusError

WORDS = random.Random(0).choices((STORY + PLAYING + "東京 é").split(" "), k=450_000)
DOCUMENTS = [" ".join(WORDS[at : at + 900]) for at in range(0, len(WORDS), 900)]


def write_large_files():
    """Gives each file's name, and the options that read it."""
    lines = [json.dumps({"text": text}) for text in DOCUMENTS]
    saved(("\ufeff" + "\r\n".join([*lines[:400], "", "bad", *lines[400:]])).encode(), "a.jsonl")
    saved(("\ufeff" + " ".join(DOCUMENTS)).encode(), "a.txt")
    saved(("a" + "z" * 3_200_000).encode(), "run.txt")
    saved("||".join(DOCUMENTS).encode() + b"|\xff|end", "parted.txt")
    table = pyarrow.table({"text": [*DOCUMENTS, None]})
    pyarrow.parquet.write_table(table, "a.parquet", row_group_size=99)
    skipping = {"errors": "skip"}
    return {
        "a.jsonl": skipping,
        "a.txt": {},
        "run.txt": {},
        "parted.txt": skipping | {"separator": "|"},
        "a.parquet": skipping,
    }


def outcome(name, folder, learning, **options):
    """Everything that a build and its shards leave behind."""
    name = Path(name).absolute()  # as workers name it in what they report
    store = Store.build(f"{folder}.db", name, vocab_size=500, **learning, **options)
    shards = write_shards(Tokenizer.load(store), name, out=folder, val=0.1, shuffle=1, **options)
    tables = [rows(store, f"SELECT * FROM {table}") for table in ("sources", "word_frequencies")]
    files = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
    return store.last_change, tables, shards.dropped, files


@pytest.fixture
def parts(monkeypatch):
    """Stands in for the cluster, and lists the parts that it was given."""
    found = []

    def map_and_merge(address, corpus, divide, work, merge, progress):
        found[:] = divide(corpus)
        return merge(list(map(work, found)))

    monkeypatch.setattr(sources, "PARTITION_SIZE", 400_000)
    monkeypatch.setattr(dask_cluster, "map_and_merge", map_and_merge)
    return found


@pytest.mark.parametrize(
    ("name", "learning"),
    [
        *((name, {"profile": "literal"}) for name in ("a.jsonl", "a.txt", "run.txt")),
        *((name, {}) for name in ("a.txt", "parted.txt", "a.parquet")),
        ("a.txt", {"stages": 3}),
    ],
    ids=str,
)
def test_the_parts_add_up_to_the_whole(parts, name, learning):
    options = write_large_files()[name]
    assert outcome(name, "parts", learning, scheduler="-", **options) == outcome(
        name, "whole", learning, **options
    )
    assert len(parts) > 2


def test_an_error_in_a_later_part_has_its_place_in_the_file(parts):
    write_large_files()
    with pytest.raises(CorpusError, match="line 402: not valid JSON"):
        Store.build("a.db", "a.jsonl", scheduler="-")
    with pytest.raises(CorpusError, match=f"offset {Path('parted.txt').stat().st_size - 5}"):
        Store.build("a.db", "parted.txt", separator="|", scheduler="-")
