"""SQLAlchemy connections to a store. Each block is one transaction."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from sqlalchemy import Connection, NullPool, create_engine

from tokstage.store.connection import connect, damaged, explained, require_current, require_file

# Until this many pages are dirty (64 MiB), a writer leaves the file alone and readers go on.
_PAGES_HELD_BACK = 16_384
_UNFINISHED_VERSION = "SELECT max(id) >= (SELECT max(size) FROM versions) FROM id_allocations"


@contextmanager
def transaction(path: Path, *statements: str) -> Iterator[Connection]:
    """Runs `statements`, the last of which begins the transaction, and commits after the block.

    The driver's own BEGIN would take no lock and leave changes to the schema outside.
    """
    engine = create_engine("sqlite://", creator=lambda: connect(path), poolclass=NullPool)
    with engine.begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)
        yield connection


def driver_of(connection: Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.driver_connection)


@contextmanager
def opened(path: Path, *, write: bool = False) -> Iterator[Connection]:
    """A store of the current format. A writer waits its turn, and holds the lock throughout."""
    require_file(path)
    # SQLite also reads the number's lowest byte as off or on, so spilling is then turned on again.
    spilling = f"PRAGMA cache_spill = {_PAGES_HELD_BACK}", "PRAGMA cache_spill = ON"
    begin = (*spilling, "BEGIN IMMEDIATE") if write else ("BEGIN",)
    with explained(path), transaction(path, *begin) as connection:
        require_current(driver_of(connection), path)
        if write and connection.exec_driver_sql(_UNFINISHED_VERSION).scalar():
            raise damaged(path, "another program added IDs and closed no version over them")
        yield connection
