import pickle
import subprocess
import sys

import pytest
from transformers import AddedToken, GPT2Config

from tests.support import PLAYING, STORY
from tokstage import Store, Tokenizer
from tokstage.errors import DecodeError, VocabularyError
from tokstage.interop.transformers import TokstageTokenizer

TEXT = STORY + PLAYING + "🦉 <EOS> <|tool|> ▁ing"


@pytest.fixture(scope="module", params=[2, 3])
def path(request, tmp_path_factory):
    """Has the word `ing`, the piece `ing`, and specials spelled like both."""
    options = {
        "stages": request.param,
        "byte_fallback": True,
        "specials": ["<|tool|>", "ing", "▁ing"],
    }
    corpus = [STORY, PLAYING, "ing a.ing ing b.ing"] * 2
    return Store.build(tmp_path_factory.mktemp("store") / "a.db", texts=corpus, **options).path


def test_ids_and_text_are_ours(path):
    ours, theirs = Tokenizer.load(path), TokstageTokenizer(path)
    ids = theirs(TEXT)["input_ids"]
    assert ids == ours.encode(TEXT)
    assert theirs.decode(ids) == theirs.convert_tokens_to_string(theirs.tokenize(TEXT)) == TEXT
    allowed = theirs(TEXT, split_special_tokens=False)["input_ids"]
    assert allowed == ours.encode(TEXT, allowed_special="all")
    assert theirs.batch_decode([allowed], skip_special_tokens=True) == [ours.decode(allowed)]
    with pytest.raises(DecodeError):
        theirs.decode([len(theirs)])


def test_every_id_has_its_own_string_which_decodes(path):
    theirs = TokstageTokenizer(path)
    ids = list(range(Tokenizer.load(path).vocab_size))
    names = theirs.convert_ids_to_tokens(ids)
    assert (len(theirs), theirs.convert_tokens_to_ids(names)) == (len(ids), ids)
    assert [theirs.convert_tokens_to_string([name]) for name in names] == list(
        map(theirs.decode, ids)
    )
    assert sorted(theirs.all_special_ids) == [0, 1, 2, 3, 5, 6, 7]


def test_padding_truncation_and_masks(path):
    ours, theirs = Tokenizer.load(path), TokstageTokenizer(path, special_tokens_pattern="bos_eos")
    batch = theirs(["the", TEXT], padding=True, truncation=True, max_length=6, return_tensors="np")
    expected = ours.encode_padded(["the", TEXT], max_length=6, bos=True, eos=True)
    assert {key: rows.tolist() for key, rows in batch.items()} == {
        key: rows.tolist() for key, rows in expected._asdict().items()
    }


def test_new_tokens_are_refused_with_the_command_that_adds_them(path):
    theirs = TokstageTokenizer(path)
    size = len(theirs)
    for add in (
        lambda: theirs.add_tokens(["new"]),
        lambda: theirs.add_tokens([AddedToken("▁the")]),
        lambda: theirs.add_special_tokens({"additional_special_tokens": ["<new>"]}),
    ):
        with pytest.raises(VocabularyError, match="db extend --special"):
            add()
    assert len(theirs) == size


def test_it_survives_saving_and_pickling(path):
    theirs = TokstageTokenizer(path, special_tokens_pattern="eos", model_max_length=999)
    theirs.save_pretrained("first")
    TokstageTokenizer.from_pretrained("first").save_pretrained("second")
    for copy in (TokstageTokenizer.from_pretrained("second"), pickle.loads(pickle.dumps(theirs))):
        assert copy(TEXT)["input_ids"] == Tokenizer.load(path).encode(TEXT, eos=True)
        assert (copy.model_max_length, copy.get_vocab()) == (999, theirs.get_vocab())


def test_auto_tokenizer_loads_an_older_version_in_a_new_process(store, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "cache"))
    store.extend(add=9)
    TokstageTokenizer.register_for_auto_class()
    TokstageTokenizer(store, at="base").save_pretrained("saved")
    GPT2Config().save_pretrained("saved")
    script = (
        "from transformers import AutoTokenizer\n"
        f"print(AutoTokenizer.from_pretrained('saved', trust_remote_code=True).encode({STORY!r}))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == f"{Tokenizer.load(store, at=1).encode(STORY)}\n", done.stderr
