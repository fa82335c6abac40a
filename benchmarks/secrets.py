"""What it costs to cut secrets out of the first corpus, and how many random keys the cut misses."""

import random
from collections.abc import Sequence
from functools import partial
from statistics import median
from string import ascii_letters, ascii_lowercase, digits

from benchmarks.corpora import OURS, Corpus, flags_for
from benchmarks.measuring import Cost, command_cost, in_turns, print_table
from tokstage import Tokenizer, compare
from tokstage.counts.excluding import holding_secrets

_KEYS, _MORE_ROUNDS = 100_000, 4
_ALPHABETS = {
    "Letters and digits": ascii_letters + digits,
    "Letters of both cases": ascii_letters,
    "Small letters and digits": ascii_lowercase + digits,
    "Small letters": ascii_lowercase,
}
_LENGTHS = (16, 20, 32)


def _costs(corpus: Corpus, name: str, rounds: int) -> list[str]:
    def build(*flags: str) -> Cost:
        path = corpus.scratch / "timed.db"
        path.unlink(missing_ok=True)
        return command_cost(
            "db", "build", corpus.part("train"), f"--db={path}", *flags_for(name), *flags
        )

    def bytes_per_id(allow_secrets: bool) -> float:
        tokenizer = Tokenizer.load(corpus.store(name, allow_secrets=allow_secrets))
        return compare(tokenizer, corpus.part("test")).total.spending[0].bytes_per_id or 0

    # The difference is smaller than the machine's drift, so each build is set against the next.
    trials = {"cut": partial(build), "whole": partial(build, "--allow-secrets")}
    pairs = zip(*in_turns(trials, _MORE_ROUNDS * rounds).values(), strict=False)
    time = median(cut.seconds / whole.seconds for cut, whole in pairs)
    return [corpus.name, name, f"{bytes_per_id(False) / bytes_per_id(True):.4f}", f"{time:.2f}"]


def _missed(alphabet: str, length: int) -> str:
    draw = random.Random(length)
    keys = {"".join(draw.choices(alphabet, k=length)) for _ in range(_KEYS)}
    return f"{1 - len(holding_secrets(list(keys))) / len(keys):.3%}"


def report(corpora: Sequence[Corpus], rounds: int) -> None:
    print_table(
        "A default build, as a ratio to one with `--allow-secrets`",
        ["Corpus", "Vocabulary", "Bytes per ID", "Time"],
        (_costs(corpus, name, rounds) for corpus in corpora[:1] for name in OURS),
    )
    print_table(
        f"Random keys with no prefix that are missed, of {_KEYS:,}",
        ["Made of", *(f"{length} characters" for length in _LENGTHS)],
        ([name, *(_missed(each, n) for n in _LENGTHS)] for name, each in _ALPHABETS.items()),
    )
