import random

from hypothesis import given
from hypothesis import strategies as st

from tokstage.counts import sample
from tokstage.counts.sample import Sample


def sample_of(documents):
    taken = Sample()
    for document in documents:
        taken.offer(document)
    return taken


@given(st.lists(st.text("ab", max_size=9).map(str.encode)), st.integers(0, 9), st.randoms())
def test_neither_order_nor_sharing_out_changes_the_sample(monkeypatch, documents, cut, draw):
    monkeypatch.setattr(sample, "SAMPLE_SIZE", 200)
    expected = sample_of(documents).passages()
    draw.shuffle(documents)
    assert (
        Sample.merged([sample_of(documents[:cut]), sample_of(documents[cut:])]).passages()
        == expected
    )


def test_the_sample_stays_bounded_while_the_corpus_grows(monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_SIZE", 100_000)
    taken, draw = Sample(), random.Random(0)
    for _ in range(300):
        taken.offer(draw.randbytes(10_000).hex().encode())
        taken.offer(b"the same notice" * 100)
        assert sum(len(data) for _, data in taken._passages) < 140_000
    assert 90_000 < sum(map(len, taken.passages())) < 110_000


def test_repeated_documents_repeat_in_the_sample():
    assert sample_of([b"ox"] * 3).passages() == ["ox"] * 3
