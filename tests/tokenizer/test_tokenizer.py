import numpy as np
import pytest
from hypothesis import given

from tests.support import FRAGMENTS, STORY, byte_strings, texts, texts_of, vocabulary_of
from tokstage import Token, Tokenizer
from tokstage.errors import DecodeError, EncodeError, OptionError, UnknownCharacterWarning

pytestmark = pytest.mark.usefixtures("engine")

AWKWARD = [
    "a  \n\tb ",
    " a",
    "a\r\nb\r",
    "a\u00a0b",
    "a\u2028b",
    "a\x85b",
    "a\0b",
    "x▁y",
    "##x",
    "Ġ",
]


def tokenizer_of(*documents, **growth):
    return Tokenizer(vocabulary_of(*documents, **growth))


def test_a_rare_word_is_spelled_after_a_word_bound():
    tok = tokenizer_of("the runs, then. " * 2 + "elephant", words=3)
    assert texts_of(tok, tok.encode("the elephant runs, then.")) == [
        *["the", "<WORD_BOUND>", *"elephant"],
        *["runs", ",", "then", "."],
    ]


def test_known_characters_make_the_round_trip():
    tok = tokenizer_of(" ".join(FRAGMENTS))

    @given(texts)
    def check(text):
        assert tok.decode(tok.encode(text)) == text

    check()


def test_any_bytes_make_the_round_trip_with_byte_fallback():
    tok = tokenizer_of(STORY, byte_fallback=True)

    @given(byte_strings)
    def check(data):
        assert tok.decode_bytes(tok.encode(data)) == data

    check()
    assert tok.decode(tok.encode(b"a\xe2\x82 b")) == "a\ufffd\ufffd b"


@pytest.mark.parametrize("text", AWKWARD, ids=ascii)
def test_awkward_white_space_and_marker_lookalikes_come_back(text):
    tok = tokenizer_of(text)
    assert tok.decode(tok.encode(text)) == text


def test_an_unknown_character_warns_once_and_never_fuses_words():
    tok = tokenizer_of("a'a a")
    with pytest.warns(UnknownCharacterWarning, match=r"'é' \(U\+00E9\)") as warned:
        ids = tok.encode("a'é a")
    assert warned[0].filename == __file__
    assert tok.decode(ids) == "a'\ufffd a"
    assert tok.encode("é") == [4, tok.unk_id]  # a second warning would be an error here


def test_text_that_spells_a_special_is_plain_unless_allowed():
    text = "say <EOS> <WORD_BOUND>"
    tok = tokenizer_of(text)
    assert tok.eos_id not in tok.encode(text)
    assert tok.decode(tok.encode(text)) == text
    ids = tok.encode(text, allowed_special="all")
    assert ids == [*tok.encode("say "), tok.eos_id, *tok.encode(" <WORD_BOUND>")]
    assert tok.decode(ids, show_special=True) == text
    for special in ("<WORD_BOUND>", "<NONE>"):
        with pytest.raises(OptionError, match="can be allowed"):
            tok.encode(text, allowed_special=[special])


def test_allowed_specials_match_leftmost_and_longest():
    tok = tokenizer_of("a<>", specials=["<a", "<a>", "a>"])
    assert texts_of(tok, tok.encode("<a><a<", allowed_special=["<a", "<a>", "a>"])) == [
        "<a>",
        "<a",
        "<",
    ]


@pytest.mark.parametrize("allowed", [(), "all"])
def test_every_way_to_encode_agrees(allowed):
    tok = tokenizer_of(STORY + "<EOS>", words=5)
    batch = ["", STORY, "the <EOS>", STORY.encode() * 600]
    flags = {"bos": True, "eos": True, "allowed_special": allowed}
    expected = [[2, *tok.encode(text, allowed_special=allowed), 3] for text in batch]
    assert [tok.encode(text, **flags) for text in batch] == expected
    assert [tok.encode_array(text, **flags).tolist() for text in batch] == expected
    arrays = tok.encode_batch(iter(batch), threads=3, **flags)
    assert [ids.tolist() for ids in arrays] == expected
    assert {ids.dtype for ids in arrays} == {np.dtype("uint32")}
    assert tok.encode_batch([]) == []


def test_a_lone_surrogate_gives_its_position():
    tok = tokenizer_of("q")
    for encode in (tok.encode, tok.encode_array, lambda text: tok.encode_batch(["q", text])):
        with pytest.raises(EncodeError, match=r"U\+D912, at position 1"):
            encode("q\ud912")


@pytest.mark.parametrize("allowed", [(), "all"])
def test_a_batch_names_the_first_text_with_a_lone_surrogate(allowed):
    texts = ["q" * 1000] * 400 + ["\ud800", "q" * 1000] * 400
    with pytest.raises(EncodeError, match="Text 400 has"):
        tokenizer_of("q").encode_batch(texts, allowed_special=allowed, threads=3)


def test_what_is_not_text_is_a_type_error():
    tok = tokenizer_of("q")
    for call in (
        lambda: tok.encode(["q"]),
        lambda: tok.encode_batch("q"),
        lambda: tok.encode_array(1),
    ):
        with pytest.raises(TypeError):
            call()


@pytest.mark.parametrize(
    "ids",
    [
        *([[-1], [8], [2**40], [2**32 + 5], [5.0], ["5"], [[5]], "5", 5, None]),
        *(np.array(bad) for bad in ([-1], [2**32 + 5], [5.0], [[5]], [True], 5)),
        np.array([8], np.uint32),
    ],
    ids=repr,
)
def test_what_is_not_an_id_is_a_typed_error(ids):
    with pytest.raises(DecodeError):
        tokenizer_of("ox").decode(ids)


@pytest.mark.parametrize("dtype", ["u1", "i2", "<u2", ">u4", "u4", "i8", "u8"])
def test_any_integer_array_decodes(dtype):
    assert tokenizer_of("ox").decode(np.array([7, 0, 7, 0], dtype)[::2]) == "ox ox"


def test_a_token_tells_its_stage_kind_text_and_recipe():
    tok = tokenizer_of("ox")
    assert tok.token(np.uint32(7)) == Token(7, 2, "word", "ox", (5, 6))
    with pytest.raises(DecodeError):
        tok.token(-1)
