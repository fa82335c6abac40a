"""Against results of MSE-GLM's own tokenizer."""

import json
import pickle
import shutil
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import ROOT, case, files_here
from tokstage import Store, Tokenizer
from tokstage.corpus.finding import find_corpus
from tokstage.errors import StoreError, VocabularyError
from tokstage.interop import mse_glm
from tokstage.interop.mse_glm import CharacterVocabulary, CharWordTokenizer, TokenVocabulary
from tokstage.options import Reading

CASES = case("mse-glm.json")
EXTENDED = CASES["vocabularies"][0]["extension"]["saved"]
vocabularies = pytest.mark.parametrize(
    "known", CASES["vocabularies"], ids=lambda v: str(v["vocab_size"])
)
pytestmark = pytest.mark.filterwarnings("ignore::tokstage.errors.UnknownCharacterWarning")


def saved(tokenizer):
    tokenizer.save("saved.json")
    return json.loads(Path("saved.json").read_text())


def check(tokenizer, expected):
    assert saved(tokenizer) == expected["saved"]
    assert tokenizer.vocab_size_actual == expected["vocab_size_actual"]
    for example in expected["texts"]:
        assert tokenizer.encode(example["text"]) == example["ids"]
        assert tokenizer.encode_for_training(example["text"]) == [*example["ids"], 3]
        assert tokenizer.decode(example["ids"]) == example["decoded"]
    chars, words = expected["saved"]["chars"], expected["saved"]["words"]
    assert tokenizer.chars.char_to_id == chars["char_to_id"]
    assert tokenizer.chars.id_to_char == {id: text for text, id in chars["char_to_id"].items()}
    assert tokenizer.token_to_id == words["token_to_id"]
    assert tokenizer.id_to_token == {id: text for text, id in words["token_to_id"].items()}
    assert tokenizer.words.id_to_chars == {int(id): ids for id, ids in words["id_to_chars"].items()}
    assert (
        tokenizer.chars.vocab_size + tokenizer.words.vocab_size - 5 == tokenizer.vocab_size_actual
    )


def test_a_star_import_gives_every_name():
    names = {}
    exec("from tokstage.interop.mse_glm import *", names)
    specials = ["PAD", "UNK", "BOS", "EOS", "WORD_BOUND"]
    assert [names[name] for name in specials] == [0, 1, 2, 3, 4]
    assert names["SPECIAL_TOKENS"] == {f"<{name}>": names[name] for name in specials}
    assert {
        "segment",
        "normalize",
        "split_sentences",
        "stream_word_freq",
        "CharWordTokenizer",
        "CharacterVocabulary",
        "TokenVocabulary",
    } < set(names)


@pytest.mark.parametrize("example", CASES["splitting"], ids=lambda e: ascii(e["text"][:15]))
def test_splitting(example):
    for name in ("segment", "normalize", "split_sentences"):
        assert getattr(mse_glm, name)(example["text"]) == example[name]


@vocabularies
def test_training_extending_encoding_and_saving(engine, known):
    tokenizer = CharWordTokenizer(known["vocab_size"])
    tokenizer.train(known["corpus"])
    check(tokenizer, known["trained"])
    for example in known["decode_only"]:
        assert tokenizer.decode(example["ids"]) == example["decoded"]
    extension = known["extension"]
    assert tokenizer.extend_vocab(extension["corpus"], extension["target"]) == extension["returned"]
    check(tokenizer, extension)
    check(CharWordTokenizer.load("saved.json"), extension)
    check(pickle.loads(pickle.dumps(tokenizer)), extension)
    fresh = CharWordTokenizer()
    fresh.load("saved.json")
    check(fresh, extension)


@vocabularies
def test_every_way_to_train_agrees(known):
    Path("corpus.txt").write_text(known["corpus"])
    from_file, from_counts = (CharWordTokenizer(known["vocab_size"]) for _ in range(2))
    from_file.train_from_file("corpus.txt", chunk_size=5)
    mse_glm.stream_word_freq("corpus.txt", counts := Counter())
    from_counts._train_from_word_freq(counts)
    assert saved(from_file) == saved(from_counts) == known["trained"]["saved"]


@given(st.text("aB' .!\n\r\0é", max_size=40), st.integers(1, 9))
def test_streaming_counts_as_the_whole_text_does(text, chunk_size):
    Path("corpus.txt").write_bytes(b"x\xffy " + text.encode())
    whole = "xy " + text.replace("\r\n", "\n").replace("\r", "\n")
    counts = {"xy": 1}
    sentences = mse_glm.stream_word_freq("corpus.txt", counts, chunk_size=chunk_size)
    assert sentences == len(mse_glm.split_sentences(whole))
    assert counts == Counter(["xy", *mse_glm.segment(whole)])


def test_an_extension_with_no_words_or_no_room_does_nothing():
    tokenizer = CharWordTokenizer(1)
    tokenizer.train("ox")
    before = saved(tokenizer)
    assert (tokenizer.extend_vocab("東京 \ud800", 9), tokenizer.extend_vocab("yak", 1)) == (0, 0)
    assert saved(tokenizer) == before


def trained(corpus, vocab_size=2000):
    tokenizer = CharWordTokenizer(vocab_size=vocab_size)
    tokenizer.train(corpus=corpus)
    return tokenizer


@vocabularies
def test_split_words_encode_as_their_text_does(known):
    tokenizer = trained(known["corpus"], known["vocab_size"])
    for example in known["trained"]["texts"]:
        words = mse_glm.segment(example["text"])
        assert tokenizer.encode_words(words=words) == example["ids"]
        assert tokenizer.encode_for_training_words(words=words) == [*example["ids"], 3]


def test_each_item_is_one_word_whatever_it_holds():
    tokenizer = trained("ox.")  # . o x ox
    assert tokenizer.encode_words(["OX", "ox.", "o é", ""]) == [2, 8, 4, 6, 7, 5, 4, 6, 1, 1, 4]
    tokenizer.extend_vocab_from_word_freq({"o é": 1}, 2)
    assert tokenizer.encode_words(["O É"]) == [2, 11]
    with pytest.raises(TypeError, match="for a text, use encode"):
        tokenizer.encode_words("ox")


@vocabularies
def test_every_way_to_extend_agrees(known):
    extension = known["extension"]
    corpus, target = extension["corpus"], extension["target"]
    word_freq = Counter(mse_glm.segment(corpus))
    for extend in (
        lambda t: t.extend_vocab(corpus=corpus, target=target),
        lambda t: t.extend_vocab(corpus=corpus, target_vocab_size=target),
        lambda t: t.extend_vocab_from_word_freq(word_freq=word_freq, target_vocab_size=target),
    ):
        tokenizer = trained(known["corpus"], known["vocab_size"])
        assert tokenizer.extend_vocab_from_word_freq({}, 9999) == 0
        assert extend(tokenizer) == extension["returned"]
        check(tokenizer, extension)


def test_a_second_training_appends():
    tokenizer = trained("the cat sat. the dog sat.")
    tokenizer.train("a pig ran")
    tokenizer.save(path="a.json")
    for each in (tokenizer, CharWordTokenizer.load(path="a.json")):
        assert each.encode(text="the cat") == [2, 16, 17]
        assert each.decode(ids=range(19, 25)) == "inpr pig ran"


def test_known_words_keep_their_places_among_a_second_trainings_top():
    tokenizer = trained("ox", 2)
    tokenizer.train("ox ox ox yak yak elk")
    assert list(tokenizer.token_to_id)[5:] == ["ox", "yak"]


def test_characters_get_the_next_ids_by_code_point():
    chars = CharacterVocabulary()
    chars.build(["ba"])
    chars.build(words=["cab"], min_next_id=9)
    chars.build(["d"], min_next_id=2)
    for each in (chars, CharacterVocabulary.from_dict(d=chars.to_dict())):
        assert list(map(each.encode_char, "abcde")) == [5, 6, 9, 10, 1]
        assert list(map(each.decode_id, (4, 5, 7))) == ["", "a", ""]
        assert list(map(each.is_char_id, (4, 5, 7))) == [True, True, False]
        assert (each.max_id, each.vocab_size) == (10, 9)


def test_words_get_ids_above_both_stages_by_falling_count():
    chars = CharacterVocabulary()
    chars.build(["ab"])
    words = TokenVocabulary(char_vocab=chars)
    words.build(word_freq={"bb": 3, "ab": 3, "ba": 2, "BA": 2, "a": 9})
    chars.build(["c"], min_next_id=20)
    words.build({"ab": 9, "cc": 1})
    as_json = json.loads(json.dumps(words.to_dict()))
    for each in (words, TokenVocabulary.from_dict(d=as_json, char_vocab=chars)):
        assert each.token_to_id == mse_glm.SPECIAL_TOKENS | {"ba": 7, "ab": 8, "bb": 9, "cc": 21}
        assert each.id_to_chars == {7: [6, 5], 8: [5, 6], 9: [6, 6], 21: [20, 20]}
        assert list(map(each.decode_id, (2, 5, 7))) == ["", "", "ba"]


def test_the_stages_are_the_parts_of_the_saved_file():
    tokenizer = CharWordTokenizer(EXTENDED["vocab_size"])
    tokenizer.chars = CharacterVocabulary.from_dict(EXTENDED["chars"])
    tokenizer.words = TokenVocabulary.from_dict(EXTENDED["words"], tokenizer.chars)
    assert tokenizer.chars.to_dict() == EXTENDED["chars"]
    assert tokenizer.words.to_dict() == EXTENDED["words"]
    check(tokenizer, CASES["vocabularies"][0]["extension"])
    with pytest.raises(VocabularyError, match="no dictionary char_to_id"):
        CharacterVocabulary.from_dict(EXTENDED)


def test_stages_are_equal_when_their_tokens_are():
    one, same, other = (CharWordTokenizer() for _ in range(3))
    for tokenizer, corpus in ((one, "the cat"), (same, "cat the"), (other, "the dog")):
        tokenizer.train(corpus)
    assert (one.chars, one.words) == (same.chars, same.words)
    assert one.chars != other.chars
    assert one.words != other.words


def test_a_tokenizer_follows_what_is_built_through_its_stages():
    tokenizer = trained("ox")
    tokenizer.chars.build(["a"], min_next_id=tokenizer.vocab_size_actual)
    tokenizer.words.build({"ax": 1})
    assert tokenizer.encode("ox ax a") == [2, 7, 9, 4, 8]
    tokenizer.words.add("Ox", 10)
    with pytest.raises(VocabularyError, match="'Ox' is not in lower case"):
        tokenizer.encode("ox")


def built_by_stages(tokenizer, text):
    """As MSE-GLM's training script does."""
    words = Counter(mse_glm.segment(text))
    tokenizer.chars.build(words, min_next_id=tokenizer._next_free_id())
    tokenizer.words.build(words)
    return tokenizer


def test_the_next_free_id_follows_both_stages():
    assert CharWordTokenizer()._next_free_id() == 5
    tokenizer = trained("ox")
    assert tokenizer._next_free_id() == tokenizer.vocab_size_actual == 8


def test_a_word_keeps_unk_for_a_letter_that_had_no_id(engine, cli):
    tokenizer = built_by_stages(CharWordTokenizer(), "The cat sat. Queen Zoe ran.")
    queen = tokenizer.token_to_id["queen"]
    recipe = [1, *map(tokenizer.chars.encode_char, "ueen")]
    for later in ("", "quiz"):
        built_by_stages(tokenizer, later)
        content = saved(tokenizer)
        assert content["words"]["id_to_chars"][str(queen)] == recipe
        cli("db", "import", "saved.json")
        cli("db", "export", "v.jsonl")
        for each in (
            tokenizer,
            CharWordTokenizer.load("saved.json"),
            CharWordTokenizer.load("v.jsonl"),
            CharWordTokenizer.load_store("tokstage.db"),
            pickle.loads(pickle.dumps(tokenizer)),
        ):
            assert (each.encode("Queen"), each.decode([queen])) == ([2, queen], "queen")
            assert each.words.to_dict() == content["words"]
        store = Store.open("tokstage.db")
        assert [part.id for part in store.lineage("queen")[0].parts] == recipe
        assert store.verify() == []


def test_a_store_takes_such_a_word_in_a_later_version():
    tokenizer = trained("ox")
    tokenizer.save_store("a.db")
    built_by_stages(tokenizer, "Yak").save_store("a.db")
    store = Store.open("a.db")
    assert (store.lineage("yak")[0].parts[0].text, store.verify()) == ("<UNK>", [])


def test_a_released_store_must_be_upgraded_for_such_a_word():
    shutil.copy(ROOT / "tests" / "fixtures" / "release-0.2.0-mse-glm.db", "a.db")
    tokenizer = CharWordTokenizer.load_store("a.db")
    tokenizer.words.build({"a#": 1})
    with pytest.raises(StoreError, match="tokstage db upgrade"):
        tokenizer.save_store("a.db")
    Store.upgrade("a.db")
    tokenizer.save_store("a.db")
    assert Store.open("a.db").verify() == []


def test_a_character_with_a_words_id_is_refused():
    tokenizer = trained("ox")
    tokenizer.chars.build(["a"])
    with pytest.raises(VocabularyError, match="vocab_size_actual as min_next_id"):
        tokenizer.encode("ox")


def test_a_word_has_no_length_limit(engine):
    tokenizer = CharWordTokenizer()
    tokenizer.train("Ab" * 100)
    assert tokenizer.decode(tokenizer.encode("AB" * 100 + "\ud800")) == "ab" * 100


@pytest.mark.parametrize("known", CASES["vocabularies"][::2], ids=["6", "2000"])
def test_the_commands_learn_the_same_vocabulary(cli, known):
    cli(
        "db",
        "build",
        "-",
        "--profile=mse-glm",
        "--words",
        known["vocab_size"],
        input=known["corpus"],
    )
    extension = known["extension"]
    cli(
        "db", "extend", "-", "--rank=new", "--words", extension["target"], input=extension["corpus"]
    )
    for at, expected in ((["--at=1"], known["trained"]), ([], extension)):
        cli("db", "export", "out.json", "--format=mse-glm", *at)
        assert json.loads(Path("out.json").read_text()) == expected["saved"]
    assert cli("lineage", "THE").stdout.startswith("the  (word")
    assert find_corpus(".", Reading()).sources == ()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_extended_file_survives_import_and_export(cli, encoding):
    Path("in.json").write_text(json.dumps(EXTENDED, indent=1, sort_keys=True), encoding=encoding)
    cli("db", "import", "in.json")
    cli("db", "export", "out.json", "--format=mse-glm")
    assert json.loads(Path("out.json").read_text()) == EXTENDED
    store = Store.open("tokstage.db")
    assert ([entry.vocab_size for entry in store.log()], store.verify()) == ([49, 64], [])
    assert Tokenizer.load("in.json").fingerprint == store.info().fingerprint


def test_a_tokenizer_is_saved_to_a_store_and_loaded_from_one(store):
    tokenizer = CharWordTokenizer(5)
    tokenizer.train("ox")
    for corpus, target in (("yak", 7), ("ox", 9)):
        tokenizer.extend_vocab(corpus, target)
        tokenizer.save_store("a.db")
        assert saved(CharWordTokenizer.load_store("a.db")) == saved(tokenizer)
    assert CharWordTokenizer.load_store("a.db", at=1).vocab_size_actual == 8
    with pytest.raises(VocabularyError, match="profile exact/1"):
        CharWordTokenizer.load_store(store)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"cat": 45', '"cat": 44', "repeats ID 44, for '42' and 'cat'"),
        ('"cat": 45', '"cat": 99', "gap: no token has ID 45"),
        ('"cat": 45', '"cat": "45"', "impossible ID '45'"),
        ('"cat": 45', '"the": 45', "the key 'the' twice"),
        ('"cat": 45', '"Cat": 45', "not in lower case"),
        ('"<UNK>": 1', '"<UNK>": 0', "impossible ID 0"),
        ("[28, 26, 40]", "[26, 28, 40]", "ID 45 that does not spell 'cat'"),
        ('"id_to_chars": {', '"id_to_chars": {"7": [], ', "not a word"),
        ('"vocab_size": 9', '"merges": [["t", "h"]]', "BPE merges"),
        ('"vocab_size": 9', '"vocab_size": -1', "vocab_size"),
        ('"words"', '"other"', "lacks words.token_to_id"),
        ("}}}", "}}", "line 1: neither"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(cli, old, new, cause):
    Path("in.json").write_text(json.dumps(EXTENDED).replace(old, new))
    assert cause in cli("db", "import", "in.json", code=1).stderr
    assert list(files_here()) == [Path("in.json")]


@pytest.mark.parametrize("flag", ["--stages=3", "--byte-fallback", "--special=<s>"])
def test_what_the_profile_lacks_is_an_error(cli, flag):
    assert "cannot apply" in cli("db", "build", "-", "--profile=mse-glm", flag, code=2).stderr
    cli("db", "build", "-", "--profile=mse-glm", input="ox")
    assert "cannot apply" in cli("db", "extend", "-", flag, code=2).stderr


def test_an_exact_store_has_no_mse_glm_form(cli, store):
    assert "--profile mse-glm" in cli("db", "export", "a.json", "--format=mse-glm", code=1).stderr


def test_lineage_finds_a_word_in_any_case_and_a_special_as_it_is():
    store = Store.build("a.db", texts=["the ox"], profile="mse-glm")
    assert [store.lineage(text)[0].text for text in ("THE", "<PAD>")] == ["the", "<PAD>"]
