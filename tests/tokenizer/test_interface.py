"""Offsets, streams, padding, and use from several threads and processes."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.engine.test_twins import VARIANTS, vocabulary
from tests.support import PLAYING, STORY, texts, vocabulary_of
from tokstage import Store, Tokenizer
from tokstage.errors import DecodeError, OptionError
from tokstage.interop.transformers import TokstageTokenizer

lossy = pytest.mark.filterwarnings("ignore::tokstage.errors.UnknownCharacterWarning")


@cache
def tokenizer(variant):
    return Tokenizer(vocabulary(variant))


def test_offsets_slice_the_string_or_the_bytes(engine):
    tok = Tokenizer(vocabulary_of("é x ox ox", byte_fallback=True))
    _, offsets = tok.encode_with_offsets("é🦉x ox", bos=True, eos=True)
    assert offsets == [(0, 0), (0, 0), (0, 1), *[(1, 2)] * 4, (2, 2), (2, 3), (4, 6), (6, 6)]
    assert tok.encode_with_offsets("é".encode() + b"\xff ox")[1] == [
        (0, 0),
        (0, 2),
        (2, 3),
        (3, 4),
        (4, 6),
    ]


@lossy
@pytest.mark.parametrize("variant", VARIANTS)
@given(texts, texts)
def test_each_offset_holds_its_tokens_text(variant, left, right):
    tok, text = tokenizer(variant), f"{left}<EOS>{right}"
    ids, offsets = tok.encode_with_offsets(text, allowed_special="all")
    assert ids == tok.encode(text, allowed_special="all")
    assert offsets == sorted(offsets)
    for token, (start, end) in zip(map(tok.token, ids), offsets, strict=True):
        if token.id == tok.unk_id or token.kind == "byte":
            assert end == start + 1
        else:
            found = (
                text[start:end].lower()
                if variant == "mse-glm" and token.stage == 2
                else text[start:end]
            )
            assert found == (token.text if token.id != 4 else "") or token.stage == 3
            assert found.replace(" ", "") == token.text.replace(" ", "") or token.stage != 3


def test_a_stream_holds_back_until_a_character_is_whole(engine):
    tok = Tokenizer(vocabulary_of("ox", byte_fallback=True))
    stream, ids = tok.decode_stream(), tok.encode("🦉")
    assert [stream.step(id) for id in ids] == ["", "", "", "🦉"]
    assert (stream.step(ids[0]), stream.finish()) == ("", "\ufffd")
    with pytest.raises(DecodeError):
        stream.step(-1)


@pytest.mark.parametrize("variant", VARIANTS)
@given(st.data(), st.booleans())
def test_a_stream_adds_up_to_decode(variant, data, show):
    tok = tokenizer(variant)
    ids = data.draw(st.lists(st.integers(0, tok.vocab_size - 1)))
    stream = tok.decode_stream(show_special=show)
    assert "".join(map(stream.step, ids)) + stream.finish() == tok.decode(ids, show_special=show)


def test_padding_and_cutting():
    tok = Tokenizer(vocabulary_of("ox"))
    ids, mask = tok.encode_padded(["ox", "ox ox ox", ""])
    assert (ids.tolist(), mask.tolist()) == (
        [[7, 0, 0], [7, 7, 7], [0] * 3],
        [[1, 0, 0], [1] * 3, [0] * 3],
    )
    ids, mask = tok.encode_padded(["", "ox ox ox"], max_length=3, pad_left=True, bos=True, eos=True)
    assert (ids.tolist(), mask.tolist()) == ([[0, 2, 3], [2, 7, 3]], [[0, 1, 1], [1, 1, 1]])
    assert tok.encode_padded([]).input_ids.shape == (0, 0)
    with pytest.raises(OptionError, match="at least 2"):
        tok.encode_padded(["ox"], max_length=1, bos=True, eos=True)


def encode_in_parallel(tok):
    return [ids.tolist() for ids in tok.encode_batch([PLAYING * 800, STORY * 800] * 2, threads=2)]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_give_the_same_ids(method):
    tok = Tokenizer(vocabulary_of(STORY, PLAYING, stages=3))
    expected = encode_in_parallel(tok)
    context = multiprocessing.get_context(method)
    results = context.Queue()
    worker = context.Process(target=report_ids, args=(tok, results))
    worker.start()
    assert results.get(timeout=60) == expected
    worker.join()


def report_ids(tok, results):
    results.put(encode_in_parallel(tok))


@pytest.mark.parametrize("stages", [2, 3])
def test_threads_can_share_a_tokenizer(engine, stages):
    words = vocabulary_of(STORY, PLAYING, stages=stages, vocab_size=80)
    documents = [(STORY + PLAYING)[start:] * 20 for start in range(40)]
    expected, shared = list(map(Tokenizer(words).encode, documents)), Tokenizer(words)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(shared.encode, documents)) == expected
        assert list(pool.map(shared.decode, expected)) == documents


@pytest.mark.parametrize("texts", [("the", "store", "version"), ("the", "ox"), ["the"]])
def test_several_texts_are_never_taken_for_one(engine, store, texts):
    tok = Tokenizer.load(store)
    for encode in (tok.encode, tok.encode_array, tok.encode_with_offsets):
        with pytest.raises(TypeError, match="use encode_batch"):
            encode(texts)
    with pytest.raises(TypeError, match="Text 1: expected str or bytes"):
        tok.encode_batch(["the", texts])


@pytest.mark.parametrize("dtype", ["uint32", "int64", "UInt32"])
def test_a_pandas_series_decodes(store, dtype):
    tok = Tokenizer.load(store)
    assert tok.decode(pandas.Series(tok.encode("the cat"), dtype=dtype)) == "the cat"


@pytest.mark.parametrize("profile", ["exact", "literal"])
def test_use_does_not_change_a_pickle(profile):
    store = Store.build("new.db", texts=[STORY], profile=profile)
    tok, wrapped = Tokenizer.load(store), TokstageTokenizer(store)
    before = pickle.dumps(tok), pickle.dumps(wrapped)
    tok.decode(tok.encode_with_offsets("the cat", allowed_special="all")[0])
    wrapped.batch_decode(wrapped(["the cat", "the"], padding=True)["input_ids"])
    assert (pickle.dumps(tok), pickle.dumps(wrapped)) == before
