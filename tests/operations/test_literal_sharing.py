"""Files, lineage and rebasing, where recipes nest and a token is its bytes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support import PLAYING, ROOT, STORY, literal_with, rows
from tokstage import Store, Tokenizer
from tokstage.errors import VocabularyError
from tokstage.formats.vocabulary_file import serialize

FIXTURES = ROOT / "tests" / "fixtures"
A, AB = 133 + ord("a"), 261


def save(name, *entries):
    Path(name).write_bytes(serialize(literal_with("ab").extended(entries, 3)))
    return name


def test_lineage_follows_compositions_to_any_depth():
    nested = [("composition", (id, A)) for id in range(AB, AB + 100)]
    store = Store.import_file("a.db", save("a.jsonl", *nested))
    query = "SELECT depth, path, part, part_stage FROM lineage WHERE token = '{}' ORDER BY path"
    assert rows("a.db", query.format("abaa")) == [
        (1, "0000", "aba", 3),
        (2, "0000.0000", "ab", 2),
        (3, "0000.0000.0000", "a", 1),
        (3, "0000.0000.0001", "b", 1),
        (2, "0000.0001", "a", 1),
        (1, "0001", "a", 1),
    ]
    deepest = store.sql(query.format("ab" + "a" * 100)).rows
    assert "".join(part for _, _, part, stage in deepest if stage == 1) == "ab" + "a" * 100
    assert max(deepest)[0] == 101
    assert store.lineage("abaa")[0].parts[0].parts[0].text == "ab"
    plan = rows("a.db", "EXPLAIN QUERY PLAN " + query.format("abaa"))
    assert any("ix_tokens_text" in step for *_, step in plan)
    assert store.verify() == []


@pytest.mark.parametrize(
    ("entries", "fault"),
    [
        ([("piece", "ab")], "repeats token 261"),
        ([("composition", (A, A + 1))], "writes the same bytes as token 261"),
        ([("piece", "a" * 129)], "is longer than 128 bytes"),
        ([("piece", "a" * 65), ("composition", (262, 262))], "is longer than 128 bytes"),
        ([("composition", (A, 133))], "holds a NUL"),
        ([("word", "ba")], "is a word without its space"),
        ([("byte", 128)], "repeats token 5"),
        ([("byte", 97)], "must be the byte 128"),
    ],
)
def test_a_file_that_breaks_the_contract_is_refused_with_its_line(entries, fault):
    id = AB + len(entries)
    with pytest.raises(VocabularyError, match=f"a.jsonl, line {id + 4}: token {id} {fault}"):
        Tokenizer.load(save("a.jsonl", *entries))


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ('"text":"aba"', '"text":"abb"', "line 266: token 262 was edited"),
        ('"recipe":[261,230]', '"recipe":[261,5]', "line 266: token 262 has a byte as a part"),
        ('"recipe":[261,230]', '"recipe":[4,261]', "line 266: token 262 has a special as a part"),
        ('"text":"ab"', '"text":"a\\ud800"', "line 264: token 261 holds a NUL or a lone surrogate"),
        ('"text":"ab"', '"text":"aé"', "line 264: token 261 uses 'é', which has no lower ID"),
        (
            '"text":"q"',
            '"text":"é"',
            "line 263: token 261 is missing: no token writes the byte 113",
        ),
        ('"byte":200', '"byte":201', "line 79: token 77 must be the byte 200"),
    ],
)
def test_an_edited_file_is_refused_with_its_line(cli, old, new, fault):
    file = Path(save("a.jsonl", ("composition", (AB, A))))
    file.write_text(file.read_text().replace(old, new))
    assert fault in cli("db", "import", file, code=1).stderr
    assert not Path("tokstage.db").exists()


def test_a_rebase_knows_a_token_by_its_bytes_whatever_its_recipe():
    ours = save("a.jsonl", ("composition", (AB, A)), ("composition", (262, 262)))
    theirs = save("b.jsonl", ("piece", "ba"), ("composition", (A, 262)))
    joined = Store.import_file("a.db", ours).rebase(theirs, out="new.db", remap="map.npy")
    assert np.load("map.npy")[AB:].tolist() == [AB, 263, 264]
    assert Tokenizer.load(joined).token(264)[3:] == ("abaaba", (263, 263))
    assert joined.verify() == []


def test_a_store_is_shared_compared_reported_and_sharded(cli):
    Path("a.txt").write_text(PLAYING * 2)
    cli("db", "build", "a.txt", "--profile=literal", "--vocab-size=370", "--name=base")
    cli("db", "extend", "-", "--add=9", input=STORY * 2)
    cli("db", "export", "a.jsonl")
    cli("db", "import", "a.jsonl", "--db=b.db")
    old, new = Tokenizer.load("b.db", "base"), Tokenizer.load("b.db")
    assert new.fingerprint == Store.open("tokstage.db").info().fingerprint
    tokens = Store.open("b.db").diff("base").tokens
    assert [old.decode(token.old_ids) for token in tokens] == [token.text for token in tokens] != []
    assert cli("decode", input=cli("encode", "a.txt").stdout).stdout == PLAYING * 2
    figures = json.loads(cli("report", "a.txt", "--json").stdout)["corpus"]
    manifest = json.loads(cli("shard", "a.txt", "--out=s", "--json").stdout)["splits"]["train"]
    assert (figures["ids"] + 1, figures["bytes"]) == (manifest["tokens"], manifest["bytes"])


def test_a_store_of_format_1_is_read_and_extended_without_an_upgrade():
    store = Store.open(shutil.copy(FIXTURES / "format-1-three-stages.db", "old.db"))
    lineage = "SELECT * FROM lineage ORDER BY token_id, path"
    assert store.extend(texts=["Quixotic quizzes"], add=30).new_version
    before = store.sql(lineage), store.sql("SELECT * FROM vocabulary")
    assert (store.verify(), Store.upgrade(store)) == ([], ("0001", "0004"))
    assert (store.sql(lineage), store.sql("SELECT * FROM vocabulary")) == before
