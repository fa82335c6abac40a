"""Adopting, steering and sharing, as a user does them."""

import json
import shutil
import sqlite3
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.profiles.adopted.tiny import METASPACE, NEW_TEXT, reference, saved
from tests.support import PLAYING, files_here, rows
from tokstage import Store, Tokenizer
from tokstage.errors import OptionError, StoreError, VocabularyError

TEXTS = [NEW_TEXT * 2, NEW_TEXT]


def corpus():
    for folder, text in (("a", NEW_TEXT), ("b", "the wombat of the burrow, the wombat\n")):
        Path("corpus", folder).mkdir(parents=True)
        for number in (2, 3):
            Path("corpus", folder, f"{number}.txt").write_text(text * number * 300)
    return "corpus"


def test_every_command_that_reads_a_store_works(cli, adopted):
    assert "has adopted original already" in cli("db", "adopt", "original").stderr
    before = files_here()
    assert "quokka" in cli("db", "extend", "-", "--add=60", "--dry-run", input=NEW_TEXT * 3).stdout
    assert files_here() == before
    summary = json.loads(cli("db", "extend", corpus(), "--add=60", "--json").stdout)
    old, new = Tokenizer.load(adopted, 1), Tokenizer.load(adopted)
    assert list(summary["saved_shares"]) == ["a", "b"]
    measured = 1 - len(new.encode(NEW_TEXT)) / len(old.encode(NEW_TEXT))
    assert summary["saved_shares"]["a"] == pytest.approx(measured, abs=0.02)

    for command in ("db info", "db log", "db diff 1", "db top", "db verify", "show wombat"):
        assert cli(*command.split()).stdout
    for command in (
        "audit",
        "compare --with original",
        "report --out a.html",
        "shard --out shards",
    ):
        name, *flags = command.split()
        cli(name, "corpus", *flags)
    ids = cli("encode", "--text", NEW_TEXT).stdout
    assert cli("decode", input=ids).stdout == NEW_TEXT


def test_lineage_reaches_down_to_bytes_and_characters(grown):
    store, tok = Store.open(grown / "a.db"), Tokenizer.load(grown / "a.db")
    table = tok.token_bytes()
    for id in range(tok.vocab_size):
        query = "SELECT part_id FROM lineage WHERE token_id = ? AND part_stage = 1 ORDER BY path"
        leaves = b"".join(table[part] for (part,) in store.sql(query, [id]).rows)
        assert leaves == (table[id] if tok.token(id).stage >= 2 else b"")


def test_an_original_tokens_recipe_is_the_last_merge_of_its_own_text():
    def with_two_ways(content):
        names = [*content["model"]["vocab"], "xq", "qz", "xqz"]
        content["model"]["vocab"] = {name: id for id, name in enumerate(names)}
        content["model"]["merges"] += [["q", "z"], ["x", "q"], ["xq", "z"], ["x", "qz"]]

    (tree,) = Store.adopt("a.db", saved("gpt-2", change=with_two_ways)).lineage("xqz")
    assert [part.text for part in tree.parts] == ["x", "qz"]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE originals SET tokenizer = '{}'",
        "DELETE FROM originals",
        "INSERT OR REPLACE INTO originals VALUES (1, '{}')",
        "UPDATE recipes SET part_id = 9",
        "DELETE FROM tokens WHERE id = 0",
    ],
)
def test_the_database_guards_the_original(adopted, statement):
    with pytest.raises(sqlite3.IntegrityError):
        rows(adopted.path, statement)


def test_a_file_whose_decoder_was_edited_is_refused(adopted):
    adopted.export("a.jsonl")
    text = Path("a.jsonl").read_text(encoding="utf-8")
    Path("a.jsonl").write_text(text.replace('"decoder"', '"Decoder"'), encoding="utf-8")
    with pytest.raises(VocabularyError, match="line 2: the adopted tokenizer was edited"):
        Store.import_file("b.db", "a.jsonl")


def test_changed_merges_are_found_in_a_store_and_in_a_file(adopted):
    adopted.export("a.jsonl")
    file, swap = Path("a.jsonl"), ('"merges":[[', '"merges":[[5,5],[')
    file.write_text(file.read_text().replace(*swap))
    with pytest.raises(VocabularyError, match="line 2"):
        Tokenizer.load(file)
    rows(adopted.path, "DROP TRIGGER guard_originals_update")
    rows(
        adopted.path,
        "UPDATE originals SET tokenizer = replace(tokenizer, '{}', '{}')".format(*swap),
    )
    with pytest.raises(StoreError, match="damaged"):
        Tokenizer.load(adopted)


@pytest.mark.parametrize("kind", ["llama-bpe", "mistral"])
def test_steering(kind):
    store = Store.adopt("a.db", saved(kind))
    kept = PLAYING + "of the island is in"
    Path("kept.txt").write_text(kept)
    store.extend(texts=TEXTS, add=90, keep="kept.txt", deny="okk", tokens=[" tty", " hh ty"])
    tok, old = Tokenizer.load(store), Tokenizer.load(store, 1)
    assert tok.encode(kept) == old.encode(kept)
    texts = [token.text for token in store.diff(1).tokens]
    assert {" tty", " hh ty"} <= set(texts)
    assert len(texts) > 20
    assert not any("okk" in text for text in texts)
    for options, fault in [
        ({"tokens": ["a<think>"]}, "merges can reach"),
        ({"specials": ["<think>"]}, "could not be told"),
        ({"digits": 2}, "cannot apply"),
    ]:
        with pytest.raises(OptionError, match=fault):
            store.extend(**options)


@pytest.mark.slow
def test_a_weight_moves_the_ids_and_threads_do_not(adopted):
    corpus()

    def learned(**options):
        return [t.text for t in adopted.extend("corpus", add=12, dry_run=True, **options).tokens]

    assert learned(threads=1) == learned(threads=3)
    for folder, has_wombat in (("a", False), ("b", True)):
        assert ("wombat" in "".join(learned(weights={folder: 1000}))) == has_wombat


def test_two_stages_stay_two_and_the_counts_alone_give_merges(adopted):
    assert adopted.extend(texts=TEXTS, add=5, stages=2).stages == 2
    change = adopted.extend(add=5)
    assert (change.stages, sum(change.added.values())) == (2, 5)


@pytest.mark.parametrize("kind", ["llama-bpe", "llama-2"])
def test_copies_that_grew_apart_are_rebased(kind):
    ours = Store.adopt("ours.db", saved(kind))
    theirs = Store.open(shutil.copy("ours.db", "theirs.db"))
    ours.extend(texts=TEXTS, add=50)
    theirs.extend(texts=["the quokka of a quaint quay\n" * 3], add=12)
    joined = Tokenizer.load(ours.rebase(theirs, out="joined.db", remap="map.npy"))
    moved = np.load("map.npy")[Tokenizer.load(ours).encode(NEW_TEXT)]
    assert joined.original_ids(moved) == reference("original")(NEW_TEXT)
    assert joined.original_ids(joined.encode(NEW_TEXT)) == reference("original")(NEW_TEXT)
    other = Store.adopt("other.db", saved("gemma", "other"))
    with pytest.raises(VocabularyError, match="different tokenizers"):
        ours.rebase(other, out="no.db", remap="no.npy")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda c: c["model"].update(type="WordPiece"), "is WordPiece, and only BPE"),
        (lambda c: c.update(model={"unk_id": 0, "vocab": []}), "is Unigram, and only BPE"),
        (lambda c: c["model"].update(dropout=0.1), "the dropout 0.1"),
        (lambda c: c.update(normalizer={"type": "Lowercase"}), "the normalizer Lowercase"),
        (lambda c: c.update(pre_tokenizer={"type": "Whitespace"}), "pre-tokenizer: Whitespace"),
        (lambda c: c.update(pre_tokenizer=METASPACE | {"replacement": "_"}), "neither bytes nor"),
        (lambda c: c["pre_tokenizer"].update(add_prefix_space=True), "add_prefix_space"),
        (lambda c: c["model"]["vocab"].update(zzz=999), "no such gaps"),
        (lambda c: c["model"]["merges"].append(["no", "such"]), "tokenizers cannot load"),
        (lambda c: c["model"]["vocab"].update({"": 326}), "has an empty token, ID 326"),
        (lambda c: c.pop("model"), "is no whole tokenizer.json"),
    ],
)
def test_an_unfit_source_is_refused_with_the_cause_and_leaves_no_store(cli, change, cause):
    assert cause in cli("db", "adopt", saved("gpt-2", change=change), code=1).stderr
    assert [path.name for path in Path().iterdir()] == ["original"]


def test_a_missing_or_gated_source_and_a_missing_extra_are_named(cli, monkeypatch):
    def download(*_):
        raise type("GatedRepoError", (Exception,), {})

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert "is gated" in cli("db", "adopt", "maker/model", code=1).stderr
    assert "There is no a/b/c" in cli("db", "adopt", "a/b/c", code=1).stderr
    file = saved("gpt-2") / "tokenizer.json"
    assert "tokstage db adopt" in cli("db", "import", file, code=1).stderr
    assert "tokstage db adopt" in cli("db", "build", file, "--profile=adopted", code=2).stderr
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert "extra [adopt]" in cli("db", "adopt", file, code=1).stderr
    assert not Path("tokstage.db").exists()


def test_a_stale_tokenizer_file_beside_a_grown_export_is_refused(cli, adopted):
    adopted.extend(texts=TEXTS, add=5)
    Path("original/vocab.json").write_text("{}")
    assert "vocab.json" in cli("db", "export", "original", "--format=transformers", code=1).stderr
