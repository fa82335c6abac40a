import random

from hypothesis import given
from hypothesis import strategies as st

from tokstage.counts import sample
from tokstage.counts.sample import Sample


def passages(taken):
    return taken.stratum(taken.size).passages


def sample_of(documents):
    taken = Sample()
    for document in documents:
        taken.offer(document)
    return taken


@given(st.lists(st.text("ab", max_size=9).map(str.encode)), st.integers(0, 9), st.randoms())
def test_neither_order_nor_sharing_out_changes_the_sample(monkeypatch, documents, cut, draw):
    monkeypatch.setattr(sample, "SAMPLE_SIZE", 200)
    expected = passages(sample_of(documents))
    draw.shuffle(documents)
    assert (
        passages(Sample.merged([sample_of(documents[:cut]), sample_of(documents[cut:])]))
        == expected
    )


def test_the_sample_stays_bounded_while_the_corpus_grows(monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_SIZE", 100_000)
    taken, draw = Sample(), random.Random(0)
    for _ in range(300):
        taken.offer(draw.randbytes(10_000).hex().encode())
        taken.offer(b"the same notice" * 100)
        assert sum(len(each.data) for each in taken._passages) < 140_000
    assert 90_000 < sum(map(len, passages(taken))) < 110_000


def test_repeated_documents_repeat_in_the_sample():
    assert passages(sample_of([b"ox"] * 3)) == ["ox"] * 3
