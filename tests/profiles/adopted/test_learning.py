"""Characters that the original spells in bytes, its added tokens, and forced words."""

import json
import random
from itertools import product
from pathlib import Path

import pytest
import tokenizers

from tests.profiles.adopted.tiny import KINDS, NEW_TEXT, PIECES, reference, saved
from tokstage import Store, Tokenizer
from tokstage.errors import OptionError, VocabularyError
from tokstage.profiles.adopted.pipeline import DIGITS_AND_GPT_2, GPT_2

TELUGU = "తెలుగు భాష చాలా అందమైన భాష ౧౨ 🦉 ёж\n"
DRUGS = ["nivolumab", "BRCA1", "5-HT2A", "IL-17"]


@pytest.mark.parametrize("kind", ["llama-2", "mistral", "gemma", "split-words"])
def test_characters_that_were_bytes_get_ids_and_then_merge(kind):
    store = Store.adopt("a.db", saved(kind))
    store.extend(texts=[TELUGU * 3, TELUGU * 2], add=60, stages=2)
    tok, texts = Tokenizer.load(store), [token.text for token in store.diff(1).tokens]
    assert {"భ", "🦉", "ё", " అందమైన", " భాష"} <= set(texts)
    assert not any("౧" in text for text in texts)
    assert len(tok.encode(" చాలా భాష")) == 2 + (kind == "llama-2")
    (tree,) = store.lineage(id=store.diff(1).tokens[texts.index("భ")].id)
    assert [part.text for part in tree.parts] == ["<0xE0>", "<0xB0>", "<0xAD>"]

    store.export("out", format="transformers")
    store.export("a.jsonl")
    copy, draw = Tokenizer.load("a.jsonl"), random.Random(0)
    original, exported = reference("original"), reference("out")
    for text in ("".join(draw.choices([*TELUGU, " భాష", *PIECES], k=20)) for _ in range(100)):
        assert copy.encode(text) == exported(text)
        assert tok.original_ids(tok.encode(text)) == original(text)
    assert store.verify() == []


def test_a_character_competes_by_the_ids_that_it_saves():
    store = Store.adopt("a.db", saved("mistral"))
    text = "🦉\n" * 4 + "ё\n" * 9 + "qq\n" * 10
    store.extend(texts=[text, text + "1"], add=3)
    assert [token.text for token in store.diff(1).tokens] == ["🦉", "qq", "ё"]


def test_a_character_can_be_kept_denied_forced_and_retired():
    store = Store.adopt("a.db", saved("mistral"))
    Path("kept.txt").write_text("ё")
    store.extend(texts=[TELUGU * 3, TELUGU], add=90, keep="kept.txt", deny="🦉", tokens=["ਸਤ"])
    tok, first = Tokenizer.load(store), Tokenizer.load(store, 1)
    assert [tok.encode(each) == first.encode(each) for each in "ё🦉ж"] == [True, True, False]
    assert len(tok.encode("ਸਤ")) == 1
    store.retire(match="భ")
    for each in (store, store.redact(out="clean.db")):
        later = Tokenizer.load(each)
        assert later.encode("భ") == first.encode("భ")
        assert later.original_ids(later.encode(TELUGU)) == first.encode(TELUGU)


@pytest.mark.parametrize("recipe", [[0xE0, 0xB0], [0xD1, 0x91, 0x91], [0xD1, 0x91, 0xD0, 0xB6]])
def test_a_file_whose_bytes_are_not_one_character_is_refused(recipe):
    store = Store.adopt("a.db", saved("mistral"))
    store.extend(tokens=["🦉"])
    store.export("a.jsonl")
    *head, line, closing = Path("a.jsonl").read_text().split("\n")[:-1]
    record = json.loads(line)
    record["recipe"] = [record["recipe"][0] - 0xF0 + byte for byte in recipe]
    Path("a.jsonl").write_text("\n".join([*head, json.dumps(record), closing]))
    with pytest.raises(VocabularyError, match="has a byte as a part"):
        Tokenizer.load("a.jsonl")


def test_bytes_that_the_original_merges_stay_bytes():
    def merging_bytes(content):
        size = len(content["model"]["vocab"])
        content["model"]["vocab"]["<0xE0><0xB0>"] = size
        content["model"]["merges"].append(["<0xE0>", "<0xB0>"])

    store = Store.adopt("a.db", saved("mistral", change=merging_bytes))
    store.extend(texts=[TELUGU * 3, TELUGU], add=40)
    tok = Tokenizer.load(store)
    assert tok.original_ids(tok.encode(TELUGU)) == reference("original")(TELUGU)


def test_added_tokens_of_spaces_take_part_in_no_merge():
    def like_pythia(content):
        token = content["added_tokens"][-1] | {"normalized": True}
        content["added_tokens"] += [token | {"content": " " * n} for n in (3, 2)]

    store, text = Store.adopt("a.db", saved("gpt-2", change=like_pythia)), "a\n\n\n   b qq  qq\n"
    store.extend(texts=[text * 5], add=20)
    tok, new = Tokenizer.load(store), store.diff(1).tokens
    assert "\n\n\n" in [token.text for token in new]
    assert [tok.encode(token.text) for token in new] == [[token.id] for token in new]
    assert tok.original_ids(tok.encode(text)) == reference("original")(text)


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"unproven"}))
def test_a_listed_word_is_one_token_in_running_text_and_may_hold_digits(cli, kind):
    def with_ascii(content):
        ids = content["model"]["vocab"]
        for character in "".join(DRUGS) + "34":
            ids.setdefault(character, len(ids))

    store = Store.adopt("tokstage.db", saved(kind, change=with_ascii))
    store.extend(texts=[NEW_TEXT * 2, NEW_TEXT], add=60)
    Path("words.txt").write_text("\n".join(DRUGS))
    cli("db", "extend", "--tokens=words.txt")
    tok = Tokenizer.load(store)
    for word in DRUGS:
        for before in ("got\n", "got "):
            assert len(tok.encode(before + word)) == len(tok.encode(before.rstrip(" "))) + 1
    original, draw = reference("original"), random.Random(0)
    pieces = [*DRUGS, *PIECES, *"1234", " of the", "  ", "\U00011de0"]
    for text in ("".join(draw.choices(pieces, k=8)) for _ in range(400)):
        assert tok.original_ids(tok.encode(text)) == original(text), text


def test_at_two_stages_a_word_with_a_digit_names_the_way_out():
    with pytest.raises(OptionError, match=r"'BRCA1' is more than a word.*--stages 3"):
        Store.adopt("a.db", saved("smollm")).extend(tokens=["BRCA1"], stages=2)


def test_one_pattern_cuts_as_digits_and_gpt_2_do_in_turn():
    steps = tokenizers.pre_tokenizers
    one, second = (steps.Split(tokenizers.Regex(p), "isolated") for p in (DIGITS_AND_GPT_2, GPT_2))
    both = steps.Sequence([steps.Digits(individual_digits=True), second])
    every_character = "".join(f" {chr(n)}" for n in range(0x20000) if not 0xD800 <= n < 0xE000)
    for text in (every_character, *map("".join, product("s'1. \n", repeat=5))):
        assert one.pre_tokenize_str(text) == both.pre_tokenize_str(text)
