"""Words built to collide in a weak hash table, beside random ones of the same length."""

import random
import string
from collections.abc import Sequence
from functools import partial

from benchmarks.corpora import Corpus
from benchmarks.measuring import median_seconds, print_table, seconds_for
from tokstage import Store, Tokenizer
from tokstage.engine import current_engine
from tokstage.profiles.exact import EXACT

COUNTS = (25_000, 200_000)
ALPHABET = string.ascii_letters + string.digits
SHAPES = {
    "random, 63 characters": lambda n: random.Random(n).randbytes(32).hex()[:63],
    "57 of 63 shared at the front": lambda n: f"{'a' * 57}{n:06}",
    "57 of 63 shared at the back": lambda n: f"{n:06}{'a' * 57}",
    "9 of 15 shared at the front": lambda n: f"{'a' * 9}{n:06}",
    "9 of 15 shared at the back": lambda n: f"{n:06}{'a' * 9}",
    "all but every fifth of 11 shared": lambda n: "aaaa".join(
        ALPHABET[n // 62**k % 62] for k in range(3)
    ),
}


def _count_and_encode(tokenizer: Tokenizer, text: bytes) -> None:
    current_engine().counter(EXACT.scheme).add([text])
    tokenizer.encode_batch([text], threads=1)


def report(corpora: Sequence[Corpus], rounds: int) -> None:
    store = Store.build(corpora[0].scratch / "alike.db", texts=[f"{ALPHABET} aaaa"] * 2, stages=3)
    work = partial(_count_and_encode, Tokenizer.load(store))
    rows = []
    for shape, word in SHAPES.items():
        texts = {str(count): " ".join(map(word, range(count))).encode() for count in COUNTS}
        trials = {name: partial(seconds_for, partial(work, text)) for name, text in texts.items()}
        times = median_seconds(trials, rounds)
        rows.append([shape, *(f"{times[str(count)] / count * 1e9:,.0f} ns" for count in COUNTS)])
    header = ["Words", *(f"Each of {count:,}" for count in COUNTS)]
    print_table("Counting and encoding distinct words that look alike", header, rows)
