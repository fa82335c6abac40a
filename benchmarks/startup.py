"""How long a short command takes, beside what no Typer program can avoid."""

from collections.abc import Sequence
from functools import partial

from benchmarks.corpora import Corpus
from benchmarks.measuring import command_cost, median_costs, print_table, process_cost

BARE_TYPER = "import typer\ndef main(text: str = ''): pass\ntyper.run(main)"


def report(corpora: Sequence[Corpus], rounds: int) -> None:
    encode = ("encode", "--text", "the cat", "--db", corpora[0].store())
    costs = median_costs(
        {
            "a Typer program that does nothing": partial(process_cost, "-c", BARE_TYPER),
            "`tokstage --help`": partial(command_cost, "--help"),
            "`tokstage encode --text`": partial(command_cost, *encode),
        },
        rounds,
    )
    floor = next(iter(costs.values())).seconds
    rows = [[name, cost, f"{cost.seconds / floor:.2f}"] for name, cost in costs.items()]
    print_table("Start-up", ["Process", "Cost", "Ratio"], rows)
