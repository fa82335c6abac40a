"""What growing a pretrained tokenizer saves and costs, beside the ways that people use now."""

import argparse
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

from benchmarks.corpora import Corpus
from benchmarks.measuring import Cost, command_cost, median_costs, print_table, process_cost
from tokstage import Shards, Store, Tokenizer
from tokstage.formats.hub import tokenizer_file

_THEIR_JOB = """
import json, sys, numpy, tokenizers
tokenizer = tokenizers.Tokenizer.from_file(sys.argv[1])
tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
encode = getattr(tokenizer, "encode_batch_fast", tokenizer.encode_batch)
texts = [json.loads(line)["text"] for line in open(sys.argv[2], encoding="utf-8")]
rows = [numpy.array(row.ids, "u4") for row in encode(texts, add_special_tokens=False)]
numpy.save(sys.argv[3], numpy.concatenate(rows))
"""
_SNAPTOKENS_JOB = """
import json, sys, numpy, snaptokens
tokenizer = snaptokens.Tokenizer.from_file(sys.argv[1])
texts = [json.loads(line)["text"] for line in open(sys.argv[2], encoding="utf-8")]
numpy.save(sys.argv[3], numpy.frombuffer(tokenizer.encode_batch_flat(texts)[0], "u4"))
"""


def _ready(tokenizer: Any) -> Any:
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def _with_words_added(source: str, corpus: Corpus, count: int) -> int:
    """The IDs after `add_tokens` of the words that would save most, each with its space."""
    theirs = tokenizers.Tokenizer.from_file(str(tokenizer_file(source, "adopt")))
    words = Counter(word for text in corpus.texts() for word in re.findall(r" ?[^\W\d_]+", text))
    rows = _ready(theirs).encode_batch(list(words), add_special_tokens=False)
    saved = Counter({w: words[w] * (len(row.ids) - 1) for w, row in zip(words, rows, strict=True)})
    theirs.add_tokens([word for word, _ in saved.most_common(count)])
    rows = _ready(theirs).encode_batch(corpus.texts("test"), add_special_tokens=False)
    return sum(len(row.ids) for row in rows)


def _savings(source: str, first: Path, corpus: Corpus, count: int) -> Iterator[object]:
    def ids(store: Path) -> int:
        return sum(map(len, Tokenizer.load(store).encode_batch(corpus.texts("test"))))

    before = ids(first)
    yield corpus.name
    yield f"{1 - _with_words_added(source, corpus, count) / before:.1%}"
    for stages in (2, 3):
        store = Path(shutil.copy(first, corpus.scratch / "grown.db"))
        flags = "--db", store, "--add", count, "--stages", stages
        cost = command_cost("db", "extend", corpus.part("train"), *flags)
        yield f"{1 - ids(store) / before:.1%}"
    yield cost


def _shard_speed(corpus: Corpus, label: str, store: Path, rounds: int) -> Sequence[object]:
    out, theirs = corpus.scratch / "shards", corpus.scratch / "ids.npy"
    file, records = corpus.scratch / f"{label}.json", corpus.json_lines(3000)
    Store.open(store).export(file, format="huggingface")

    def ours() -> Cost:
        shutil.rmtree(out, ignore_errors=True)
        flags = "--allow-unknown", "--allowed-special=all"  # as the peers do
        return command_cost("shard", records, "--db", store, "--out", out, *flags)

    trials = {"ours": ours}
    ours()
    tokenizer = Tokenizer.load(store)
    ids = np.concatenate(Shards.open(out, tokenizer).arrays("train"))
    for name, job in (("tokenizers", _THEIR_JOB), ("snaptokens", _SNAPTOKENS_JOB)):
        trial = partial(process_cost, "-c", job, file, records, theirs)
        with suppress(RuntimeError) if name == "snaptokens" else nullcontext():
            trial()  # snaptokens refuses many a pre-tokenizer
            if np.array_equal(ids[ids != tokenizer.eos_id], np.load(theirs)):
                trials[name] = trial
    if "tokenizers" not in trials:
        raise RuntimeError(f"the shards of {corpus.name} do not hold the IDs of tokenizers")
    own, *others = median_costs(trials, rounds).values()
    cells = [f"{each} (**{each.seconds / own.seconds:.2f}×**)" for each in others]
    return [f"{corpus.name}, {label}", own, *cells, "refused, or other IDs"][:4]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.adopted", description=__doc__)
    parser.add_argument("source", help="a model's name or folder")
    parser.add_argument("folders", nargs="+", type=Path, help="folders with train/ and test/")
    parser.add_argument("--add", type=int, default=4000)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        first = Path(scratch, "first.db")
        print("Adopting:", command_cost("db", "adopt", arguments.source, "--db", first))
        corpora = [Corpus(each, Path(tempfile.mkdtemp(dir=scratch))) for each in arguments.folders]
        print_table(
            f"IDs saved on `test` by {arguments.add:,} more",
            ["Corpus", "`add_tokens`", "`--stages 2`", "With phrases", "Its cost"],
            (list(_savings(arguments.source, first, each, arguments.add)) for each in corpora),
        )
        header = ["Corpus", "`shard`", f"`tokenizers` {tokenizers.__version__}", "snaptokens"]
        rows = (
            _shard_speed(each, label, store, arguments.rounds)
            for each in corpora
            for label, store in (("as adopted", first), ("grown", each.scratch / "grown.db"))
        )
        print_table("Records to IDs", header, rows)


if __name__ == "__main__":
    main()
