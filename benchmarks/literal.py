"""The profile `literal` on hard text, at a large size, and with offsets and specials."""

import random
import warnings
from collections.abc import Callable, Sequence
from functools import partial

from benchmarks.building import build_cost
from benchmarks.corpora import Corpus
from benchmarks.measuring import median_seconds, print_table, seconds_for
from tokstage import Tokenizer
from tokstage.errors import UnknownCharacterWarning

SIZES = (10**7, 10**8)
LINES = 20_000
LARGE = 200_000
RUN = "q" * 64
JAPANESE = "東京 大阪 は が を に の で です ました 学校 先生 電車 今日 行き 食べ 、 。".split()  # noqa: SIM905


def _lines(size: int) -> dict[str, bytes]:
    japanese = "".join(random.Random(0).choices(JAPANESE, k=size // 4)).encode()
    return {"`z` repeated": b"z" * size, "Japanese": japanese[: size - size % 3]}


def _report_lines(corpus: Corpus) -> None:
    text, store, rows = corpus.scratch / "line.txt", corpus.scratch / "line.db", []
    flags = "--profile=literal", "--allow-secrets"  # a run of one letter looks like a key
    for size in SIZES:
        for name, data in _lines(size).items():
            text.write_bytes(data)
            cost, tokenizer = build_cost(text, store, *flags), Tokenizer.load(store)
            if tokenizer.decode_bytes(tokenizer.encode_array(data)) != data:
                raise RuntimeError(f"{name} did not come back")
            speed = size / seconds_for(partial(tokenizer.encode_array, data)) / 1e6
            rows.append([name, f"{size // 10**6} MB", cost, f"{speed:,.0f} MB/s"])
    print_table(
        "One long line (one run)",
        ["Text", "Size", "Build", "Encode"],
        sorted(rows, key=lambda row: str(row[0])),
    )


def _report_hard_text(corpus: Corpus, rounds: int) -> None:
    tokenizer, size = Tokenizer.load(corpus.store("literal")), SIZES[0]
    longest, draw = sorted(tokenizer.token_bytes(), key=len)[-2000:], random.Random(0)
    misses = draw.choices(longest, k=size // 8)
    # At every byte of the run, the search reads to its end and then finds only that byte.
    contrived = Tokenizer.load(corpus.store("literal", tokens=[RUN]))
    texts = {
        corpus.name: (tokenizer, "".join(corpus.texts()).encode()),
        "long tokens less their last byte": (tokenizer, b"".join(each[:-1] for each in misses)),
        "long tokens less their first byte": (tokenizer, b"".join(each[1:] for each in misses)),
        "random bytes": (tokenizer, draw.randbytes(size)),
        "one digit repeated": (tokenizer, b"7" * size),
        "near-misses of a forced run": (contrived, f"{RUN[1:]} ".encode() * (size // len(RUN))),
    }

    def seconds_a_byte(tokenizer: Tokenizer, data: bytes) -> float:
        return seconds_for(partial(tokenizer.encode_array, data, threads=1)) / len(data)

    trials = {name: partial(seconds_a_byte, t, data[:size]) for name, (t, data) in texts.items()}
    each = median_seconds(trials, rounds)
    rows = [
        [name, f"{1e-6 / t:,.0f} MB/s", f"{t / each[corpus.name]:.2f}"] for name, t in each.items()
    ]
    print_table("Hard text, on one thread", ["Text", "Encode", "Time a byte"], rows)


def _report_extras(corpora: Sequence[Corpus], rounds: int) -> None:
    rows = []
    for corpus in corpora:
        texts = corpus.texts("test")
        lines = "".join(texts).splitlines()[:LINES]
        literal, exact = (Tokenizer.load(corpus.store(name)) for name in ("literal", "exact"))
        trials: dict[str, tuple[Callable[[str], object], Sequence[str]]] = {
            "plain": (literal.encode, texts),
            "offsets": (literal.encode_with_offsets, texts),
            "exact": (exact.encode_with_offsets, texts[:1] if len(texts[0]) > 10**5 else texts),
            "line": (literal.encode, lines),
            "special": (partial(literal.encode, allowed_special="all"), lines),
        }
        with warnings.catch_warnings(action="ignore", category=UnknownCharacterWarning):
            times = median_seconds(
                {
                    name: partial(seconds_for, partial(_each, *each))
                    for name, each in trials.items()
                },
                rounds,
            )
        speed = len("".join(trials["exact"][1]).encode()) / times["exact"] / 1e6
        a_line = [f"{times[name] / len(lines) * 1e6:.2f} µs" for name in ("line", "special")]
        rows.append(
            [corpus.name, f"{times['offsets'] / times['plain']:.1f}×", f"{speed:.1f} MB/s", *a_line]
        )
    header = ["Offsets, beside `encode`", "Offsets of `exact`", "A line", "With `allowed_special`"]
    print_table("Offsets and specials", ["Corpus", *header], rows)


def _report_large(corpora: Sequence[Corpus]) -> None:
    text, store, rows = corpora[0].scratch / "all.txt", corpora[0].scratch / "large.db", []
    data = "".join(text for corpus in corpora for text in corpus.texts()).encode()
    for copies in (1, 10):
        with text.open("wb") as file:
            file.writelines([data] * copies)
        cost = build_cost(text, store, "--profile=literal", "--vocab-size", LARGE)
        tokenizer = Tokenizer.load(store)
        speed = len(data) / seconds_for(partial(tokenizer.encode_array, data)) / 1e6
        rows.append(
            [
                f"{copies * len(data) / 1e6:,.0f} MB",
                f"{tokenizer.vocab_size:,}",
                cost,
                f"{speed:,.0f} MB/s",
            ]
        )
    text.unlink()
    print_table(
        "A large vocabulary (all corpora, one run)", ["Text", "IDs", "Build", "Encode"], rows
    )


def _each(method: Callable[[str], object], texts: Sequence[str]) -> None:
    for text in texts:
        method(text)


def report(corpora: Sequence[Corpus], rounds: int) -> None:
    _report_lines(corpora[0])
    _report_hard_text(corpora[0], rounds)
    _report_extras(corpora, rounds)
    _report_large(corpora)
