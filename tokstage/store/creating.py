"""Makes a new store. Importing Alembic and running its history would add a third to a small
build, so this runs `newest.sql`, which is what that history leaves."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tokstage.files import draft_of
from tokstage.store.connection import connect, explained

SCRIPT = Path(__file__).with_name("newest.sql")
ONCE_FILLED = "-- Once the tables are filled:\n"


@contextmanager
def new_store(path: Path, *, replace: bool = False) -> Iterator[sqlite3.Connection]:
    """An empty store to fill, which appears at `path` only if the block succeeds."""
    with draft_of(path, replace=replace) as draft, store_in(draft, path) as connection:
        yield connection


@contextmanager
def store_in(draft: Path, path: Path) -> Iterator[sqlite3.Connection]:
    """The draft of `path` is private, so it needs no journal, and no guard to slow the load."""
    tables, rest = SCRIPT.read_text(encoding="utf-8").split(ONCE_FILLED)
    with explained(path), closing(connect(draft)) as connection:
        connection.executescript(
            f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN; {tables}"
        )
        yield connection
        connection.executescript(f"BEGIN; {rest} COMMIT;")  # it first commits what came before
