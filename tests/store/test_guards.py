"""What the database itself refuses, from a client that knows nothing of tokstage."""

import sqlite3
from contextlib import closing

import pytest

from tests.support import BARE, rows
from tokstage import Store, Tokenizer
from tokstage.errors import StoreError

TABLES = {
    "id_allocations": "version",
    "characters": "id",
    "tokens": "text",
    "recipes": "part_id",
    "versions": "name",
}
# The store holds 5 specials, `o` 5, `x` 6 and `ox` 7.
WORD = "INSERT INTO id_allocations VALUES (8, 2, 'word', 2);"
CHAR = "INSERT INTO id_allocations VALUES (8, 1, 'char', 2);"
TEXT = "INSERT INTO tokens VALUES (8, 'xo');"
RECIPE = "INSERT INTO recipes VALUES (8, 0, 6), (8, 1, 5);"
CLOSE = "INSERT OR REPLACE INTO versions VALUES ({}, {}, NULL, 'exact/1', 2, {}, 'f', 'now');"


@pytest.fixture
def ox():
    return Store.build("ox.db", texts=["ox"], name="base", **BARE)


def attempt(store, script):
    with closing(sqlite3.connect(store.path)) as connection:
        connection.executescript(f"BEGIN; {script}; COMMIT")


def test_every_update_delete_and_replace_is_rejected(ox):
    before = ox.path.read_bytes()
    for table, column in TABLES.items():
        for script in (
            f"UPDATE {table} SET {column} = {column}",
            f"UPDATE OR REPLACE {table} SET {column} = 5",
            f"DELETE FROM {table}",
            f"DELETE FROM {table} WHERE {column} = (SELECT max({column}) FROM {table})",
            f"INSERT OR REPLACE INTO {table} SELECT * FROM {table} LIMIT 1",
            f"INSERT INTO {table} SELECT * FROM {table} WHERE 1 ON CONFLICT DO NOTHING",
        ):
            with pytest.raises(sqlite3.IntegrityError, match=table):
                attempt(ox, script)
    assert ox.path.read_bytes() == before


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("INSERT INTO id_allocations VALUES (9, 2, 'word', 2)", "next unused"),
        ("INSERT INTO id_allocations VALUES (-1, 2, 'word', 2)", "next unused"),
        ("INSERT INTO id_allocations VALUES (NULL, 2, 'word', 2)", "next unused"),
        ("INSERT INTO id_allocations VALUES (8, 2, 'word', 1)", "open version"),
        ("INSERT INTO id_allocations VALUES (8, 1, 'word', 2)", "CHECK"),
        ("INSERT INTO recipes VALUES (7, 2, 5)", "open version"),
        ("INSERT INTO recipes VALUES (8, 0, 5)", "open version"),
        ("INSERT INTO tokens VALUES (5, 'late')", "open version"),
        ("INSERT INTO characters VALUES (97, 7)", "open version"),
        (CHAR + "INSERT OR REPLACE INTO characters VALUES (111, 8)", "is taken"),
        (WORD + TEXT + "INSERT OR REPLACE INTO tokens VALUES (8, 'oo')", "is taken"),
        (WORD + TEXT + "INSERT INTO recipes VALUES (8, 1, 5)", "one position"),
        (WORD + TEXT + "INSERT INTO recipes VALUES (8, 0, 8)", "a part is a lower ID"),
        (WORD + TEXT + "INSERT INTO recipes VALUES (8, 0, 3)", "a part is a lower ID"),
        (WORD + TEXT + CLOSE.format(2, "NULL", 9), "needs its character, token and recipe"),
        (WORD + TEXT + RECIPE + CLOSE.format(3, "NULL", 9), "the next one"),
        (WORD + TEXT + RECIPE + CLOSE.format(2, "NULL", 8), "every ID so far"),
        (WORD + TEXT + RECIPE + CLOSE.format(2, "'base'", 9), "own name"),
        (
            WORD
            + TEXT
            + RECIPE
            + CLOSE.format(2, "NULL", 9)
            + "INSERT INTO recipes VALUES (8, 2, 5)",
            "open",
        ),
    ],
)
def test_gaps_reuse_and_late_rows_are_rejected(ox, script, message):
    with pytest.raises(sqlite3.IntegrityError, match=message):
        attempt(ox, script)
    assert Tokenizer.load(ox).vocab_size == 8


def test_a_version_that_another_client_left_open_is_reported(ox):
    attempt(ox, WORD)
    assert Tokenizer.load(ox).vocab_size == 8
    assert "There are 9 IDs, but the versions cover 8." in ox.verify()
    with pytest.raises(StoreError, match="closed no version"):
        ox.extend(texts=["yak"])


@pytest.mark.parametrize(
    ("table", "damage", "fault"),
    [
        ("tokens", "SELECT 1", "guard_tokens_update is missing"),
        ("recipes", "UPDATE recipes SET part_id = 5", "recipe of token 7 does not spell it"),
        ("tokens", "UPDATE tokens SET text = 'xo' WHERE id = 7", "do not match its fingerprint"),
        ("id_allocations", "UPDATE id_allocations SET id = 20 WHERE id = 7", "not dense"),
        (
            "id_allocations",
            "UPDATE id_allocations SET version = 2 WHERE id = 5",
            "wrong stage, version",
        ),
        ("versions", "UPDATE versions SET fingerprint = 'x' WHERE number = 1", "Version 1 "),
    ],
)
def test_verify_finds_what_was_done_without_the_guards(cli, ox, table, damage, fault):
    ox.extend(texts=["yak"])
    assert "is sound" in cli("db", "verify", "--db", ox.path).stdout
    rows(ox.path, f"DROP TRIGGER guard_{table}_update")
    rows(ox.path, damage)
    assert fault in cli("db", "verify", "--db", ox.path, code=1).stderr


def test_verify_reports_a_file_cut_short(cli, ox):
    ox.path.write_bytes(ox.path.read_bytes()[:-9000])
    assert "damaged" in cli("db", "verify", "--db", ox.path, code=1).stderr
