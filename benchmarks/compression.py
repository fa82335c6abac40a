"""Bytes for each ID on a corpus's `test` part, with a vocabulary learned on its `train` part."""

import random
import shutil
import warnings
from collections.abc import Sequence
from pathlib import Path

from benchmarks.corpora import OURS, VOCAB_SIZE, Corpus
from benchmarks.measuring import print_table
from benchmarks.peers import train_rustbpe
from tokstage import Store, Tokenizer
from tokstage.errors import UnknownCharacterWarning

ACROSS_WORDS = r"(?:\s*\S{1,64}){1,24}|\s+"
SAMPLE_BYTES = 16e6
GROWTH = (4_000, 11_000, 18_000, 25_000, VOCAB_SIZE)


def _bpe_ids(corpus: Corpus, size: int, pattern: str | None) -> int:
    files = corpus.files()
    if pattern and corpus.size > SAMPLE_BYTES:  # long runs make this form slow to train
        lines = [line for text in corpus.texts() for line in text.splitlines(keepends=True)]
        blocks = ["".join(lines[at : at + 200]) for at in range(0, len(lines), 200)]
        chosen = random.Random(0).sample(blocks, int(len(blocks) * SAMPLE_BYTES / corpus.size))
        files = [corpus.scratch / "sample.txt"]
        files[0].write_bytes("".join(chosen).encode())
    return sum(map(len, train_rustbpe(files, size, pattern).batch_encode(corpus.texts("test"))))


def _our_ids(corpus: Corpus, store: Path) -> int:
    tokenizer, texts = Tokenizer.load(store), corpus.texts("test")
    with warnings.catch_warnings(action="ignore", category=UnknownCharacterWarning):
        encoded = tokenizer.encode_batch(texts)
    for ids, text in zip(encoded, texts, strict=True):
        if tokenizer.unk_id not in ids and tokenizer.decode(ids) != text:
            raise RuntimeError(f"a text of {corpus.name} did not come back")
    return sum(map(len, encoded))


def _bytes_per_id(corpus: Corpus, ids: int) -> str:
    return f"{sum(len(text.encode()) for text in corpus.texts('test')) / ids:.2f}"


def _row(corpus: Corpus, size: int) -> list[str]:
    stores = [corpus.store(name, size) for name in OURS]
    stores.insert(1, corpus.store("literal", size, free=True))
    ids = [_our_ids(corpus, store) for store in stores]
    ids += [_bpe_ids(corpus, size, pattern) for pattern in (None, ACROSS_WORDS)]
    return [corpus.name, f"{size:,}", *(_bytes_per_id(corpus, count) for count in ids)]


def _report_growth(corpus: Corpus) -> None:
    store = Store.open(shutil.copy(corpus.store("literal", GROWTH[0]), corpus.scratch / "grown.db"))
    for size in GROWTH[1:]:
        store.extend(corpus.part("train"), vocab_size=size)
    grown, fresh = _our_ids(corpus, store.path), _our_ids(corpus, corpus.store("literal"))
    row = [_bytes_per_id(corpus, grown), _bytes_per_id(corpus, fresh), f"{fresh / grown:.1%}"]
    title = f"literal, grown through {', '.join(f'{size:,}' for size in GROWTH)} IDs"
    print_table(title, ["Corpus", "Grown", "Built at once", "Share"], [[corpus.name, *row]])


def report(corpora: Sequence[Corpus], rounds: int) -> None:
    literal, *others = OURS
    header = ["Corpus", "IDs", literal, "`--free`", *others, "BPE", "BPE across words"]
    rows = (_row(corpus, size) for size in (VOCAB_SIZE, 8_000) for corpus in corpora)
    print_table("Bytes per ID", header, rows)
    _report_growth(corpora[0])
