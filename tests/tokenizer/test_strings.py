"""What a tokenizer offers where every token is a fixed string."""

import pickle
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.engine.test_twins import KNOWN
from tests.support import byte_strings, literal_with, longest_match, texts, vocabulary_of
from tokstage import Tokenizer
from tokstage.errors import EncodeError, VocabularyError
from tokstage.profiles.literal import LITERAL

letters = st.text("ab é", max_size=14)


@cache
def learned():
    return vocabulary_of(KNOWN, profile=LITERAL, vocab_size=700, specials=["<|é|>"])


def written(tok, ids):
    return [tok.token_bytes()[id] for id in ids]


def test_the_longest_token_wins_even_where_a_shorter_would_spend_fewer(engine):
    tok = Tokenizer(literal_with(" of", " of the", " theme"))
    assert written(tok, tok.encode(" of theme")) == [b" of the", b"m", b"e"]


@given(byte_strings | st.binary())
def test_any_bytes_give_the_longest_matches_and_come_back(engine, data):
    tok = Tokenizer(learned())
    ids = tok.encode(data)
    assert ids == longest_match(tok.token_bytes(), data)
    assert tok.decode_bytes(ids) == data
    assert tok.decode(ids) == data.decode(errors="replace")
    assert tok.byte_lengths()[ids].sum() == len(data)


@given(st.lists(st.integers(0, 699) | st.integers(0, 140)), st.booleans())
def test_any_ids_decode_to_their_bytes_joined_also_one_by_one(engine, ids, show):
    tok = Tokenizer(learned())
    table = [
        data or (tok.token(id).text.encode() if show else b"")
        for id, data in enumerate(tok.token_bytes())
    ]
    text = b"".join(table[id] for id in ids).decode(errors="replace")
    stream = tok.decode_stream(show_special=show)
    assert (
        tok.decode(ids, show_special=show)
        == "".join(map(stream.step, ids)) + stream.finish()
        == text
    )


def test_specials_have_no_bytes_and_a_lone_surrogate_is_an_error(engine):
    tok = Tokenizer(learned())
    assert [id for id, data in enumerate(tok.token_bytes()) if not data] == list(range(6))
    assert tok.encode("a<|é|>", allowed_special="all")[1:] == [5]
    assert min(tok.encode("<UNK> <WORD_BOUND> <|é|> 🦉")) > 5
    for call in (tok.encode, tok.heal, tok.continuations, lambda text: tok.encode_pair("a", text)):
        with pytest.raises(EncodeError, match="position 1"):
            call("q\ud912")


def test_offsets_match_a_case_worked_out_on_paper(engine):
    tok = Tokenizer(literal_with("é ", "xy"))
    ids, offsets = tok.encode_with_offsets("é 🦉xy<EOS>", bos=True, allowed_special="all")
    assert offsets == [(0, 0), (0, 2), *[(2, 3)] * 4, (3, 5), (5, 10)]
    assert (ids[0], ids[-1]) == (tok.bos_id, tok.eos_id)
    assert tok.encode_with_offsets("é ü".encode())[1] == [(0, 3), (3, 4), (4, 5)]


@given(texts)
def test_offsets_slice_the_text(engine, text):
    tok = Tokenizer(learned())
    for given_as, as_bytes in ((text, str.encode), (text.encode(), bytes)):
        ids, offsets = tok.encode_with_offsets(given_as)
        for id, data, (start, end) in zip(ids, written(tok, ids), offsets, strict=True):
            found = as_bytes(given_as[start:end])
            assert data in found if tok.token(id).kind == "byte" else data == found


def test_healing_matches_a_case_worked_out_on_paper():
    tok = Tokenizer(literal_with(" of", " of the", " theme", "é"))
    ids, rest = tok.heal("a of t")
    assert (written(tok, ids), rest) == ([b"a"], b" of t")
    assert written(tok, tok.continuations(rest)) == [b" ", b" of", b" of the"]
    assert tok.heal("a of the") == (tok.encode("a of the"), b"")
    assert tok.heal(b"\xc3") == ([], b"\xc3")
    assert tok.continuations(b"") == list(range(5, tok.vocab_size))
    assert written(tok, tok.continuations(b"\xff")) == [b"\xff"]


@given(st.lists(letters, max_size=25, unique=True), letters, letters)
def test_no_continuation_changes_a_healed_prompt(tokens, prompt, more):
    tok = Tokenizer(literal_with(*tokens))
    (ids, rest), whole = tok.heal(prompt), tok.encode(prompt + more)
    assert whole[: len(ids)] == ids
    assert tok.decode_bytes(ids) + rest == prompt.encode()
    assert not rest or any(t.startswith(rest) and t != rest for t in tok.token_bytes())
    assert tok.encode_pair(prompt, more) == (ids, whole[len(ids) :])
    fitting = [
        id
        for id, t in enumerate(tok.token_bytes())
        if t and (t.startswith(rest) or rest.startswith(t))
    ]
    assert tok.continuations(rest) == fitting
    assert set(whole[len(ids) : len(ids) + 1]) <= set(fitting)


@given(byte_strings, byte_strings)
def test_healing_holds_on_a_learned_vocabulary_and_any_bytes(prompt, more):
    tok = Tokenizer(learned())
    ids, _ = tok.heal(prompt)
    assert tok.encode(prompt + more)[: len(ids)] == ids


def test_healing_reaches_back_as_far_as_the_longest_token():
    tok = Tokenizer(literal_with("a" + "b" * 127))
    assert tok.heal("xa" + "b" * 126)[1] == b"a" + b"b" * 126


def test_other_profiles_say_why_they_have_no_bytes(store):
    tok = Tokenizer.load(store)
    for call in (
        tok.token_bytes,
        tok.byte_lengths,
        lambda: tok.heal("the"),
        lambda: tok.continuations(b"t"),
        lambda: tok.encode_pair("the", " cat"),
    ):
        with pytest.raises(VocabularyError, match=r"depends on its neighbour.*--profile literal"):
            call()


def test_a_pickle_encodes_the_same():
    tok = Tokenizer(learned())
    assert pickle.loads(pickle.dumps(tok)).encode(KNOWN) == tok.encode(KNOWN)
