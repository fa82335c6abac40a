"""JSON Lines beside the same text in plain files, and a shuffle as its corpus grows tenfold."""

import shutil
from collections.abc import Sequence
from functools import partial

from benchmarks.building import build_cost
from benchmarks.corpora import Corpus, flags_for
from benchmarks.measuring import command_cost, median_costs, print_table

RECORD_SIZES = (3000, 300)
"""In characters: about a web page, and about a sentence or two."""


def report(corpora: Sequence[Corpus], rounds: int) -> None:
    corpus, store = corpora[0], corpora[0].scratch / "timed.db"
    files = [corpus.one_file(10), *(corpus.json_lines(size, 10) for size in RECORD_SIZES)]
    rows = []
    for name in ("literal", "exact"):
        trials = {file.name: partial(build_cost, file, store, *flags_for(name)) for file in files}
        plain, *others = median_costs(trials, rounds).values()
        rows.append(
            [name, plain, *(f"{each} ({each.seconds / plain.seconds:.2f}×)" for each in others)]
        )
    header = ["Build", "Plain", *(f"Records of {size:,} characters" for size in RECORD_SIZES)]
    print_table(f"JSON Lines ({10 * corpus.size / 1e6:.0f} MB of {corpus.name})", header, rows)

    out, costs = corpus.scratch / "shards", []
    for file in (corpus.json_lines(RECORD_SIZES[0], 1), files[1]):
        flags = "--db", corpus.store("literal"), "--out", out, "--shuffle", 1
        costs.append(command_cost("shard", file, *flags))
        shutil.rmtree(out)
    header = ["Work", *(f"{copies * corpus.size / 1e6:.0f} MB" for copies in (1, 10))]
    print_table("A shuffle (one run)", header, [["`shard --shuffle`", *costs]])
    for file in files[1:]:
        file.unlink()
