"""Whole jobs on data sets as they are published: from records to IDs on disk."""

import json
import shutil
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks import peers
from benchmarks.corpora import VOCAB_SIZE, Corpus
from benchmarks.measuring import Cost, command_cost, median_costs, print_table, process_cost

SIZE, FILES = 450_000_000, 16
JOBS = (("jsonl.zst", 3000), ("jsonl", 300), ("parquet", 3000))
"""The form of the files, and the characters in a record."""
_PEER = """
import sys, pathlib, awkward, gigatoken, numpy
bpe, folder, out = sys.argv[1:]
files = sorted(pathlib.Path(folder).iterdir())
is_table = files[0].suffix == ".parquet"
source = (gigatoken.ParquetFileSource if is_table else gigatoken.JsonlFileSource)(files)
ids = awkward.flatten(gigatoken.Tokenizer(bpe).encode_files(source))
numpy.save(out, awkward.to_numpy(ids).astype(numpy.uint16))
"""


def _write(path: Path, records: list[dict[str, object]]) -> None:
    if path.suffix == ".parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path, row_group_size=1000)
        return
    data = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records).encode()
    if path.suffix == ".zst":
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd
        data = zstd.compress(data)
    path.write_bytes(data)


def _data_set(corpus: Corpus, form: str, size: int) -> Path:
    """Each file is another stretch of the corpus, which is repeated as far as needed."""
    folder, text, length = corpus.scratch / "records", "".join(corpus.texts()), SIZE // FILES
    folder.mkdir()
    repeated = text * (length // len(text) + 2)
    for number in range(FILES):
        start = number * length % len(text)
        places = range(start, start + length, size)
        records = [{"id": at, "text": repeated[at : at + size]} for at in places]
        _write(folder / f"{number:02}.{form}", records)
    return folder


def _shard_cost(corpus: Corpus, *folders: Path) -> Cost:
    out = corpus.scratch / "shards"
    cost = command_cost("shard", *folders, "--db", corpus.store("literal"), "--out", out)
    shutil.rmtree(out)
    return cost


def report(corpora: Sequence[Corpus], rounds: int) -> None:
    corpus, rows = corpora[0], []
    bpe, out = corpus.scratch / "jobs.json", corpus.scratch / "ids.npy"
    peers.write_tokenizer_json(corpus.files(), VOCAB_SIZE, bpe)
    for form, size in JOBS:
        folder = _data_set(corpus, form, size)
        trials = {
            "ours": partial(_shard_cost, corpus, folder),
            "peer": partial(process_cost, "-c", _PEER, bpe, folder, out),
        }
        ours, peer = median_costs(trials, rounds).values()
        tenfold = _shard_cost(corpus, *[folder] * 10) if (form, size) == JOBS[0] else ""
        ratio = f"{ours} (**{peer.seconds / ours.seconds:.2f}×**)"
        rows.append([f".{form}, {size:,} characters", ratio, peer, tenfold])
        shutil.rmtree(folder)
    header = ["Files and records", "`shard`", "gigatoken", "`shard` of ten times as much"]
    print_table(f"Whole jobs ({SIZE / 1e6:.0f} MB of {corpus.name} in {FILES} files)", header, rows)
