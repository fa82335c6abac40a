"""What trimming promises of any text, judged by `tokenizers` itself."""

import json
from collections import Counter
from functools import cache
from pathlib import Path

import pytest
import tokenizers
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.models.kinds import ALL_KINDS, TEXT
from tests.profiles.adopted.tiny import hostile
from tokstage.errors import ModelError
from tokstage.models.trimming_tokens import tokens_of

pytestmark = pytest.mark.slow

known = st.lists(st.sampled_from([*TEXT.split(), " ", " ", "ჯო", "ჯ"]), max_size=20).map("".join)
texts = st.lists(known | hostile | st.text(max_size=8), max_size=4).map(" ".join)


@cache
def original(kind):
    content = ALL_KINDS[kind]()
    return tokens_of(content, Path("model")), tokenizers.Tokenizer.from_str(json.dumps(content))


def encode(tokenizer, text):
    return tokenizer.encode(text, add_special_tokens=False)


def required_in(tokens):
    added = [token["id"] for token in tokens.content["added_tokens"]]
    return set(tokens.with_parts([*added, *tokens.essential()]))


def trimmed(kind, corpus, room=None):
    """`room` is how many IDs it may have beyond the least."""
    tokens, before = original(kind)
    required = required_in(tokens)
    size = None if room is None else len(required) + room
    kept = sorted(tokens.choose(required, Counter(encode(before, corpus).ids), size))
    assert size in (None, len(kept))
    new_ids = {id: new for new, id in enumerate(kept)}
    return before, tokenizers.Tokenizer.from_str(json.dumps(tokens.only(new_ids))), new_ids


@pytest.mark.parametrize("kind", ALL_KINDS)
@settings(max_examples=60)
@given(corpus=texts)
def test_the_corpus_has_the_same_tokens_through_the_map(kind, corpus):
    before, after, new_ids = trimmed(kind, corpus)
    assert encode(after, corpus).ids == [new_ids[id] for id in encode(before, corpus).ids]
    assert after.get_vocab_size() == len(new_ids) < before.get_vocab_size()


@pytest.mark.parametrize("kind", ALL_KINDS)
@settings(max_examples=60)
@given(corpus=texts, text=texts, room=st.none() | st.integers(0, 40))
@example(corpus="a", text="ჯო playჯო తెలుగు 🦉 東京", room=0)
def test_no_text_becomes_unknown_and_each_decodes_as_before(kind, corpus, text, room):
    def read(tokenizer):
        found, unknown = encode(tokenizer, text), tokenizer.token_to_id("<unk>")
        spans = [span for id, span in zip(found.ids, found.offsets, strict=True) if id == unknown]
        return spans, tokenizer.decode(found.ids, skip_special_tokens=False)

    before, after, _ = trimmed(kind, corpus, room)
    assert read(after) == read(before)


def bpe(*merges):
    names = [*"abcd", *("".join(pair) for pair in merges)]
    vocab = {name: id for id, name in enumerate(dict.fromkeys(names))}
    return {"added_tokens": [], "model": {"type": "BPE", "vocab": vocab, "merges": list(merges)}}


def names_kept(content, uses, size=None):
    tokens = tokens_of(content, Path("model"))
    uses = {tokens.ids[name]: count for name, count in uses.items()}
    kept = tokens.choose(required_in(tokens), uses, size)
    return [name for name, id in tokens.ids.items() if id in kept and len(name) > 1]


def test_a_token_keeps_only_the_merges_that_it_passes_through():
    content = bpe(["b", "c"], ["a", "b"], ["c", "d"], ["ab", "c"], ["a", "bc"])
    assert names_kept(content, {"abc": 1}) == ["bc", "abc"]


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        (4, []),
        (5, ["bc"]),
        (6, ["bc", "abc"]),
        (7, ["bc", "abc", "cd"]),
        (8, ["bc", "da", "abc", "cd"]),
    ],
)
def test_the_rarest_go_first_but_no_part_and_room_is_filled_by_rank(size, expected):
    content = bpe(["b", "c"], ["d", "a"], ["a", "b"], ["a", "bc"], ["c", "d"])
    assert names_kept(content, {"abc": 5, "cd": 2}, size) == expected


def test_room_under_unigram_is_filled_by_score():
    vocab = [["a", -9.0], ["aaaa", -5.0], ["aa", -2.0], ["aaa", -4.0]]
    content = {"added_tokens": [], "model": {"unk_id": None, "vocab": vocab}}
    assert names_kept(content, {}, 3) == ["aa", "aaa"]


def test_room_under_wordpiece_goes_to_placeholders_last():
    vocab = {
        name: id for id, name in enumerate([*"[unused0]".replace("u", "", 1), "[unused0]", "sun"])
    }
    content = {"added_tokens": [], "model": {"vocab": vocab}}
    assert names_kept(content, {}, len(vocab) - 1) == ["sun"]


@pytest.mark.parametrize(
    ("model", "cause"),
    [({"type": "WordLevel"}, "of the kind WordLevel"), ({"merges": []}, "with no merges")],
)
def test_a_tokenizer_that_cannot_spell_a_dropped_token_is_refused(model, cause):
    with pytest.raises(ModelError, match=cause):
        tokens_of({"added_tokens": [], "model": model | {"vocab": {}}}, Path("model"))
