"""Builds as whole processes, start-up and the commit to SQLite included."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from benchmarks import peers
from benchmarks.corpora import OURS, VOCAB_SIZE, Corpus, flags_for
from benchmarks.measuring import Cost, command_cost, median_costs, print_table, process_cost
from tokstage import Store


def build_cost(text: Path, store: Path, *flags: object) -> Cost:
    store.unlink(missing_ok=True)
    cost = command_cost("db", "build", text, "--db", store, *flags)
    if not Store.open(store).info().units:
        raise RuntimeError(f"the build of {text} counted nothing")
    return cost


def _row(label: str, text: Path, store: Path, rivals: Sequence[str], rounds: int) -> list[str]:
    trials = {name: partial(build_cost, text, store, *flags_for(name)) for name in OURS}
    trials |= {
        name: partial(process_cost, peers.__file__, name, VOCAB_SIZE, text) for name in rivals
    }
    costs = median_costs(trials, rounds)
    fastest = min(costs[name].seconds for name in rivals)
    ours = [f"{costs[name]} (**{fastest / costs[name].seconds:.2f}×**)" for name in OURS]
    return [label, *ours, *(str(costs.get(name, "not run")) for name in peers.TRAINERS)]


def _rows(corpora: Sequence[Corpus], rounds: int) -> Iterator[list[str]]:
    both = list(peers.TRAINERS)
    for corpus in corpora:
        label = f"{corpus.name}, {corpus.size / 1e6:.0f} MB in {len(corpus.files()):,} files"
        yield _row(label, corpus.part("train"), corpus.scratch / "timed.db", both, rounds)
    first = corpora[0]
    for copies, rivals in ((1, both), (10, ["gigatoken"])):
        label = f"{first.name}, {copies * first.size / 1e6:.0f} MB in one file"
        yield _row(label, first.one_file(copies), first.scratch / "timed.db", rivals, rounds)


def report(corpora: Sequence[Corpus], rounds: int) -> None:
    header = ["Corpus", *OURS, *peers.TRAINERS]
    print_table("Build", header, _rows(corpora, rounds))
