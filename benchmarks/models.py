"""Trains the same small model with each vocabulary, and prints what it reaches on held-out text.

Each result goes to a file as it comes, and a run that is in that file is not repeated.
"""

import argparse
import json
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import numpy as np

from benchmarks import peers
from benchmarks.corpora import Corpus
from benchmarks.measuring import print_table
from benchmarks.training import Encoded, Recipe
from tokstage import Store, Tokenizer

PEER = "rustbpe"
OURS: dict[str, dict[str, Any]] = {
    "literal": {},
    "literal --no-joins": {"joins": False},
}
"""Keywords of `Store.build`. `lift` leaves that share of the IDs to a later Stage 3."""
_PASSAGE = 8000  # characters


class Job(NamedTuple):
    corpus: str
    vocabulary: str
    is_shared: bool
    embedding_rate: float
    seed: int
    """0 chooses the rate, on text held out of `train`. The others are measured on `test`."""


def _passages(texts: Sequence[str], size: int) -> str:
    """About `size` characters from all over."""
    text = "".join(texts)
    step = max(len(text) * _PASSAGE // size, _PASSAGE)
    return "".join(text[at : at + _PASSAGE] for at in range(0, len(text), step))


def _encoded(corpus: Corpus, size: int, keywords: dict[str, Any] | None) -> tuple[Encoded, Encoded]:
    """To tune on, and to measure on."""
    texts = corpus.texts()
    tuning = _passages(texts[5::20], 10**6)
    del texts[5::20]
    held_out = [tuning, _passages(corpus.texts("test"), 10**6)]
    if keywords is None:
        bpe = peers.train_rustbpe(corpus.files(), size)
        strings = [
            bytes(token) for token, _ in sorted(bpe.get_mergeable_ranks(), key=lambda r: r[1])
        ]
        rows = bpe.batch_encode(texts + held_out)
    else:
        path, train = Path(tempfile.mkdtemp(dir=corpus.scratch), "store.db"), corpus.part("train")
        build: dict[str, Any] = {"profile": "literal"} | keywords
        if lift := build.pop("lift", 0):
            store = Store.build(path, train, vocab_size=round(size * (1 - lift)), stages=2, **build)
            store.extend(train, vocab_size=size, stages=3)
        else:
            Store.build(path, train, vocab_size=size, **build)
        tok = Tokenizer.load(path)
        strings, rows = tok.token_bytes(), tok.encode_batch(texts + held_out)
    *trained, first, second = (np.array(row, np.int64) for row in rows)
    tuned = Encoded(strings, np.concatenate(trained), first, len(held_out[0].encode()))
    return tuned, replace(tuned, test=second, test_bytes=len(held_out[1].encode()))


class Judge:
    def __init__(
        self, recipe: Recipe, texts: dict[tuple[str, str], tuple[Encoded, Encoded]], file: Path
    ) -> None:
        self._recipe, self._texts, self._file = recipe, texts, file
        self._setting = asdict(recipe) | {"vocab_size": len(next(iter(texts.values()))[0].strings)}
        lines = map(json.loads, file.read_text().splitlines() if file.exists() else ())
        self.results = {Job(*job): bits for setting, job, bits in lines if setting == self._setting}

    def measure(self, jobs: Iterable[Job]) -> None:
        for job in (each for each in jobs if each not in self.results):
            text = self._texts[job.corpus, job.vocabulary][job.seed > 0]
            bits = self._recipe.bits_per_byte(text, job.embedding_rate, job.is_shared, job.seed)
            self.results[job] = bits
            with self._file.open("a") as file:
                file.write(json.dumps([self._setting, job, bits]) + "\n")


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.models", description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="folders with train/ and test/")
    for spec in fields(Recipe):
        parser.add_argument(f"--{spec.name}", type=type(spec.default), default=spec.default)
    parser.add_argument("--vocab-size", type=int, default=8000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--rates", type=float, nargs="+", default=[3e-3, 1e-2, 3e-2], help="of the embedding"
    )
    parser.add_argument("--results", type=Path, default=Path("results.jsonl"))
    parser.add_argument(
        "--build",
        action="append",
        metavar="JSON",
        help="keywords of Store.build, to try in place of the usual vocabularies; repeatable",
    )
    return parser.parse_args()


def main() -> None:
    arguments = _arguments()
    print(recipe := Recipe(**{spec.name: getattr(arguments, spec.name) for spec in fields(Recipe)}))
    plans = {PEER: None, **({each: json.loads(each) for each in arguments.build or ()} or OURS)}
    with tempfile.TemporaryDirectory() as scratch:
        texts = {
            (corpus.name, name): _encoded(corpus, arguments.vocab_size, plan)
            for corpus in (Corpus(folder, Path(scratch)) for folder in arguments.folders)
            for name, plan in plans.items()
        }

    judge = Judge(recipe, texts, arguments.results)
    ways = [(*key, is_shared) for key in texts for is_shared in (False, True)]
    trials = [[Job(a, b, c, rate, 0) for rate in arguments.rates] for a, b, c in ways]
    if len(arguments.rates) > 1:
        judge.measure(job for jobs in trials for job in jobs)
    tuned = [min(jobs, key=lambda job: judge.results.get(job, 0)) for jobs in trials]
    seeds = range(1, arguments.seeds + 1)
    judge.measure(job._replace(seed=seed) for seed in seeds for job in tuned)

    def bits(job: Job) -> list[float]:
        return [judge.results[job._replace(seed=seed)] for seed in seeds]

    def row(job: Job) -> list[object]:
        peer, own = next(each for each in tuned if each.corpus == job.corpus), bits(job)
        ids = len(texts[job[:2]][1].test) / len(texts[peer[:2]][1].test)
        return [
            *(job.corpus, job.vocabulary, "shared" if job.is_shared else "plain"),
            *(f"{ids - 1:+.1%}", job.embedding_rate),
            f"{mean(own):.3f} ± {(max(own) - min(own)) / 2:.3f}",
            f"{mean(own) / mean(bits(peer)) - 1:+.1%}",
        ]

    header = ["Corpus", "Vocabulary", "Rows", "IDs", "Rate", "Bits per byte", "Beside BPE"]
    print_table(f"{arguments.vocab_size:,} IDs", header, map(row, tuned))


if __name__ == "__main__":
    main()
