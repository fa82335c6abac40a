import pickle
import subprocess
import sys

import pytest
from transformers import AddedToken, GPT2Config

from tests.support import PLAYING, STORY
from tokstage import Store, Tokenizer
from tokstage.errors import DecodeError, OptionError, VocabularyError
from tokstage.interop.transformers import TokstageTokenizer

TEXT = STORY + PLAYING + "🦉 <EOS> <|tool|> ▁ing"


@pytest.fixture(scope="module", params=[("exact", 2), ("exact", 3), ("literal", 3)], ids=str)
def path(request, tmp_path_factory):
    """Has the word `ing`, the piece `ing`, and specials spelled like both."""
    options = {
        "profile": request.param[0],
        "stages": request.param[1],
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
        theirs.decode([-100])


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


@pytest.mark.parametrize("side", ["left", "right"])
def test_offsets_follow_padding_truncation_and_added_specials(path, side):
    theirs = TokstageTokenizer(path, add_bos_token=True, padding_side=side, truncation_side=side)
    texts, ours = ["", "the", TEXT], Tokenizer.load(path)
    keywords = {"padding": True, "truncation": True, "max_length": 5, "return_tensors": "np"}
    batch = theirs(texts, return_offsets_mapping=True, **keywords)
    assert set(batch) == {"input_ids", "attention_mask", "offset_mapping"}
    for text, ids, offsets in zip(
        texts, batch["input_ids"], batch["offset_mapping"].tolist(), strict=True
    ):
        whole = list(zip(*ours.encode_with_offsets(text), strict=True))
        pairs = list(zip(ids, map(tuple, offsets), strict=True))
        assert [pair for pair in pairs if pair[0] > 3] == (
            whole[-4:] if side == "left" else whole[:4]
        )
        assert {offset for id, offset in pairs if id <= 3} == {(0, 0)}
    one = theirs(TEXT, return_offsets_mapping=True)
    assert (one["input_ids"], one["offset_mapping"]) == ours.encode_with_offsets(TEXT, bos=True)
    with pytest.raises(OptionError, match="--format transformers"):
        theirs("the", "cat", return_offsets_mapping=True)


def test_the_ends_are_added_as_asked_or_refused(path):
    theirs = TokstageTokenizer(path, add_bos_token=True)
    theirs.add_eos_token = True
    theirs.save_pretrained("saved")
    assert TokstageTokenizer.from_pretrained("saved").encode("") == theirs.encode("") == [2, 3]
    assert TokstageTokenizer.from_pretrained("saved", add_bos_token=False).encode("") == [3]
    for pattern in ("bos-eos", "cls_sep"):
        with pytest.raises(OptionError, match="must be bos, eos"):
            TokstageTokenizer(path, special_tokens_pattern=pattern)


def test_a_templates_specials_are_specials_and_a_messages_are_text(path):
    template = "{% for m in messages %}<|tool|>{{ m.content }}{{ eos_token }}{% endfor %}"
    theirs, said = (
        TokstageTokenizer(path, chat_template=template),
        "a <EOS>\ufdd0\U000f0000 <|tool|>",
    )
    chat, expected = [{"role": "user", "content": said}], [5, *Tokenizer.load(path).encode(said), 3]
    assert theirs.apply_chat_template(chat)["input_ids"] == expected
    assert theirs.apply_chat_template([chat, chat], return_dict=False) == [expected] * 2
    assert theirs.apply_chat_template(chat, tokenize=False) == f"<|tool|>{said}<EOS>"


def test_a_refused_special_changes_nothing(path):
    theirs = TokstageTokenizer(path)
    before = theirs.special_tokens_map, theirs.all_special_tokens
    with pytest.raises(VocabularyError):
        theirs.add_special_tokens({"eos_token": "<|tool|>", "pad_token": "[PAD]"})
    assert (theirs.special_tokens_map, theirs.all_special_tokens) == before


def test_ids_in_an_embeddings_padding_decode_to_nothing(path):
    theirs = TokstageTokenizer(path)
    ids = [*theirs.encode("the cat"), len(theirs), len(theirs) + 63]
    assert (
        theirs.decode(ids)
        == theirs.convert_tokens_to_string(theirs.convert_ids_to_tokens(ids))
        == "the cat"
    )


def test_a_batch_is_encoded_in_one_call_and_pairs_still_work(path, monkeypatch):
    theirs, ours, calls = TokstageTokenizer(path), Tokenizer.load(path), []
    monkeypatch.setattr(
        theirs.tokenizer,
        "encode_batch",
        lambda *a, **k: calls.append(a) or ours.encode_batch(*a, **k),
    )
    assert theirs(["the", "", TEXT])["input_ids"] == [ours.encode("the"), [], ours.encode(TEXT)]
    assert len(calls) == 1
    assert theirs([("the", "cat")])["input_ids"] == [ours.encode("the") + ours.encode("cat")]
