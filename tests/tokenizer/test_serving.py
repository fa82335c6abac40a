"""Decoding as a server needs it, on every profile."""

import pytest

from tests.support import PLAYING, STORY, vocabulary_of
from tokstage import Tokenizer
from tokstage.errors import DecodeError, OptionError
from tokstage.profiles.exact import EXACT
from tokstage.profiles.literal import LITERAL
from tokstage.profiles.mse_glm import MSE_GLM

THINKING = {"specials": ["<think>"], "byte_fallback": True}
profiles = pytest.mark.parametrize(
    "growth",
    [
        {"profile": LITERAL} | THINKING,
        {"profile": EXACT, "stages": 3} | THINKING,
        {"profile": MSE_GLM},
    ],
    ids=["literal", "exact", "mse-glm"],
)


@profiles
def test_only_the_listed_specials_show(engine, growth):
    tok = Tokenizer(vocabulary_of(STORY, PLAYING, **growth))
    special = list(tok.specials)[-1] if "specials" in growth else "<BOS>"
    ids = [0, tok.specials[special], *tok.encode("the cat"), tok.eos_id]
    expected = tok.decode(ids[1:-1], show_special=True)
    assert expected.replace(" the", "the") == f"{special}the cat"
    for shown in ([special], special, {special}):
        stream = tok.decode_stream(show_special=shown)
        assert tok.decode(ids, show_special=shown) == "".join(map(stream.step, ids)) == expected
    assert tok.decode_bytes(ids, show_special=[]) == b"the cat"
    with pytest.raises(OptionError, match="'<nope>' is no special that can be shown"):
        tok.decode(ids, show_special=["<nope>"])


@profiles
def test_a_stream_continues_any_prompt(growth):
    tok = Tokenizer(vocabulary_of(STORY, PLAYING, **growth))
    ids = tok.encode("The cat sat. They play, then 🦉 ran on.")
    for cut in range(len(ids)):
        stream = tok.decode_stream(ids[:cut])
        rest = "".join(map(stream.step, ids[cut:])) + stream.finish()
        assert tok.decode(ids[:cut]).rstrip("\ufffd") + rest == tok.decode(ids)
    with pytest.raises(DecodeError):
        tok.decode_stream([tok.vocab_size])


def test_the_command_shows_the_visible_specials(cli, store):
    ids = cli("encode", "--text=<|tool|>the", "--allowed-special=all", "--eos").stdout
    assert cli("decode", "--visible-special=<|tool|>", input=ids).stdout == "<|tool|>the"
    assert "can be shown" in cli("decode", "--visible-special=x", input="", code=2).stderr
    assert "not both" in cli("decode", "--visible-special=<EOS>", "--show-special", code=2).stderr
