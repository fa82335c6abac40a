"""Runs on whichever `tokenizers` is installed. CI runs it on both 0.23 and 1.x."""

from functools import cache

import pytest
import tokenizers
from hypothesis import given

from tests.engine.test_twins import KNOWN
from tests.support import STORY, texts, vocabulary_of
from tokstage import Store, Tokenizer
from tokstage.corpus.finding import find_corpus
from tokstage.options import Reading
from tokstage.profiles.exact.exports import FORM

pytestmark = pytest.mark.filterwarnings("ignore::tokstage.errors.UnknownCharacterWarning")


def compiled(theirs):
    return theirs.compile() if hasattr(theirs, "compile") else theirs


@cache
def both(byte_fallback):
    vocabulary = vocabulary_of(KNOWN, "\ufdd0", byte_fallback=byte_fallback, specials=["<|x|>"])
    theirs = tokenizers.Tokenizer.from_str(FORM.serialize(vocabulary).decode())
    return Tokenizer(vocabulary), compiled(theirs)


@pytest.mark.parametrize("byte_fallback", [False, True])
@given(texts, texts)
def test_ids_and_decoded_text_are_ours(byte_fallback, left, right):
    ours, theirs = both(byte_fallback)
    for text in (left, f"{left}\ufdd0<|x|>{right}<EOS>"):
        ids = ours.encode(text, allowed_special="all")
        assert theirs.encode(text).ids == ids
        assert theirs.decode(ids) == ours.decode(ids)


@pytest.mark.parametrize("name", ["novels", "docs", "code", "udhr", "zh"])
def test_real_text_gives_our_ids_and_our_decoded_text(cli, corpora, name):
    cli("db", "build", corpora / name / "train")
    cli("db", "export", "tokenizer.json", "--format=huggingface")
    ours, theirs = (
        Tokenizer.load("tokstage.db"),
        compiled(tokenizers.Tokenizer.from_file("tokenizer.json")),
    )
    documents = [
        path.read_bytes().decode("utf-8-sig") for path in (corpora / name / "test").iterdir()
    ]
    for text, encoding in zip(documents, theirs.encode_batch(documents), strict=True):
        ids = ours.encode(text)
        is_equal = encoding.ids == ids, theirs.decode(ids) == ours.decode(ids)
        assert is_equal == (True, True)


def test_an_export_replaces_only_its_own_earlier_self(cli, store):
    export = ["db", "export", "tokenizer.json", "--format=huggingface"]
    cli(*export)
    store.extend(add=2)
    cli(*export)
    assert find_corpus(".", Reading()).sources == ()
    Store.build("other.db", texts=["ox"])
    assert "move it away" in cli(*export, "--db=other.db", code=1).stderr


def test_what_it_cannot_express_is_refused(cli, store):
    export = ["db", "export", "tokenizer.json", "--format=huggingface"]
    store.extend(specials=["a"])
    assert "spelled like the token 'a'" in cli(*export, code=1).stderr
    store.extend(texts=[STORY], stages=3, add=5)
    message = cli(*export, code=1).stderr
    assert all(
        hint in message for hint in ("Stage 3", "TokstageTokenizer", "--at", "--profile literal")
    )
    cli(*export, "--at=1")
