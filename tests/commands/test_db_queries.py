import csv
import io
import json

import pytest

from tests.support import BARE, files_here
from tokstage import Store

HOSTILE = ["[/bold]", "\x1b[2J", "</script>", "=1+1", "'; --"]


@pytest.fixture
def grown():
    """Version 1 has ` ` 5, `.` 6, `o` 7, `x` 8 and the word `ox` 9; version 2 the piece `ox` 10."""
    store = Store.build("tokstage.db", texts=["ox ox.ox"], words=1, **BARE)
    store.extend(add=1, name="more")
    return store


def test_lineage_draws_every_token_with_that_text(cli, grown):
    assert cli("lineage", "ox").stdout.splitlines()[:4] == [
        "ox  (word 9, version 1, seen 2 times as a whole word)",
        "├─ o  (char 7, version 1, seen 3 times)",
        "└─ x  (char 8, version 1, seen 3 times)",
        "ox  (piece 10, version 2, seen 1 time as a whole word)",
    ]
    assert [tree["id"] for tree in json.loads(cli("lineage", "ox", "--at=1", "--json").stdout)] == [
        9
    ]
    assert cli("lineage", "--id=5").stdout == cli("lineage", " ").stdout
    assert "no token 'yak'" in cli("lineage", "yak", code=1).stderr
    assert "from 0 to 9" in cli("lineage", "--id=10", "--at=1", code=1).stderr
    assert "either" in cli("lineage", code=2).stderr


@pytest.mark.parametrize("condition", ["token_id = 9", "token = 'ox'"])
def test_a_lineage_lookup_scans_nothing(grown, condition):
    plan = grown.sql(f"EXPLAIN QUERY PLAN SELECT * FROM lineage WHERE {condition}").rows
    steps = [row[-1] for row in plan]
    assert any(step.startswith("SEARCH") for step in steps)
    scanned = {step.replace("TABLE ", "").split()[1] for step in steps if step.startswith("SCAN")}
    assert scanned <= {
        "below",
        "p",
        "json_each",
        "SUBQUERY",
    }  # one token's own parts, never a table


def test_diff_gives_each_new_token_its_older_ids(cli, grown):
    grown.extend(texts=["y"], specials=["oo"])
    tokens = json.loads(cli("db", "diff", 1, 3, "--json").stdout)["tokens"]
    assert [(t["id"], t["text"], t["old_ids"]) for t in tokens] == [
        (10, "ox", [7, 8]),
        (11, "oo", [4, 7, 7]),
        (12, "y", [1]),
    ]
    new = json.loads(cli("db", "diff", 1, "--json").stdout)["new"]
    assert new.items() <= json.loads(cli("db", "info", "--json").stdout).items()
    assert "1 new ID" in cli("db", "diff", 1, "more").stdout
    assert "older one first" in cli("db", "diff", 2, 1, code=2).stderr


def test_at_works_on_everything_that_reads(cli, grown):
    def ask(*command):
        return json.loads(cli(*command, "--at=1", "--json").stdout)

    assert ask("db", "info")["vocab_size"] == 10
    assert len(ask("db", "log")) == 1
    assert [unit["id"] for unit in ask("db", "top")] == [9, 6, None]
    assert ask("db", "sql", "SELECT max(token_id) AS id FROM lineage") == [{"id": 9}]
    assert ask("db", "verify") == {"ok": True, "faults": [], "unchecked": []}
    assert ask("encode", "--text=.ox") == [token["id"] for token in ask("show", ".ox")] == [6, 7, 8]
    assert "not an ID" in cli("decode", "--at=1", input="10", code=1).stderr


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM word_frequencies",
        "DROP TRIGGER guard_tokens_update",
        "PRAGMA query_only = OFF",
        "PRAGMA journal_mode = WAL",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'other.db'",
        "COMMIT",
        "SELECT 1; DELETE FROM sources",
        "SELEKT",
    ],
)
def test_sql_changes_nothing(cli, store, query):
    before = files_here()
    assert "query" in cli("db", "sql", query, code=1).stderr
    assert files_here() == before


def test_hostile_tokens_stay_text_in_tables_csv_json_and_sql(cli):
    store = Store.build("tokstage.db", texts=["a"], specials=HOSTILE)
    query = "SELECT text FROM vocabulary WHERE id BETWEEN 5 AND 9"
    shown = ["text", "[/bold]", r'"\x1b[2J"', "</script>", "=1+1", "'; --"]
    assert cli("db", "sql", query).stdout.splitlines() == shown
    assert [row["text"] for row in json.loads(cli("db", "sql", query, "--json").stdout)] == HOSTILE
    cells = [cell for (cell,) in csv.reader(io.StringIO(cli("db", "sql", query, "--csv").stdout))]
    assert cells == ["text", *HOSTILE[:3], "'=1+1", HOSTILE[4]]
    assert [store.lineage(text)[0].text for text in HOSTILE] == HOSTILE


def test_sql_keeps_columns_that_share_a_name_and_shows_blobs(cli, store):
    printed = cli("db", "sql", "SELECT 1 AS a, x'ff' AS a, NULL AS b", "--json").stdout
    assert json.loads(printed) == [{"a": 1, "a:1": "ff", "b": None}]
