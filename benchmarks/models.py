"""Trains the same small GPT with each vocabulary, and prints what it reaches on held-out text."""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import numpy as np

from benchmarks import peers
from benchmarks.corpora import Corpus
from benchmarks.measuring import print_table
from benchmarks.training import Ids, Recipe
from tokstage import Store, Tokenizer

PEER = "rustbpe"
_PASSAGE = 2000  # characters


class Plan(NamedTuple):
    build: dict[str, Any]
    """Keywords of `Store.build`."""
    lifted: float = 0
    """The share of the IDs that the build leaves to an extension at three stages."""

    def tokenizer(self, corpus: Corpus, size: int) -> Tokenizer:
        path, train = Path(tempfile.mkdtemp(dir=corpus.scratch), "store.db"), corpus.part("train")
        store = Store.build(path, train, vocab_size=round(size * (1 - self.lifted)), **self.build)
        if self.lifted:
            store.extend(train, vocab_size=size, stages=3)
        return Tokenizer.load(store)


OURS = {
    "literal": Plan({"profile": "literal"}),
    "literal, 1 word": Plan({"profile": "literal", "max_words": 1}),
    "exact, 3 stages": Plan({"stages": 3, "byte_fallback": True}),
}


class Contender(NamedTuple):
    train: Ids
    test: Ids
    size_of: Callable[[Sequence[int]], int]


class Run(NamedTuple):
    at_equal_compute: float
    at_equal_bytes: float
    bytes_a_second: float


def held_out(corpus: Corpus, size: int) -> str:
    """About `size` characters, in passages from all over the test part."""
    text = "".join(corpus.texts("test"))
    step = max(len(text) * _PASSAGE // size, _PASSAGE)
    return "".join(text[at : at + _PASSAGE] for at in range(0, len(text), step))


def _contender(corpus: Corpus, size: int, plan: Plan | None, test: str) -> Contender:
    if plan is None:
        bpe = peers.train_rustbpe(corpus.files(), size)
        lengths = {id: len(token) for token, id in bpe.get_mergeable_ranks()}
        rows = [np.array(bpe.encode(text), np.int64) for text in [*corpus.texts(), test]]
        return Contender(
            np.concatenate(rows[:-1]), rows[-1], lambda ids: sum(map(lengths.__getitem__, ids))
        )
    tok = plan.tokenizer(corpus, size)
    rows = [ids.astype(np.int64) for ids in tok.encode_batch([*corpus.texts(), test])]
    return Contender(np.concatenate(rows[:-1]), rows[-1], lambda ids: len(tok.decode_bytes(ids)))


def _run(recipe: Recipe, each: Contender, size: int, test: int, share: float, seed: int) -> Run:
    """After `share` of the steps, it has read as many bytes as the wordiest reads in all."""
    marks, found = (round(share * recipe.steps), recipe.steps), {}
    for step, model in enumerate(recipe.train(recipe.model(size, seed), each.train, seed), 1):
        if step in marks:
            found[step] = recipe.bits_per_byte(model, each.test, test)
    speed = recipe.bytes_a_second(model, each.size_of, each.test)
    return Run(found[marks[1]], found[marks[0]], speed)


def _spread(values: Sequence[float], form: str) -> str:
    return f"{mean(values):{form}} ± {(max(values) - min(values)) / 2:{form}}"


def _report(corpus: Corpus, recipe: Recipe, arguments: argparse.Namespace) -> None:
    test, size = held_out(corpus, arguments.test_size), arguments.vocab_size
    asked = {each: Plan(json.loads(each)) for each in arguments.build} | {
        f"literal, {share:.0%} lifted": Plan({"profile": "literal", "stages": 2}, share)
        for share in arguments.lift
    }
    contenders = {
        name: _contender(corpus, size, plan, test)
        for name, plan in {PEER: None, **(asked or OURS)}.items()
    }
    most = max(len(each.train) for each in contenders.values())
    if asked:
        del contenders[PEER]  # it still sets the bytes
    runs: dict[str, list[Run]] = {name: [] for name in contenders}
    for seed in range(arguments.seeds):
        for name, each in contenders.items():
            runs[name].append(
                _run(recipe, each, size, len(test.encode()), len(each.train) / most, seed)
            )
            print(corpus.name, name, seed, runs[name][-1], file=sys.stderr, flush=True)
    rows = []
    for name, each in contenders.items():
        spreads = map(_spread, zip(*runs[name], strict=True), (".3f", ".3f", ",.0f"))
        rows.append([name, f"{len(test.encode()) / len(each.test):.2f}", *spreads])
    header = [
        "Vocabulary",
        "Bytes per ID",
        "Equal compute",
        "Equal bytes",
        "Bytes generated a second",
    ]
    print_table(f"Bits per byte on {corpus.name}, {size:,} IDs", header, rows)


def parser_for(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{name}", description=description)
    for spec in fields(Recipe):
        parser.add_argument(f"--{spec.name}", type=type(spec.default), default=spec.default)
    parser.add_argument("--vocab-size", type=int, default=8000)
    parser.add_argument("--test-size", type=int, default=400_000, help="characters to measure on")
    return parser


def recipe_of(arguments: argparse.Namespace) -> Recipe:
    return Recipe(**{spec.name: getattr(arguments, spec.name) for spec in fields(Recipe)})


def main() -> None:
    parser = parser_for("models", __doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="folders with train/ and test/")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--build",
        action="append",
        default=[],
        metavar="JSON",
        help="keywords of Store.build, to try in place of the usual four; repeatable",
    )
    parser.add_argument(
        "--lift",
        action="append",
        type=float,
        default=[],
        metavar="SHARE",
        help="likewise try `literal` at two stages, lifted to three for this share of the IDs",
    )
    arguments = parser.parse_args()
    print(recipe := recipe_of(arguments))
    with tempfile.TemporaryDirectory() as scratch:
        for folder in arguments.folders:
            _report(Corpus(folder, Path(scratch)), recipe, arguments)


if __name__ == "__main__":
    main()
