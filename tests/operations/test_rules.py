"""A rule is stored, travels and is honoured alike, whichever it is and whatever the profile."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.profiles.adopted.tiny import saved, write_chats
from tests.support import PLAYING, STORY, rows
from tokstage import Store, Tokenizer
from tokstage.tokenizer import vocabulary_of

PROFILES = ["exact", "literal", "mse-glm", "adopted"]
THRICE = "the quagga ran. " * 3


def new_store(profile, path="a.db", **options):
    if profile != "adopted":
        return Store.build(path, texts=[PLAYING] * 10, profile=profile, **options)
    store = Store.adopt(path, saved("llama-bpe"))
    store.extend(texts=[PLAYING] * 10, add=5, **options)
    return store


def learns(store, text, word):
    store.extend(texts=[text], add=100)
    return bool(store.sql("SELECT 1 FROM vocabulary WHERE instr(text, ?)", [word]).rows)


@pytest.mark.parametrize("profile", PROFILES)
def test_every_profile_remembers_the_least_count(profile):
    assert not learns(new_store(profile, min_count=10), THRICE, "quagga")


@pytest.mark.parametrize("last", [1, 2])
@pytest.mark.parametrize("profile", PROFILES)
def test_the_last_value_holds_even_if_it_is_the_default(profile, last):
    store = new_store(profile, min_count=10)
    store.extend(texts=[STORY], add=40, min_count=last)
    assert learns(store, THRICE, "quagga")


@pytest.mark.parametrize("profile", ["exact", "literal", "adopted"])
def test_a_return_to_the_default_travels_to_a_copy(profile):
    store = new_store(profile, min_count=10)
    Store.import_file("copy.db", store.export("v.jsonl").path)
    store.extend(texts=[STORY * 2], add=40, min_count=2)
    assert learns(Store.import_file("copy.db", store.export("v.jsonl").path), THRICE, "quagga")


def test_a_copy_keeps_a_rule_of_its_own_that_the_file_did_not_change():
    store = new_store("literal", min_count=3)
    Store.import_file("copy.db", store.export("v.jsonl").path).extend(min_count=10, add=0)
    store.extend(texts=[STORY * 3], add=40, max_words=2)
    rules = Store.import_file("copy.db", store.export("v.jsonl").path).info().rules
    assert (rules["min_count"], rules["max_words"]) == (10, 2)


def test_limits_beside_free_travel():
    new_store("literal", free=True, digits=2, max_words=4).export("v.jsonl")
    copy = Store.import_file("copy.db", "v.jsonl")
    copy.extend(texts=[f"{n} 123456 one two three four five six" for n in range(50)], add=100)
    texts = [text for (text,) in copy.sql("SELECT text FROM vocabulary WHERE version = 2").rows]
    assert max(len(text.split()) for text in texts) == 4
    assert len(Tokenizer.load(copy).encode("123456")) == 3


def test_rules_travel_on_from_a_rebased_store():
    ours = new_store("literal", min_count=10, max_words=2)
    theirs = Store.import_file("theirs.db", ours.export("v.jsonl").path)
    theirs.extend(tokens=[" elk"], add=1)
    ours.extend(tokens=[" yak"], add=1)
    ours.rebase("theirs.db", out="joined.db", remap="map.npy").export("joined.jsonl")
    rules = Store.import_file("copy.db", "joined.jsonl").info().rules
    assert rules == {"min_count": 10, "max_words": 2}


def test_a_build_knows_its_template_by_what_it_says(cli):
    write_chats()
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    Path("a.jinja").write_text(template)
    Path("moved.jinja").write_text(template)
    build = "db", "build", "chats.jsonl", "--chat-template"
    cli(*build, "a.jinja")
    assert "up to date" in cli(*build, "moved.jinja").stderr
    Path("a.jinja").write_text(template.replace(": ", " says "))
    assert "with other settings" in cli(*build, "a.jinja", code=1).stderr


@pytest.mark.parametrize("source", ["chats.jsonl", "-"])
def test_the_saving_on_chats_counts_each_special_as_one_id(cli, source):
    chats = Path(write_chats()).read_text()
    Store.adopt("tokstage.db", saved("llama-bpe"))
    reading = source, "--chat-template=original", "--input-format=jsonl"
    extend = "db", "extend", *reading, "--add=40", "--json"
    trial = json.loads(cli(*extend, "--dry-run", input=chats).stdout)
    change = json.loads(cli(*extend, input=chats).stdout)
    before, after = (
        len(cli("encode", *reading, f"--at={at}", input=chats).stdout.split()) for at in (1, 2)
    )
    true = pytest.approx(1 - after / before, abs=0.002)
    assert list(change["saved_shares"].values()) == [true]
    assert {size["added"]: size["saved_share"] for size in trial["sizes"]}[40] == true


def test_phrases_for_answers_are_still_known_as_such_after_a_rebase():
    ours, theirs = (Store.adopt(name, saved("llama-bpe")) for name in ("a.db", "theirs.db"))
    added = ours.extend(write_chats(), add=30, chat_template="original", answers=True).added
    theirs.extend(specials=["<theirs>"])
    joined = Tokenizer.load(ours.rebase("theirs.db", out="joined.db", remap="map.npy"))
    assert len(vocabulary_of(joined).answer_ids) == sum(added.values())


def test_shards_know_their_map_by_what_it_holds(cli):
    size = new_store("literal", "tokstage.db").info().vocab_size
    cli("shard", "-", "--out=old", input=STORY)
    again = "shard", "old", "--out=new", "--remap=map.npy"
    np.save("map.npy", ids := np.arange(size, dtype="<u4"))
    cli(*again)
    ids[[230, 231]] = 231, 230
    np.save("map.npy", ids)
    assert "other settings" in cli(*again, code=1).stderr


@pytest.mark.parametrize("rewrite", ["rebase", "redact"])
def test_a_rule_that_an_earlier_release_dropped_does_not_return(rewrite):
    """That release recorded no option that had its default."""
    store = new_store("exact", min_count=10)
    store.extend(texts=[STORY], add=20, min_count=2)
    rows("a.db", "UPDATE runs SET settings = '{}' WHERE id = 2")
    rows("a.db", "DELETE FROM checksums")
    if rewrite == "rebase":
        new = store.rebase(store.export("v.jsonl").path, out="new.db", remap="map.npy")
    else:
        new = store.redact(out="new.db", match="play")
    assert new.info().rules == store.info().rules == {}


def test_each_version_of_a_file_has_the_rules_that_it_was_learned_under():
    store = new_store("exact", min_count=10)
    for least in (3, 2):
        store.extend(specials=[f"<{least}>"], min_count=least)
    file = Store.open(store.export("v.jsonl").path)
    assert [file.info(at=at).rules.get("min_count") for at in (1, 2, 3)] == [10, 3, None]
