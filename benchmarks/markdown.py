"""`tokstage freq` at two sizes, to show that its time is linear."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks.corpora import Corpus
from benchmarks.measuring import command_cost, median_costs, print_table

SIZES = (10**6, 10**7)


def report(corpora: Sequence[Corpus], rounds: int) -> None:
    pages = sorted((Path(__file__).parent.parent / "docs").glob("*.md"))
    shapes = {
        "this manual, repeated": "\n".join(page.read_text(encoding="utf-8") for page in pages),
        "one endless paragraph": "Some *words*, a [link](to) &amp; `code` <b>here</b>: ",
    }
    rows = []
    for shape, text in shapes.items():
        files = [corpora[0].scratch / f"{size}.md" for size in SIZES]
        for file, size in zip(files, SIZES, strict=True):
            file.write_bytes((text * (size // len(text) + 1))[:size].encode())
        trials = {file.name: partial(command_cost, "freq", file) for file in files}
        small, large = median_costs(trials, rounds=1).values()
        rows.append([shape, small, large, f"{large.seconds / small.seconds:.1f}"])
    print_table("Markdown word counts (one run)", ["Shape", "1 MB", "10 MB", "Ratio"], rows)
