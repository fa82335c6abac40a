import pickle
import random
from collections import Counter

import pytest

from tests.support import rows, units_of
from tokstage import Store
from tokstage.counts import counting
from tokstage.counts.counts import SpilledTally
from tokstage.errors import OptionError, OutputError
from tokstage.options import Resources
from tokstage.profiles.exact import EXACT

WORDS = [f"w{number}" for number in random.Random(0).choices(range(60_000), k=120_000)]
TEXTS = [" ".join(WORDS[at : at + 1000]) for at in range(0, len(WORDS), 1000)]


def count(**resources):
    documents = [[text.encode()] for text in TEXTS]
    return counting.count_documents(
        documents, counting.CountSpec(EXACT.scheme), Resources(**resources), chunk_size=4096
    )


@pytest.mark.slow
def test_counts_stay_exact_through_tiers_of_spills(engine, monkeypatch):
    monkeypatch.setattr(counting, "_MERGED_AT_ONCE", 3)
    counts = count(memory="1MB", threads=3)
    assert isinstance(counts.units, SpilledTally)
    assert units_of(counts) == Counter((word, True) for word in WORDS)
    assert units_of(pickle.loads(pickle.dumps(counts))) == units_of(counts)
    assert counts.characters == Counter("".join(TEXTS))


@pytest.mark.parametrize("stages", [2, 3])
def test_the_budget_changes_neither_tokens_nor_frequencies(stages):
    found = []
    for memory in ("1MB", "1GB"):
        store = Store.build(memory, texts=TEXTS, memory=memory, stages=stages, vocab_size=500)
        change = store.extend(texts=TEXTS[::-2], memory=memory, add=50)
        found.append((change.fingerprint, rows(store, "SELECT * FROM word_frequencies")))
    assert found[0] == found[1]


def test_a_spill_with_nowhere_to_go_names_the_way_out(monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", "missing")
    with pytest.raises(OutputError, match="TMPDIR"):
        count(memory="1MB")


def test_sizes_are_read_as_people_write_them():
    for size in ("512MB", "512 mib", "0.5G", 2**29):
        assert Resources(memory=size).memory_bytes == 2**29
    for size in ("512", "lots", "-1GB"):
        with pytest.raises(OptionError, match="like 512MB"):
            Resources(memory=size)
