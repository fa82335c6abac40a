"""What the audit advises, and what it makes of too little text and of shards."""

import json

import numpy as np
import pytest

from tests.corpus.test_reading import saved
from tests.learn.test_steering import prose
from tests.profiles.adopted.tiny import NEW_TEXT
from tests.profiles.adopted.tiny import saved as original
from tests.support import BARE, literal_with
from tokstage import Store, Tokenizer, audit, compare, write_shards
from tokstage.errors import OptionError, ShardError

TEXT = " ".join(prose("abcdefghij", seed, 8000 // seed) for seed in range(1, 30))


def audited(cli, *arguments):
    found = json.loads(cli("audit", *arguments, "--json").stdout)
    return found | {each["kind"]: each for each in found["findings"]}


@pytest.mark.parametrize("flags", [["--profile=literal", "--digits=1"], ["--stages=3"]], ids=str)
def test_a_flag_that_was_given_is_not_advised_again(cli, flags):
    cli("db", "build", saved(TEXT.encode()), "--vocab-size=2000", "--min-count=10", *flags)
    found = audited(cli, "a.txt")
    assert found["rare"]["prevented_by"] == "tokstage db retire --id ID"
    assert found["unused"]["prevented_by"] == "tokstage db retire --unused-in CORPUS"
    cli("db", "retire", "--unused-in=a.txt")
    after = audited(cli, "a.txt")["unused"]
    assert len(after["tokens"]) < len(found["unused"]["tokens"])
    assert after["prevented_by"] == ""


def test_a_tokenizer_alone_knows_the_rules_that_travel_with_it():
    store = Store.build("a.db", texts=[TEXT], profile="literal", digits=1, min_count=10)
    assert "--min-count" not in audit(Tokenizer.load(store), texts=[TEXT]).findings[1].prevented_by


def test_groups_of_digits_get_only_the_flag_that_removes_them(cli):
    Store.build("tokstage.db", saved(b"x"), profile="literal")
    assert audited(cli, "a.txt")["unused"]["prevented_by"] == "--digits 1"


def test_too_little_of_the_training_text_gets_a_note_and_no_advice(cli):
    Store.build("tokstage.db", texts=[TEXT], words=200)
    result = cli("audit", "-", input=TEXT[:2000])
    assert "To get fewer" not in result.stdout
    assert "2,000 bytes, and the store learned from about" in result.stderr
    assert "learned from" not in cli("audit", "-", input=TEXT).stderr


def test_the_command_lists_the_rarest_first(cli):
    Store.build("tokstage.db", saved(b"ox ox ox yak yak elk"), words=3, **BARE)
    assert ["elk", "1", "1"] in [
        line.split()[1:] for line in cli("audit", "a.txt", "--top=1").stdout.splitlines()
    ]


@pytest.mark.parametrize("format", ["npy", "bin", "llmc", "megatron"])
def test_shards_are_audited_as_their_text_is(format):
    tok = Tokenizer(literal_with(" the", " ox", " yak", " key"))
    texts = [" the" * 9 + " ox" + " key" * 50, "", " the ox"]
    sizes = {"shard_tokens": 7} if format in ("npy", "llmc") else {}
    write_shards(tok, texts=texts, out="shards", format=format, **sizes)
    found, expected = audit(tok, "shards"), audit(tok, texts=texts)
    assert (found.documents, found.bytes, found.findings) == (3, expected.bytes, expected.findings)
    with pytest.raises(OptionError, match="Leave --chat-template out"):
        audit(tok, "shards", chat_template="chatml")
    with pytest.raises(ShardError, match="neither that nor a later version"):
        audit(Tokenizer(literal_with(" elk")), "shards")


def test_only_the_training_split_of_shards_is_audited():
    tok = Tokenizer(literal_with(" key"))
    shards = write_shards(tok, texts=[f"{n} key" for n in range(8)], out="shards", val=0.5)
    (key,) = audit(tok, "shards").findings[1].tokens
    assert key.uses == np.count_nonzero(np.concatenate(shards.arrays()) == key.id) < 8


def test_old_shards_show_a_retired_token_and_lack_a_later_one(cli):
    store = Store.build("tokstage.db", saved(b"ox ox 123456789 123456789 yak"), words=2, **BARE)
    cli("shard", "a.txt", "--out=shards")
    store.retire(match="123")
    store.extend(add=1)
    found = audited(cli, "shards")
    assert [token["text"] for token in found["personal"]["tokens"]] == ["123456789"]
    assert [token["text"] for token in found["unused"]["tokens"]] == ["yak"]
    assert found["unused"]["prevented_by"] == ""
    assert "Encode them again" in found["notes"][0]


def test_an_adopted_vocabulary_gets_the_flags_of_an_extension(cli):
    store = Store.adopt("tokstage.db", original("llama-bpe"))
    store.extend(saved((NEW_TEXT * 3).encode()), add=60)
    found = audited(cli, "a.txt")
    assert not any("--vocab-size" in each["prevented_by"] for each in found["findings"])
    assert not any("--profile" in each["prevented_by"] for each in found["findings"])
    assert "the original tokenizer" in found["notes"][0]


def test_an_adopted_vocabulary_spends_what_its_original_does_on_a_spelled_special():
    tok = Tokenizer.load(Store.adopt("a.db", original("llama-bpe")))
    ours, theirs = compare(tok, texts=["we </s> play <s>"], others="original").total.spending
    assert ours[1:] == theirs[1:]


def test_a_comparison_says_that_an_adopted_vocabulary_drops_text(cli):
    def without_a_byte(content):
        content["model"]["vocab"]["~~"] = content["model"]["vocab"].pop("~")

    Store.adopt("tokstage.db", original("gpt-2", change=without_a_byte))
    assert "loses text: it has no ID for 2" in cli("compare", "-", input="we ~play~").stderr
