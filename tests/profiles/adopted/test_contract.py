"""Version 1 is the original, and each later token stands for a run of its IDs."""

import json
import pickle
import random
from itertools import product

import pytest
import tokenizers
from hypothesis import given, settings
from transformers import AutoTokenizer

from tests.profiles.adopted.tiny import (
    BYTE_LEVEL_KINDS,
    NEW_TEXT,
    PIECES,
    TEMPLATE,
    hostile,
    reference,
    saved,
)
from tests.support import PLAYING, STORY
from tokstage import Store, Tokenizer, write_shards
from tokstage.errors import (
    EncodeError,
    LimitError,
    OptionError,
    UnknownCharacterWarning,
    VocabularyError,
)
from tokstage.formats.tokenizer_json import tries_of
from tokstage.profiles.adopted.pipeline import FAMILIES


def test_every_version_keeps_the_originals_ids_and_encodes_as_its_export(grown):
    first, last = Tokenizer.load(grown / "a.db", 1), Tokenizer.load(grown / "a.db")
    original, exported = reference(grown / "original"), reference(grown / "exported")
    with_specials = reference(grown / "exported", specials_are_text=False)

    @settings(max_examples=60)
    @given(hostile)
    def check(text):
        ids = last.encode(text)
        assert first.encode(text) == original(text) == last.original_ids(ids)
        assert ids == exported(text)
        text = f"<|turn|> {text}<|new|>{text}<think>{text}</s>"
        assert last.encode(text, allowed_special="all") == with_specials(text)

    check()
    assert len(last.encode(NEW_TEXT)) < 0.8 * len(first.encode(NEW_TEXT))
    assert last.decode(last.encode(NEW_TEXT, bos=True, eos=True)) == NEW_TEXT
    assert Store.open(grown / "a.db").verify() == []


def test_only_a_proven_tokenizer_gets_phrases_and_no_new_token_holds_a_digit(grown):
    store = Store.open(grown / "a.db")
    new = store.diff(1).tokens
    phrases = [token.text for token in new if token.stage == 3]
    assert bool(phrases) != grown.name.startswith(("split-words", "unproven"))
    assert [text for text in phrases if "\n" in text or text != text.rstrip()] == []
    tok = Tokenizer.load(store)
    assert not any(byte in b"0123456789" for token in new for byte in tok.token_bytes()[token.id])
    assert all(list(t.old_ids) == tok.original_ids([t.id]) for t in new if t.stage)


@pytest.mark.parametrize("patterns", FAMILIES, ids=lambda each: FAMILIES[each].in_llama_cpp)
def test_a_phrase_matches_only_where_the_pattern_cuts_it_as_it_does_alone(patterns):
    def splitter(regex):
        split = tokenizers.pre_tokenizers.Split(tokenizers.Regex(regex), "isolated")
        return lambda text: [piece for piece, _ in split.pre_tokenize_str(text)]

    original, letters = splitter(patterns[-1]), "aAs'./ \t\u0301東"
    phrases = ["".join(each) for n in (2, 3) for each in product(letters, repeat=n)]
    phrases = sorted(text for text in phrases if not text[-1].isspace())
    draw = random.Random(0)
    for some in (phrases, sorted(draw.sample(phrases, 200))):
        grown = splitter(
            f"(?:{'|'.join(tries_of(some))}){FAMILIES[patterns].ending}|{patterns[-1]}"
        )
        for text in (phrase + "".join(draw.choices(PIECES, k=3)) for phrase in some * 4):
            parts = [
                each
                for piece in grown(text)
                for each in (original(piece) if piece in some else [piece])
            ]
            assert parts == original(text), text
    assert grown(some[0] + " a")[0] in some


def test_the_folder_loads_with_its_specials_and_template(grown):
    theirs, ours = AutoTokenizer.from_pretrained(grown / "exported"), Tokenizer.load(grown / "a.db")
    assert theirs.encode(NEW_TEXT) == ours.encode(NEW_TEXT)
    assert theirs.decode(ours.encode(NEW_TEXT)) == NEW_TEXT
    assert (theirs.eos_token_id, theirs.bos_token_id) == (ours.eos_id, ours.bos_id)
    assert (theirs.chat_template, len(theirs), ours.pad_id) == (TEMPLATE, ours.vocab_size, None)
    assert theirs.convert_tokens_to_ids(list(ours.specials)) == list(ours.specials.values())


def test_a_long_document_is_cut_with_no_change_and_old_shards_convert(grown, monkeypatch):
    monkeypatch.setattr("tokstage.profiles.adopted.codec.PIECE_SIZE", 40)
    monkeypatch.setattr("tokstage.profiles.adopted.codec._AHEAD", 30)
    first, last = Tokenizer.load(grown / "a.db", 1), Tokenizer.load(grown / "a.db")
    texts = [(NEW_TEXT + STORY + "\r\n\r\n  a<s> b\r\n") * 4, "", PLAYING]
    expected = list(map(reference(grown / "exported", specials_are_text=False), texts))
    assert last.encode_array(texts[0], allowed_special="all").tolist() == expected[0]
    write_shards(first, texts=texts, out="old", allowed_special="all")
    assert [ids.tolist() for ids in write_shards(last, "old", out="new").documents()] == expected


def test_a_long_line_is_cut_with_no_change(grown, monkeypatch):
    monkeypatch.setattr("tokstage.profiles.adopted.codec.PIECE_SIZE", 60)
    monkeypatch.setattr("tokstage.profiles.adopted.codec._AHEAD", 30)
    monkeypatch.setattr("tokstage.profiles.adopted.codec.LONGEST_PIECE", 400)
    tok, draw = Tokenizer.load(grown / "a.db"), random.Random(0)
    words = [*(" " + word for word in NEW_TEXT.split()), *PIECES]
    line = (NEW_TEXT * 3 + "".join(draw.choices(words, k=600))).replace("\n", " ")
    expected = reference(grown / "exported", specials_are_text=False)(line)
    assert tok.encode_array(line, allowed_special="all").tolist() == expected


def test_a_file_a_pickle_and_a_stream_give_the_same(grown):
    store, tok = Store.open(grown / "a.db"), Tokenizer.load(grown / "a.db")
    store.export("a.jsonl")
    ids = tok.encode(NEW_TEXT)
    for copy in (
        Tokenizer.load(Store.import_file("b.db", "a.jsonl")),
        pickle.loads(pickle.dumps(tok)),
    ):
        assert (copy.fingerprint, copy.encode(NEW_TEXT)) == (tok.fingerprint, ids)
    stream = tok.decode_stream()
    assert "".join(map(stream.step, ids)) + stream.finish() == NEW_TEXT
    _, offsets = tok.encode_with_offsets(PLAYING)
    assert "".join(PLAYING[start:end] for start, end in offsets) == PLAYING


@pytest.mark.parametrize("kind", BYTE_LEVEL_KINDS)
def test_the_fingerprint_follows_the_rules_and_not_their_layout(kind):
    def relaid(content):
        content["model"]["merges"] = [" ".join(pair) for pair in content["model"]["merges"]]
        content["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [content["pre_tokenizer"]]}
        content["added_tokens"][1]["id"] = 7  # which tokenizers ignores

    changes = [lambda _: None, relaid, lambda content: content["model"]["merges"].pop()]
    found = [
        Store.adopt(f"{n}.db", saved(kind, str(n), change)).info().fingerprint
        for n, change in enumerate(changes)
    ]
    assert found[0] == found[1] != found[2]


def test_what_the_original_loses_is_lost_and_said():
    def without_a_byte(content):
        names = [name for name in content["model"]["vocab"] if name != "Ą"]
        content["model"]["vocab"] = {name: id for id, name in enumerate(names)}

    store = Store.adopt("a.db", saved("smollm", change=without_a_byte))
    assert "no token for some characters" in store.last_change.notes[0]
    with pytest.warns(UnknownCharacterWarning, match=r"no tokens for '\\x04'"):
        assert Tokenizer.load(store).encode("a\4b") == reference("original")("a\4b")


def test_an_unreachable_word_rules_phrases_out():
    def with_a_hidden_word(content):
        content["model"]["vocab"]["Ġquokka"] = len(content["model"]["vocab"])

    store = Store.adopt("a.db", saved("gpt-2", change=with_a_hidden_word))
    with pytest.raises(OptionError, match="can have no phrases"):
        store.extend(texts=[NEW_TEXT], add=5, stages=3)
    assert "composition" not in store.extend(texts=[NEW_TEXT * 3], add=90).added
    tok = Tokenizer.load(store)
    assert tok.original_ids(tok.encode(NEW_TEXT)) == reference("original")(NEW_TEXT)


def test_what_it_cannot_do_is_a_clear_error(adopted, monkeypatch):
    tok = Tokenizer.load(adopted)
    for text in (b"a\xff", "a\ud800"):
        with pytest.raises(EncodeError):
            tok.encode(text)
    with pytest.raises(VocabularyError, match="cannot be healed"):
        tok.heal("we pla")
    monkeypatch.setattr("tokstage.profiles.adopted.codec.LONGEST_PIECE", 1 << 18)
    with pytest.raises(LimitError, match="no word's end"):
        tok.encode_array("z" * 10**6)
    config = saved("gpt-2", "other") / "tokenizer_config.json"
    config.write_text(json.dumps({"bos_token": None}))
    with pytest.raises(OptionError, match="has no bos_token"):
        Tokenizer.load(Store.adopt("b.db", "other")).encode("a", bos=True)


@pytest.mark.parametrize("seed", range(4))
def test_each_merge_is_reachable_through_the_merges_alone(seed):
    draw = random.Random(seed)
    texts = [
        "".join(
            draw.choice("\n\tq") + draw.choice(" q") * draw.randrange(20) + "z" for _ in range(60)
        )
        for _ in range(9)
    ]
    store = Store.adopt("a.db", saved("gpt-2"))
    store.extend(texts=texts, add=80, stages=2)
    tok, new = Tokenizer.load(store), store.diff(1).tokens
    assert [tok.encode(token.text) for token in new] == [[token.id] for token in new]
