"""Grows a trained model to a second corpus, and compares ways to start the new rows."""

import copy
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.corpora import Corpus
from benchmarks.measuring import print_table
from benchmarks.models import held_out, parser_for, recipe_of
from benchmarks.training import Ids, Model, Recipe
from tokstage import Store, Tokenizer
from tokstage.models import embeddings as growing
from tokstage.models.embeddings import Start, Tensor, mean_of_parts, quiet_start
from tokstage.tokenizer import vocabulary_of

STEPS = 100


def _one_part(index: int, rows: Tensor, parts: Sequence[Sequence[int]]) -> Tensor:
    return rows[[ids[index] for ids in parts]]


STARTS: dict[str, Start] = {
    "mean": mean_of_parts,
    "first": partial(_one_part, 0),
    "last": partial(_one_part, -1),
    "half quiet": quiet_start,
    "quiet": partial(quiet_start, share=0),
}
TRIALS = {
    True: [(name, name) for name in STARTS],
    False: [
        *(("mean", name) for name in ("mean", "first", "half quiet")),
        ("last", "half quiet"),
    ],
}
"""The starts of the input and the output rows, for tied embeddings and for others."""


def _ids(tok: Tokenizer, texts: list[str]) -> Ids:
    return np.concatenate(tok.encode_batch(texts)).astype(np.int64)


def _trained(recipe: Recipe, model: Model, ids: Ids) -> Model:
    return deque(recipe.train(model, ids, seed=0), maxlen=1)[0]


def _grown(model: Model, old: Tokenizer, new: Tokenizer, tied: bool) -> Iterator[tuple[str, Model]]:
    torch.manual_seed(0)
    grown = copy.deepcopy(model)
    grown.resize_token_embeddings(new.vocab_size)
    yield "`resize_token_embeddings`", grown
    for inputs, outputs in TRIALS[tied]:
        grown = copy.deepcopy(model)
        growing.grow_with(
            grown, vocabulary_of(old), vocabulary_of(new), STARTS[inputs], STARTS[outputs]
        )
        yield inputs if tied else f"{inputs} in, {outputs} out", grown


def main() -> None:
    parser = parser_for("embeddings", __doc__)
    parser.add_argument("folders", nargs=2, type=Path, help="the old corpus and the new one")
    arguments = parser.parse_args()
    print(recipe := recipe_of(arguments))
    with tempfile.TemporaryDirectory() as scratch:
        first, second = (Corpus(folder, Path(scratch)) for folder in arguments.folders)
        store = Store.open(first.store("literal", arguments.vocab_size))
        store.extend(second.part("train"), keep=first.part("train"), add=arguments.vocab_size // 2)
        old, new = Tokenizer.load(store, 1), Tokenizer.load(store)

    def measured(model: Model, tok: Tokenizer, corpus: Corpus) -> str:
        text = held_out(corpus, arguments.test_size)
        return f"{recipe.bits_per_byte(model, _ids(tok, [text]), len(text.encode())):.3f}"

    for tied in TRIALS:
        model = _trained(
            recipe, recipe.model(old.vocab_size, 0, tied=tied), _ids(old, first.texts())
        )
        briefly = partial(_trained, replace(recipe, steps=STEPS), ids=_ids(new, second.texts()))
        rows = (
            [name, measured(grown, new, first), measured(briefly(grown), new, second)]
            for name, grown in _grown(model, old, new, tied)
        )
        title = f"{'Tied' if tied else 'Untied'}, at {measured(model, old, first)} before growing"
        print_table(
            title, ["Start", f"{first.name}, at once", f"{second.name}, after {STEPS} steps"], rows
        )


if __name__ == "__main__":
    main()
