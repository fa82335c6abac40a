"""Bytes for each ID on a corpus's `test` part, with a vocabulary learned on its `train` part."""

import random
import warnings
from collections.abc import Sequence

import numpy as np

from benchmarks.corpora import VOCAB_SIZE, Corpus
from benchmarks.measuring import print_table
from benchmarks.peers import train_rustbpe
from tokstage import Tokenizer
from tokstage.errors import UnknownCharacterWarning

ACROSS_WORDS = r"(?:\s*\S{1,64}){1,24}|\s+"
SAMPLE_BYTES = 16e6


def _bpe_ids(corpus: Corpus, size: int, pattern: str | None) -> int:
    files = corpus.files()
    if pattern and corpus.size > SAMPLE_BYTES:  # long runs make this form slow to train
        lines = [line for text in corpus.texts() for line in text.splitlines(keepends=True)]
        blocks = ["".join(lines[at : at + 200]) for at in range(0, len(lines), 200)]
        chosen = random.Random(0).sample(blocks, int(len(blocks) * SAMPLE_BYTES / corpus.size))
        files = [corpus.scratch / "sample.txt"]
        files[0].write_bytes("".join(chosen).encode())
    return sum(map(len, train_rustbpe(files, size, pattern).batch_encode(corpus.texts("test"))))


def _our_ids(corpus: Corpus, stages: int, size: int, byte_fallback: bool) -> tuple[int, int]:
    """How many IDs, and how many of them are <UNK>."""
    tokenizer, texts = (
        Tokenizer.load(corpus.store(stages, size, byte_fallback)),
        corpus.texts("test"),
    )
    with warnings.catch_warnings(action="ignore", category=UnknownCharacterWarning):
        encoded = tokenizer.encode_batch(texts)
    for ids, text in zip(encoded, texts, strict=True):
        if tokenizer.unk_id not in ids and tokenizer.decode(ids) != text:
            raise RuntimeError(f"a text of {corpus.name} did not come back")
    return sum(map(len, encoded)), int(np.sum(np.concatenate(encoded) == tokenizer.unk_id))


def _row(corpus: Corpus, size: int) -> list[object]:
    total = sum(len(text.encode()) for text in corpus.texts("test"))
    (two, _), (three, unknown), (fallback, _) = (
        _our_ids(corpus, stages, size, byte_fallback)
        for stages, byte_fallback in ((2, False), (3, False), (3, True))
    )
    ids = (_bpe_ids(corpus, size, None), _bpe_ids(corpus, size, ACROSS_WORDS), two, three, fallback)
    return [corpus.name, f"{size:,}", *(f"{total / count:.2f}" for count in ids), unknown]


def report(corpora: Sequence[Corpus], rounds: int) -> None:
    header = ["Corpus", "IDs", "BPE", "BPE across words", "2 stages", "3 stages"]
    rows = (_row(corpus, size) for size in (VOCAB_SIZE, 8_000) for corpus in corpora)
    print_table("Bytes per ID", [*header, "3, byte fallback", "`<UNK>`s"], rows)
