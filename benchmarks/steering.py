"""What --keep, --weight and the audit give, with the first corpus beside the last."""

import shutil
from collections.abc import Sequence

import numpy as np

from benchmarks.corpora import VOCAB_SIZE, Corpus
from benchmarks.measuring import print_table
from benchmarks.peers import train_rustbpe
from tokstage import Store, Tokenizer, compare
from tokstage.measures.auditing import RARE
from tokstage.operations.kept_corpus import PASSAGE

BEFORE, ADDED, WEIGHT = 16_000, 8_000, 20


def _bytes_per_id(store: Store, corpus: Corpus) -> str:
    return (
        f"{compare(Tokenizer.load(store), corpus.part('test')).total.spending[0].bytes_per_id:.2f}"
    )


def _report_keeping(first: Corpus, last: Corpus) -> None:
    texts = first.texts("test")
    passages = [text[at : at + PASSAGE] for text in texts for at in range(0, len(text), PASSAGE)]
    rows = []
    for label, keep in {"plain": None, "`--keep`": first.part("train")}.items():
        store = Store.open(shutil.copy(first.store("literal", BEFORE), first.scratch / "kept.db"))
        store.extend(last.part("train"), add=ADDED, keep=keep)
        old, new = Tokenizer.load(store, 1), Tokenizer.load(store)
        changed = sum(old.encode(passage) != new.encode(passage) for passage in passages)
        rows.append([label, f"{changed / len(passages):.2%}", _bytes_per_id(store, last)])
    header = ["Extension", f"Passages of {first.name} that change", f"Bytes per ID on {last.name}"]
    print_table(
        f"Keeping ({BEFORE:,} IDs on {first.name}, then {ADDED:,} on {last.name})", header, rows
    )


def _report_weights(first: Corpus, last: Corpus) -> None:
    rows = []
    for weight in (1, WEIGHT):
        folders, path = (
            [first.part("train"), last.part("train")],
            first.scratch / f"weight-{weight}.db",
        )
        store = Store.build(path, folders, profile="literal", weights={str(folders[1]): weight})
        rows.append([weight, _bytes_per_id(store, first), _bytes_per_id(store, last)])
    print_table("Weights (bytes per ID)", [f"Weight of {last.name}", first.name, last.name], rows)


def _rare(corpus: Corpus) -> list[str]:
    texts = corpus.texts()
    ours = Tokenizer.load(corpus.store("literal")).encode_batch(texts)
    theirs = map(train_rustbpe(corpus.files(), VOCAB_SIZE).encode, texts)
    rows = ours, [np.array(ids, np.uint32) for ids in theirs]
    uses = (np.bincount(np.concatenate(each), minlength=VOCAB_SIZE) for each in rows)
    return [corpus.name, *(f"{np.count_nonzero(each < RARE):,}" for each in uses)]


def report(corpora: Sequence[Corpus], rounds: int) -> None:
    header = ["Corpus", "literal", "rustbpe"]
    print_table(f"IDs used fewer than {RARE} times on `train`", header, map(_rare, corpora))
    if len(corpora) > 1:
        _report_weights(corpora[0], corpora[-1])
        _report_keeping(corpora[0], corpora[-1])
