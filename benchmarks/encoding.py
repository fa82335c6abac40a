"""Encoding, decoding and loading, in one process."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import gigatoken
import numpy as np
import snaptokens
import tokenizers

from benchmarks.corpora import OURS, VOCAB_SIZE, Corpus
from benchmarks.measuring import median_seconds, print_table, seconds_for
from benchmarks.peers import write_tokenizer_json
from tokstage import Tokenizer

PEERS = ("gigatoken", "tokenizers", "snaptokens")
SENTENCES = 20_000


@dataclass
class Contender:
    """Each is called through its fastest interface, and is given the text type that suits it."""

    load: Callable[[], Any]
    texts: Sequence[str] | Sequence[bytes]
    decoder: str
    as_ids: Callable[[Any], Any]
    batcher: str = "encode_batch"

    def __post_init__(self) -> None:
        self.warm = self.load()
        self.ids = [self.as_ids(row) for row in self.warm.encode_batch(self.texts)]

    def decode_all(self) -> list[Any]:
        return list(map(getattr(self.warm, self.decoder), self.ids))

    def time_batch(self, tokenizer: Any, texts: Sequence[Any]) -> float:
        return seconds_for(partial(getattr(tokenizer, self.batcher), texts))

    def time_cold_batch(self) -> float:
        """A tokenizer that has seen no text, and strings that have never been read as UTF-8."""
        texts = [text.encode().decode() if isinstance(text, str) else text for text in self.texts]
        return self.time_batch(self.load(), texts)

    def time_one_text(self) -> float:
        return self.time_batch(self.warm, self._one_text)

    @cached_property
    def _one_text(self) -> list[Any]:
        texts: list[Any] = list(self.texts)
        return [texts[0][:0].join(texts)]

    def time_sentences(self, sentences: list[str]) -> float:
        encode, seconds = self.warm.encode, []
        for _ in range(2):  # the first round warms any cache
            seconds.append(seconds_for(lambda: all(encode(each) is not None for each in sentences)))
        return seconds[-1] / len(sentences)


def _contenders(corpus: Corpus) -> dict[str, Contender]:
    texts = corpus.texts()
    data = [text.encode() for text in texts]
    bpe = corpus.scratch / "tokenizer.json"
    write_tokenizer_json(corpus.files(), VOCAB_SIZE, bpe)
    contenders = {
        name: Contender(
            partial(Tokenizer.load, corpus.store(name)), data, "decode_bytes", np.asarray
        )
        for name in OURS
    }
    contenders["gigatoken"] = Contender(
        lambda: gigatoken.Tokenizer(bpe).backend, data, "decode", np.asarray
    )
    contenders["tokenizers"] = Contender(
        lambda: tokenizers.Tokenizer.from_file(bpe).compile(), texts, "decode", lambda row: row
    )
    contenders["snaptokens"] = Contender(
        lambda: snaptokens.Tokenizer.from_file(str(bpe)),
        texts,
        "decode",
        lambda row: row.ids,
        batcher="encode_batch_flat",
    )
    for name, contender in contenders.items():
        if contender.decode_all() != contender.texts:
            raise RuntimeError(f"{name} did not give {corpus.name} back")
    return contenders


def _sentences(corpus: Corpus) -> list[str]:
    lines = (line for text in corpus.texts() for line in re.findall(r"[^\r\n]+", text))
    chosen = [line for line in lines if 40 <= len(line.encode()) <= 120]
    return chosen[:: len(chosen) // SENTENCES + 1]


def _rows(corpus: Corpus, rounds: int) -> list[list[str]]:
    contenders, sentences = _contenders(corpus), _sentences(corpus)

    def speed(seconds: float) -> str:
        return f"{corpus.size / seconds / 1e6:,.0f} MB/s"

    works: dict[str, tuple[Callable[[Contender], float], Callable[[float], str]]] = {
        "batch, warm": (lambda c: c.time_batch(c.warm, c.texts), speed),
        "batch, cold": (Contender.time_cold_batch, speed),
        "one huge text": (Contender.time_one_text, speed),
        "decode": (lambda c: seconds_for(c.decode_all), speed),
        "one line": (lambda c: c.time_sentences(sentences), lambda s: f"{s * 1e6:.2f} µs"),
        "load": (lambda c: seconds_for(c.load), lambda s: f"{s * 1e3:.0f} ms"),
    }
    rows = []
    for work, (trial, shown) in works.items():
        times = median_seconds({name: partial(trial, c) for name, c in contenders.items()}, rounds)
        best = min(times[name] for name in PEERS)
        cells = [
            shown(seconds) if name in PEERS else f"{shown(seconds)} (**{best / seconds:.2f}×**)"
            for name, seconds in times.items()
        ]
        rows.append([corpus.name, work, *cells])
    return rows


def report(corpora: Sequence[Corpus], rounds: int) -> None:
    header = ["Corpus", "Work", *OURS, *PEERS]
    # A list, so that what the peer's trainer prints does not land inside the table.
    rows = [row for corpus in corpora for row in _rows(corpus, rounds)]
    print_table("Encode, decode and load", header, rows)
