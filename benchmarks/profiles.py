"""The profile `mse-glm` beside `exact`."""

from collections.abc import Sequence
from functools import partial

from benchmarks.building import build_cost
from benchmarks.corpora import VOCAB_SIZE, Corpus
from benchmarks.measuring import median_costs, median_seconds, print_table, seconds_for
from tokstage import Tokenizer


def report(corpora: Sequence[Corpus], rounds: int) -> None:
    corpus = corpora[0]
    stores = {name: corpus.scratch / f"{name}.db" for name in ("exact", "mse-glm")}
    builds = {
        name: partial(
            build_cost, corpus.part("train"), store, "--profile", name, "--words", VOCAB_SIZE
        )
        for name, store in stores.items()
    }
    costs = median_costs(builds, rounds)
    data = [text.encode() for text in corpus.texts()]
    batches = {
        name: partial(seconds_for, partial(Tokenizer.load(store).encode_batch, data))
        for name, store in stores.items()
    }
    times = median_seconds(batches, rounds)
    ratios = costs["mse-glm"].seconds / costs["exact"].seconds, times["mse-glm"] / times["exact"]
    row = ["Time beside `exact`", *(f"{ratio:.2f}×" for ratio in ratios)]
    print_table(f"mse-glm ({corpus.name})", ["", "Build", "Batch encode"], [row])
