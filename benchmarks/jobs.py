"""Whole jobs on data sets as they are published: from records to IDs on disk."""

import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from benchmarks import peers
from benchmarks.corpora import VOCAB_SIZE, Corpus
from benchmarks.measuring import Cost, command_cost, median_costs, print_table, process_cost
from tokstage import Tokenizer, write_shards

SIZE, FILES = 450_000_000, 16
JOBS = (("jsonl.zst", 3000), ("jsonl", 300), ("parquet", 3000))
"""The form of the files, and the characters in a record."""
_GIGATOKEN = """
import sys, pathlib, awkward, gigatoken, numpy
bpe, folder, out = sys.argv[1:]
files = sorted(pathlib.Path(folder).iterdir())
is_table = files[0].suffix == ".parquet"
source = (gigatoken.ParquetFileSource if is_table else gigatoken.JsonlFileSource)(files)
ids = awkward.flatten(gigatoken.Tokenizer(bpe).encode_files(source))
numpy.save(out, awkward.to_numpy(ids).astype(numpy.uint16))
"""
_SNAPTOKENS = """
import sys, pathlib, numpy, orjson, snaptokens
bpe, folder, out = sys.argv[1:]
tokenizer, rows = snaptokens.Tokenizer.from_file(bpe), []
for file in sorted(pathlib.Path(folder).iterdir()):
    if file.suffix == ".parquet":
        import pyarrow.parquet
        texts = pyarrow.parquet.ParquetFile(file).read(["text"])["text"].to_pylist()
    else:
        data = file.read_bytes()
        if file.suffix == ".zst":
            from tokstage.corpus.compression import unpacked
            data = b"".join(unpacked(file.name, iter([data])))
        texts = [orjson.loads(line)["text"] for line in data.splitlines()]
    rows.append(numpy.frombuffer(tokenizer.encode_batch_flat(texts)[0], "u4").astype("u2"))
numpy.save(out, numpy.concatenate(rows))
"""
PEERS = {"gigatoken": _GIGATOKEN, "snaptokens": _SNAPTOKENS}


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


def _texts(corpus: Corpus, size: int) -> Iterator[list[str]]:
    """Each file is another stretch of the corpus, which is repeated as far as needed."""
    text, length = "".join(corpus.texts()), SIZE // FILES
    repeated = text * (length // len(text) + 2)
    for number in range(FILES):
        start = number * length % len(text)
        yield [repeated[at : at + size] for at in range(start, start + length, size)]


def _data_set(corpus: Corpus, form: str, size: int) -> Path:
    """Once it is known that its shards give every record back."""
    folder, store = corpus.scratch / "records", corpus.store("literal")
    folder.mkdir()
    for number, texts in enumerate(_texts(corpus, size)):
        records = [{"id": id, "text": text} for id, text in enumerate(texts)]
        _write(folder / f"{number:02}.{form}", records)
    tokenizer, out = Tokenizer.load(store), corpus.scratch / "checked"
    found = map(tokenizer.decode, write_shards(tokenizer, folder, out=out).documents())
    if any(a != b for a, b in zip(found, chain.from_iterable(_texts(corpus, size)), strict=True)):
        raise RuntimeError(f"the shards of .{form} do not hold its records")
    shutil.rmtree(out)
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
        trials = {"ours": partial(_shard_cost, corpus, folder)}
        for name, job in PEERS.items():
            trials[name] = partial(process_cost, "-c", job, bpe, folder, out)
        ours, *others = median_costs(trials, rounds).values()
        tenfold = _shard_cost(corpus, *[folder] * 10) if (form, size) == JOBS[0] else ""
        ratio = f"{ours} (**{min(others).seconds / ours.seconds:.2f}×**)"
        rows.append([f".{form}, {size:,} characters", ratio, *others, tenfold])
        shutil.rmtree(folder)
    header = ["Files and records", "`shard`", *PEERS, "`shard` of ten times as much"]
    print_table(f"Whole jobs ({SIZE / 1e6:.0f} MB of {corpus.name} in {FILES} files)", header, rows)
