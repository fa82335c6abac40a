"""A name leaves every part of a store and of its copies, and does not come back."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.operations.test_retiring import KINDS, NAME, TICKET, has_name, planted, tickets
from tests.profiles.adopted.tiny import saved
from tests.support import PLAYING, ROOT, STORY, files_here, rows
from tokstage import Store, Tokenizer
from tokstage.errors import OptionError, OutputError, StoreError
from tokstage.store.transactions import opened

each_kind = pytest.mark.parametrize("kind", ["exact", "exact-3", "literal", "gpt-2", "mistral"])


def holds(path, text):
    return text.encode() in Path(path).read_bytes()


def is_clean(*paths):
    return not any(has_name(Path(path).read_bytes()) for path in paths)


def texts_in(store):
    return {text for (text,) in rows(store, "SELECT text FROM vocabulary WHERE stage >= 2")}


@pytest.mark.parametrize("profile", ["exact", "literal"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Vantrell", "ask Vantrell now\n" * 50 + "a vantrell, a vantrell.\n"),
        ("王芳", "ask 王芳 now\n" * 50 + "我和王芳说\n"),
    ],
    ids=["beside its small letters", "of two characters"],
)
def test_nothing_that_the_retired_pattern_matches_remains(cli, profile, name, text):
    Path(f"{name}.txt").write_text(text + STORY * 2)
    labels = [f"--note=letters of {name}", f"--name=with-{name}"]
    cli("db", "build", f"{name}.txt", f"--profile={profile}", *labels)
    cli("db", "retire", "--match", name)
    cli("db", "redact", "--out=clean.db")
    assert (holds("tokstage.db", name), holds("clean.db", name)) == (True, False)
    old, new = Tokenizer.load("tokstage.db"), Tokenizer.load("clean.db")
    assert new.encode(text + STORY) == old.encode(text + STORY)
    assert Store.open("clean.db").verify() == []


def test_a_name_that_never_got_a_token_is_removed_and_no_id_changes(cli):
    store = Store.build("tokstage.db", texts=[STORY * 2 + "by Vantrell, Vantrells and VANTRELL"])
    assert "db redact --match" in cli("db", "retire", "--match=Vantrell").stderr
    cli("db", "redact", "--match=Vantrell", "--out=clean.db")
    clean = Store.open("clean.db").info()
    assert is_clean("clean.db")
    assert (clean.fingerprint, clean.units) == (store.info().fingerprint, store.info().units - 3)


@pytest.mark.parametrize("kind", KINDS)
def test_match_alone_retires_and_removes_at_once(kind):
    store = planted(kind, specials=["<|Vantrell|>"], weights={"Vantrell": 2})
    old = Tokenizer.load(store)
    clean = store.redact(out="clean.db", match=NAME)
    clean.export("v.jsonl")
    new = Tokenizer.load("v.jsonl")
    assert is_clean("clean.db", "v.jsonl")
    assert (clean.verify(), new.version) == ([], old.version + 1)
    assert new.encode(PLAYING) == old.encode(PLAYING)
    assert new.decode(new.encode(TICKET)) == TICKET
    assert Tokenizer.load(clean, at=old.fingerprint).version == old.version


def test_a_whole_word_goes_and_stays_out_beside_a_longer_one_that_begins_like_it():
    text = "Ann read the Annual report. " * 9
    store = Store.build("a.db", texts=[text], note="Annual")
    clean = store.redact(out="clean.db", match=r"\bAnn\b")
    clean.extend(texts=[text + "Annex " * 3], add=9)
    assert {"Annual", "Annex"} <= texts_in(clean)
    assert rows(clean, "SELECT * FROM word_frequencies WHERE text = 'Ann'") == []
    assert clean.log()[0].note == "Annual"


def test_where_an_adopted_tokenizer_was_saved_goes_too():
    config = saved("gpt-2", "Vantrell") / "tokenizer_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"name_or_path": "/Vantrell/m"}))
    Store.adopt("a.db", "Vantrell").redact(out="clean.db", match="Vantrell")
    assert is_clean("clean.db")


@pytest.mark.parametrize(
    ("profile", "pattern", "message"),
    [
        ("exact", "[T]", "would still hold the text, in a character: 'T'"),
        ("mse-glm", "Playing", "would still hold the text, in a token: 'playing'"),
        ("adopted", "play", "would still hold the text, in the adopted tokenizer"),
        ("exact", "the cat", "Nothing in tokstage.db matches 'the cat'"),
    ],
)
def test_what_cannot_be_removed_fails_and_writes_nothing(cli, profile, pattern, message):
    if profile == "adopted":
        Store.adopt("tokstage.db", saved("gpt-2"))
    else:
        Store.build("tokstage.db", texts=[STORY * 2], profile=profile)
    before = files_here()
    assert message in cli("db", "redact", "--match", pattern, "--out=clean.db", code=1).stderr
    assert files_here() == before


def test_a_token_that_still_holds_the_text_of_a_retired_one_is_told_of():
    store = Store.build("a.db", texts=["Vantrell Vantrell.Vantrell.Vantrell"])
    store.retire(ids=Tokenizer.load(store).encode("Vantrell"))
    notes = store.redact(out="clean.db").last_change.notes
    assert any("tokens that stay hold" in note and "'Vantrell'" in note for note in notes)


@each_kind
@pytest.mark.parametrize("chosen_by", ["pattern", "ID"])
def test_an_extension_on_the_old_corpus_neither_learns_nor_holds_the_name(kind, chosen_by):
    store = planted(kind)
    ids = [token.id for token in store.retire(match=NAME, dry_run=True).retired]
    store.retire(**{"match": NAME} if chosen_by == "pattern" else {"ids": ids})
    clean = store.redact(out="clean.db")
    Path("Vantrell/more.txt").write_text("".join(tickets()) + "VANTRELL said quokka\n" * 50)
    change = clean.extend("Vantrell", add=300, ignore="Oskaby's", counts={"Vantrell": 999})
    assert any("quokka" in text for text in texts_in(clean))
    clean.extend(add=50)
    assert (is_clean("clean.db"), clean.verify()) == (True, [])
    assert change.already_counted == ("Vantrell/a.jsonl",)


@pytest.mark.parametrize("option", ["note", "name", "tokens", "specials"])
def test_the_name_is_refused_where_it_would_be_stored_again(option):
    clean = planted("exact").redact(out="clean.db", match=NAME)
    with pytest.raises(OptionError, match="holds text that was redacted"):
        clean.extend(add=1, **{option: "Vantrell2"})


def test_a_second_redaction_remembers_the_first():
    first = planted("exact").redact(out="first.db", match="Vantrell")
    second = first.redact(out="second.db", match="Oskaby")
    second.extend(texts=tickets(), add=50)
    assert is_clean("second.db")


def test_no_hash_of_a_card_number_is_kept():
    store = Store.build("a.db", texts=["paid by 4111111111111111 " * 3], allow_secrets=True)
    clean = store.redact(out="clean.db", match="4111111111111111")
    assert not holds(clean, "4111111111111111")
    assert rows(clean, "SELECT * FROM runs WHERE settings LIKE '%redacted%'") == []


def colleague_and_redacted(kind, copied="before retiring"):
    store = planted(kind)
    if copied == "before retiring":
        shutil.copy(store, "theirs.db")
    store.retire(match=NAME)
    if copied == "after retiring":
        shutil.copy(store, "theirs.db")
    clean = store.redact(out="clean.db")
    clean.export("v.jsonl")
    return Store.open("theirs.db"), clean


@each_kind
@pytest.mark.parametrize("copied", ["before retiring", "after retiring"])
def test_a_colleagues_copy_takes_the_redaction_from_the_file(cli, kind, copied):
    theirs, clean = colleague_and_redacted(kind, copied)
    pinned = theirs.info().fingerprint
    assert "and now so is theirs.db" in cli("db", "import", "v.jsonl", "--db=theirs.db").stderr
    assert (theirs.info().fingerprint, theirs.verify()) == (clean.info().fingerprint, [])
    assert Tokenizer.load(theirs, at=pinned).vocab_size == clean.info().vocab_size
    assert theirs.info().units == clean.info().units
    theirs.extend(texts=tickets(), add=40)
    theirs.export("v.jsonl")
    assert is_clean("theirs.db", "v.jsonl")


@each_kind
def test_a_copy_that_has_grown_is_rebased_without_the_name(cli, kind):
    theirs, clean = colleague_and_redacted(kind)
    theirs.extend(texts=["a Vantrellian quokka, " * 9], add=40)
    before, old = files_here(), Tokenizer.load(theirs)
    assert "grew apart after" in cli("db", "import", "v.jsonl", "--db=theirs.db", code=1).stderr
    with pytest.raises(OutputError, match="was redacted"):
        theirs.export("v.jsonl")
    assert files_here() == before
    joined = theirs.rebase("v.jsonl", out="joined.db", remap="map.npy")
    joined.export("v.jsonl")
    assert (is_clean("joined.db", "v.jsonl"), joined.verify()) == (True, [])
    new, ids = Tokenizer.load(joined), np.load("map.npy")[old.encode("a quokka")]
    assert new.decode(ids) == "a quokka"
    assert Store.import_file(clean, "v.jsonl").info().fingerprint == new.fingerprint


@pytest.mark.parametrize("kind", ["exact", "literal"])
def test_a_redacted_store_takes_no_name_in_from_a_copy_that_has_grown(kind):
    theirs, clean = colleague_and_redacted(kind, "after retiring")
    theirs.extend(texts=["a Vantrellian quokka, " * 9], add=40, name="Vantrell-2")
    assert not is_clean(theirs.export("theirs.jsonl").path)
    notes = Store.import_file(clean, "theirs.jsonl").last_change.notes
    assert any("more tokens hold text of the redacted ones" in note for note in notes)
    assert any("quokka" in text for text in texts_in(clean))
    clean.export("theirs.jsonl")
    assert (is_clean("clean.db", "theirs.jsonl"), clean.verify()) == (True, [])


def test_the_other_words_of_a_redacted_phrase_still_travel_between_the_copies():
    phrase = ["Anna Vex\n" * 50]
    store = Store.build("a.db", texts=phrase, profile="literal", vocab_size=362, tokens="Anna Vex")
    theirs = Store.open(shutil.copy(store, "theirs.db"))
    clean = store.redact(out="clean.db", match="Vex")
    Store.import_file(theirs, clean)
    clean.extend(texts=["Anna of Annapolis, says Anna; in Annapolis " * 9], add=9)
    assert any("Annapolis" in text for text in texts_in(clean))
    assert Store.import_file(theirs, clean).info().fingerprint == clean.info().fingerprint
    theirs.extend(texts=["a Vex, the Vex and Vex " * 9], add=20)
    assert not holds(theirs, "Vex")
    assert Store.import_file(clean, theirs).info().fingerprint == theirs.info().fingerprint


@pytest.mark.parametrize("stem", ["format-1-two-stages", "format-2-literal", "release-0.3.0-exact"])
def test_a_store_of_an_earlier_release_is_redacted_as_it_is(stem):
    store = Store.open(shutil.copy(ROOT / "tests" / "fixtures" / f"{stem}.db", "old.db"))
    ((word,),) = rows(store, "SELECT text FROM word_frequencies ORDER BY length(text) DESC LIMIT 1")
    clean = store.redact(out="clean.db", match=word)
    assert (holds(store, word), holds(clean, word), clean.verify()) == (True, False, [])


def test_a_new_store_from_a_redacted_file_is_told_that_it_could_learn_the_name(cli):
    colleague_and_redacted("exact")
    assert "as --ignore" in cli("db", "import", "v.jsonl", "--db=new.db").stderr


def test_a_copy_with_other_tokens_at_the_blanks_is_not_taken_for_the_ancestor():
    ours = Store.build("ours.db", texts=[STORY + "Vquk"])
    theirs = Store.open(shutil.copy(ours, "theirs.db"))
    ours.extend(texts=["Vantrell " * 9], add=1)
    theirs.extend(texts=["quokka " * 9], add=1)
    ours.redact(out="clean.db", match="Vantrell")
    assert "quokka" in texts_in(theirs.rebase("clean.db", out="joined.db", remap="map.npy"))


def test_a_command_that_waited_while_the_store_was_replaced_says_so():
    theirs, _ = colleague_and_redacted("exact")

    def write_after_the_import():
        with opened(theirs.path) as waiting:
            waiting.exec_driver_sql("COMMIT")
            Store.import_file(theirs, "v.jsonl")
            waiting.exec_driver_sql("DELETE FROM checksums")

    with pytest.raises(StoreError, match="was replaced while this command waited"):
        write_after_the_import()
