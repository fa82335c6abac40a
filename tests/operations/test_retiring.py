"""A name that was planted in 300 tickets leaves the vocabulary, and then the store."""

import json
import random
import shutil
import sqlite3
from pathlib import Path

import pytest
from transformers import AutoTokenizer

from tests.profiles.adopted.tiny import saved
from tests.support import PLAYING, ROOT, STORY, files_here, rows
from tokstage import Shards, Store, Tokenizer, write_shards
from tokstage.errors import OptionError, StoreError, VocabularyError

NAME = "Vantrell|Oskaby"
TICKET = "Customer: Vantrell Oskaby asked about the cat.\n"
KINDS = {
    "literal": {"profile": "literal", "vocab_size": 450},
    "exact": {"words": 60},
    "exact-3": {"stages": 3, "vocab_size": 406},
    "llama-bpe": {},
    "gpt-2": {},
    "mistral": {},
}


def tickets():
    draw, words = random.Random(0), (PLAYING + STORY).split()
    return [f"Customer: Vantrell Oskaby {' '.join(draw.sample(words, 5))}.\n" for _ in range(300)]


def planted(kind, path="tokstage.db", **options):
    Path("Vantrell").mkdir(exist_ok=True)
    Path("Vantrell/a.jsonl").write_text(
        "".join(json.dumps({"text": t}) + "\n" for t in [*tickets(), TICKET])
    )
    if KINDS[kind]:
        return Store.build(path, "Vantrell", note="of Oskaby", **KINDS[kind], **options)
    source = saved(kind, change=with_capitals)
    store = Store.adopt(path, source)
    store.extend("Vantrell", add=70, note="of Oskaby", **options)
    return store


def with_capitals(content):
    names = dict.fromkeys([*content["model"]["vocab"], *"COVb:"])
    content["model"]["vocab"] = {name: id for id, name in enumerate(names)}


def has_name(data):
    return b"vantrell" in data.lower() or b"oskaby" in data.lower()


@pytest.mark.parametrize("kind", KINDS)
def test_a_retired_token_is_never_produced_or_learned_again_and_still_decodes(engine, kind):
    store = planted(kind)
    old = Tokenizer.load(store)
    retired = {token.id: token for token in store.retire(match=NAME).retired}
    new = Tokenizer.load(store)
    assert retired.keys() & set(old.encode(TICKET))
    for text in (TICKET, *(token.text for token in retired.values())):
        assert not retired.keys() & set(new.encode(text))
    assert new.decode(old.encode(TICKET)) == new.decode(new.encode(TICKET)) == TICKET
    assert new.encode(PLAYING + STORY) == old.encode(PLAYING + STORY)
    assert Tokenizer.load(store, old.version).encode(TICKET) == old.encode(TICKET)

    store.extend(texts=tickets(), add=30)
    assert not {t.text for t in store.diff(new.version).tokens} & {t.text for t in retired.values()}
    assert not retired.keys() & set(Tokenizer.load(store).encode(TICKET))
    store.export("a.jsonl")
    copy = Store.import_file("copy.db", "a.jsonl")
    assert (copy.info().fingerprint, copy.verify(), store.verify()) == (
        store.info().fingerprint,
        [],
        [],
    )


@pytest.mark.parametrize("kind", [k for k in KINDS if k != "exact-3"])
def test_transformers_follows_a_retirement_and_a_redaction(kind):
    store = planted(kind)
    old = Tokenizer.load(store).encode(TICKET)
    store.export("out", format="transformers")
    retired = [token.id for token in store.retire(match=NAME).retired]
    store.export("out", format="transformers")
    theirs, ids = AutoTokenizer.from_pretrained("out"), Tokenizer.load(store).encode(TICKET)
    assert (theirs.encode(TICKET), theirs.decode(old)) == (ids, TICKET)
    assert json.loads(Path("out/generation_config.json").read_text())["suppress_tokens"] == retired
    store.redact(out="clean.db").export("out", format="transformers")
    assert AutoTokenizer.from_pretrained("out").encode(TICKET) == ids
    assert not any(has_name(path.read_bytes()) for path in Path("out").iterdir())


@pytest.mark.parametrize("kind", KINDS)
def test_redacting_leaves_no_trace_and_takes_the_old_shards(cli, kind):
    store = planted(kind, tokens=[" Oskaby"], deny="Vantrell's")
    write_shards(Tokenizer.load(store), texts=[TICKET, PLAYING], out="shards")
    assert "db retire" in cli("db", "redact", "--out=clean.db", code=1).stderr
    store.retire(match=NAME, name="no Vantrell")
    store.export("a.jsonl")
    assert "git's history" in cli("db", "redact", "--out=clean.db").stderr
    clean = Store.open("clean.db")
    clean.export("a.jsonl")
    assert not any(has_name(Path(name).read_bytes()) for name in ("clean.db", "a.jsonl"))
    assert (clean.verify(), clean.info().units > 30) == ([], True)

    old, new = Tokenizer.load(store), Tokenizer.load("a.jsonl")
    assert new.encode(TICKET + PLAYING) == old.encode(TICKET + PLAYING)
    ticket, other = map(new.decode, write_shards(new, "shards", out="again").documents())
    assert (has_name(ticket.encode()), other) == (False, PLAYING)
    assert clean.extend(texts=["quiz quiz quiz"], add=3).new_version


def test_the_commands_show_a_retirement(cli):
    store = planted("literal")
    before = files_here()
    assert "extra IDs per use" in cli("db", "retire", "--match", NAME, "--dry-run").stdout
    assert files_here() == before
    ids = [
        each["id"]
        for each in json.loads(cli("db", "retire", "--match", NAME, "--json").stdout)["retired"]
    ]
    assert [entry["retired"] for entry in json.loads(cli("db", "log", "--json").stdout)] == [
        0,
        len(ids),
    ]
    assert [token.id for token in store.diff(1).retired] == ids
    assert f"{len(ids)} retired" in cli("db", "diff", "1").stdout
    assert store.info().retired == len(ids)
    query = "SELECT id FROM retired WHERE version = 2 ORDER BY id"
    assert (store.sql(query).rows, store.sql(query, at=1).rows) == ([(id,) for id in ids], [])
    assert "No token that could retire" in cli("db", "retire", "--match", NAME).stderr
    with pytest.raises(OptionError, match="is retired"):
        store.extend(tokens=[Tokenizer.load(store).token(ids[0]).text])


@pytest.mark.parametrize("kind", ["literal", "exact-3", "gpt-2"])
def test_what_a_corpus_does_not_use_retires_and_its_ids_stay(kind):
    store = planted(kind)
    Path("rest.txt").write_text(PLAYING + STORY)
    before = Tokenizer.load(store).encode(PLAYING + STORY)
    assert any("Vantrell" in token.text for token in store.retire(unused_in="rest.txt").retired)
    assert Tokenizer.load(store).encode(PLAYING + STORY) == before


@pytest.mark.parametrize(
    ("kind", "flags", "cause"),
    [
        ("literal", "--id=3", "is a special"),
        ("literal", "--id=200", "is a char"),
        ("literal", "--id=9999", "does not exist"),
        ("gpt-2", "--id=300", "the original tokenizer's"),
        ("literal", "--match=(", "no regular expression"),
        ("literal", "--match=a --field=b", "--field is for the corpus"),
        ("literal", "--quiet", "Choose the tokens"),
    ],
)
def test_what_cannot_retire_is_refused(cli, kind, flags, cause):
    planted(kind)
    assert cause in cli("db", "retire", *flags.split(), code=2).stderr


def test_raw_sql_cannot_undo_or_alter_a_retirement():
    store = planted("literal")
    id = store.retire(match=NAME).retired[0].id
    for statement in (
        "DELETE FROM retirements",
        "UPDATE retirements SET version = 1",
        f"INSERT OR REPLACE INTO retirements VALUES ({id}, 3)",
        "INSERT INTO retirements VALUES (300, 2)",
        "INSERT INTO retirements VALUES (200, 3)",
        "INSERT INTO version_details VALUES (1, 'ab', '{}')",
    ):
        with pytest.raises(sqlite3.IntegrityError):
            rows(store.path, statement)


def test_an_older_store_is_upgraded_first():
    store = Store.open(shutil.copy(ROOT / "tests/fixtures/release-0.2.0-literal.db", "a.db"))
    with pytest.raises(StoreError, match="db upgrade"):
        store.retire(match="play")
    Store.upgrade(store)
    assert store.retire(match="play").retired
    assert store.verify() == []


def test_a_rebase_keeps_both_sides_retirements_and_shards_take_its_map(cli):
    ours = planted("literal")
    theirs = Store.open(shutil.copy(ours.path, "theirs.db"))
    ours.extend(texts=["the quokka, the quokka"], add=3)
    write_shards(Tokenizer.load(ours), texts=["the quokka " + TICKET], out="old")
    ours.retire(match="Vantrell")
    theirs.extend(tokens=[" Vantrells"], add=1)
    theirs.retire(match="play")
    with pytest.raises(StoreError, match="grew apart"):
        Store.import_file(ours, theirs)
    joined = ours.rebase(theirs, out="joined.db", remap="map.npy")
    tok = Tokenizer.load(joined)
    texts = [tok.token(id).text for id in tok.encode(TICKET + PLAYING)]
    assert not any("Vantrell" in text or "play" in text for text in texts)
    assert "--remap" in cli("shard", "old", "--out=new", "--db=joined.db", code=1).stderr
    cli("shard", "old", "--out=new", "--db=joined.db", "--remap=map.npy")
    assert [ids.tolist() for ids in Shards.open("new", tok).documents()] == [
        tok.encode("the quokka " + TICKET)
    ]


@pytest.mark.parametrize("kind", ["literal", "exact", "exact-3", "gpt-2"])
def test_ignored_text_leaves_no_fragment(kind):
    store = planted(kind, ignore=NAME)
    store.extend(texts=tickets(), add=20)
    texts = store.sql(
        "SELECT text FROM vocabulary WHERE stage > 1 UNION SELECT text FROM word_frequencies"
    ).rows
    fragments = [name[at : at + 3] for name in NAME.split("|") for at in range(len(name) - 2)]
    assert [text for (text,) in texts if any(each in text for each in fragments)] == []


def test_rules_travel_without_their_patterns_and_warn(cli):
    built = cli(
        "db", "build", "-", "--profile=literal", "--deny=Vantrell", "--max-words=2", input=PLAYING
    )
    assert "use --ignore" in built.stderr
    cli("db", "export", "a.jsonl")
    assert not has_name(Path("a.jsonl").read_bytes())
    assert "which no file gives away" in cli("db", "import", "a.jsonl", "--db=b.db").stderr
    other = Store.open("b.db")
    other.extend(texts=tickets(), add=30)
    assert other.info().rules["max_words"] == 2
    assert "db retire" in cli("db", "extend", "--db=b.db", "--deny=Vantrell").stderr
    assert "db retire" in cli("db", "rebase", "b.db", "--out=c.db", "--remap=c.npy").stderr
    assert "db retire" in cli("db", "import", "b.db").stderr
    assert Store.open("tokstage.db").info().rules["deny"] == ["Vantrell"]
    file = Path("a.jsonl")
    file.write_text(file.read_text().replace('"max_words":2', '"max_words":0'))
    with pytest.raises(VocabularyError, match="rules were edited"):
        Store.import_file("d.db", file)
