"""An extension that keeps a corpus's IDs, and shards that follow an extension."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

from tests.corpus.test_reading import saved
from tests.learn.test_steering import each_kind, prose, size_of
from tests.support import PLAYING, STORY
from tokstage import Shards, Store, Tokenizer, write_shards
from tokstage.errors import ShardError

OLD = prose("abcdef") + " é."
NEW = " ".join(
    random.Random(0).sample((OLD + " " + prose("defxyzé", 1) + " " + prose("uvw", 2)).split(), 9000)
)


@each_kind
def test_no_token_is_added_that_the_kept_corpus_would_use(engine, kind):
    def extended(name, **options):
        store = Store.build(
            name,
            texts=[OLD[:-3]],
            vocab_size=size_of(kind, 20) + 256,
            **kind | {"byte_fallback": True},
        )
        assert (
            store.extend(texts=[NEW[:9000]], add=60, **options).vocab_size
            == store.log()[0].vocab_size + 60
        )
        return [Tokenizer.load(store, at) for at in (1, 2)]

    old, new = extended("free.db")
    assert old.encode(OLD[-3000:]) != new.encode(OLD[-3000:])
    old, new = extended("kept.db", keep=saved(OLD[-3000:].encode()))
    assert old.encode(OLD[-3000:]) == new.encode(OLD[-3000:])
    assert len(new.encode(prose("uvw", 2))) < 0.8 * len(old.encode(prose("uvw", 2)))


def test_a_token_across_two_kept_documents_is_no_change():
    store = Store.build("a.db", texts=["a"], profile="literal")
    saved(b'"ox"\n"en"', "kept.jsonl")
    store.extend(texts=["xe\0ox\0" * 9], add=2, keep="kept.jsonl")
    assert [token.text for token in store.diff(1).tokens] == ["xe", " ox"]


def test_a_flag_that_would_change_the_kept_corpus_is_refused(cli, store):
    before = store.path.read_bytes()
    assert (
        "--keep"
        in cli("db", "extend", "--token=dog", "--keep", saved(STORY.encode()), code=2).stderr
    )
    assert "does not exist" in cli("db", "extend", "--add=1", "--keep=nowhere", code=1).stderr
    empty = cli("db", "extend", "--add=1", "--keep", saved(b"", "e.txt"), code=1)
    assert "The corpus of --keep is empty" in empty.stderr
    assert store.path.read_bytes() == before


@each_kind
def test_what_was_held_back_stays_out_when_a_special_is_added(kind):
    store = Store.build("a.db", texts=[STORY], vocab_size=size_of(kind, 20), **kind)
    store.extend(texts=["東京 東京 " + STORY * 2], add=500, keep=saved(STORY.encode()))
    store.extend(specials=["<s>"])
    assert [token.text for token in store.diff(2).tokens] == ["<s>"]


@each_kind
@pytest.mark.parametrize("size", [{}, {"add": 1}])
def test_a_special_brings_only_spares_to_a_rounded_size(kind, size):
    store = Store.build("a.db", texts=[OLD], vocab_size=size_of(kind, 20), multiple_of=8, **kind)
    store.extend(specials=["<s>"], **size)
    assert [token.kind for token in store.diff(1).tokens] == ["special"] * 8


@pytest.mark.parametrize("text", [STORY, PLAYING * 3, OLD], ids=["story", "playing", "prose"])
def test_a_special_brings_nothing_to_a_vocabulary_that_its_corpus_left_short(text):
    store = Store.build("a.db", texts=[text], profile="literal")
    store.extend(specials=["<s>"])
    assert [token.text for token in store.diff(1).tokens] == ["<s>"]


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_an_extension_says_how_much_of_its_text_changes(cli, store, flags):
    saved(b'"the cat"\n"dog dog dog dog dog dog dog dog dog dog dog dog dog"\n', "a.jsonl")
    shown = cli("db", "extend", "a.jsonl", "--add=1", *flags).stdout
    assert f"Changed      {51 / 58:.1%} of the given text" in shown
    assert json.loads(cli("db", "extend", "--add=1", "--json").stdout)["changed_share"] is None


@each_kind
@pytest.mark.parametrize("copies", [1, 30], ids=["one is cut in two", "whole documents"])
def test_shards_are_encoded_again_as_their_corpus_would_be(cli, monkeypatch, kind, copies):
    monkeypatch.setattr("tokstage.shards.inputs._DECODED_AT_ONCE", 7)
    texts = [f"{n} {STORY}<s>東京 {PLAYING}"[: 400 - n] for n in range(copies)]
    store = Store.build(
        "tokstage.db", texts=[STORY], specials=["<s>"], **kind | {"byte_fallback": True}
    )
    old = Tokenizer.load(store)
    before = write_shards(
        old, texts=texts, out="old", val=0.2, allowed_special="all", shard_tokens=99
    )
    store.extend(texts=texts * 2, add=50)
    new = Tokenizer.load(store)
    assert Shards.open("old", new).manifest == before.manifest
    for _ in ("writes", "finds them written"):
        cli("shard", "old", "--out=new", "--format=megatron")
    after = Shards.open("new", new)
    for split in ("train", "val"):
        (was, now) = (np.concatenate(each.arrays(split)) for each in (before, after))
        assert new.decode(now, show_special=True) == old.decode(was, show_special=True)
        assert (
            after.manifest["splits"][split]["documents"]
            == before.manifest["splits"][split]["documents"]
        )
    if copies > 1:
        direct = write_shards(
            new, texts=texts, out="direct", val=0.2, allowed_special="all", format="megatron"
        )
        assert after.manifest["splits"] == direct.manifest["splits"]
        for name in ("train.bin", "val.idx"):
            assert Path("new", name).read_bytes() == Path("direct", name).read_bytes()
    with pytest.raises(ShardError, match="nor a later version"):
        Shards.open("new", old)


@pytest.mark.parametrize("more", ["--val=0.1", "--field=a", "--allowed-special=all", "old"])
def test_what_cannot_apply_to_shards_is_refused(cli, store, more):
    cli("shard", "-", "--out=old", "--val=0.2", input=STORY)
    assert "holds shards" in cli("shard", "old", "--out=new", more, code=2).stderr


def test_documents_that_hold_an_eos_are_never_parted(cli, store):
    saved(b'"the cat<EOS>sat<EOS>"\n"the dog<EOS>"\n', "a.jsonl")
    before = cli("shard", "a.jsonl", "--out=old", "--allowed-special=all", "--json").stdout
    after = cli("shard", "old", "--out=new", "--json").stdout
    assert json.loads(after)["splits"] == json.loads(before)["splits"]
    for flag in ("--shuffle=1", "--val=0.5", "--format=megatron"):
        refusal = cli("shard", "new", "--out=other", flag, code=2).stderr
        assert f"hold <EOS>, so {flag.partition('=')[0]}" in refusal


def test_a_corpus_with_shards_in_it_or_beside_it_is_read_as_text(cli, store):
    saved(b"the cat", "own/a.txt")
    for _ in ("writes", "finds them written"):
        cli("shard", "own", "--out=own")
    saved(b"the dog", "own/b.txt")
    cli("shard", "own", "--out=both")
    beside = cli("shard", "own", "both", "--out=again")
    assert "both holds shards" in beside.stderr
    tok = Tokenizer.load(store)
    for name in ("both", "again"):
        assert list(map(tok.decode, Shards.open(name, tok).documents())) == ["the cat", "the dog"]


def test_what_text_like_the_kept_would_use_is_passed_over():
    old = ["red fox. blue owl. red hen. blue cat. old fox. old owl. " * 9]
    store = Store.build(
        "a.db", texts=old, profile="literal", vocab_size=400, max_words=1, min_count=1
    )
    before = Tokenizer.load(store)
    new = ["so red owl! Ζέφυρος " * 9, "a red owl? Ζέφυρος " * 9]
    store.extend(texts=new, add=40, max_words=4, keep=saved(old[0].encode()))
    after, unseen = Tokenizer.load(store), "old hen. red owl. "
    assert after.encode(unseen) == before.encode(unseen)
    assert len(after.encode(" Ζέφυρος")) < 3
