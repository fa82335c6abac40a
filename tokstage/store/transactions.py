"""Opens and upgrades a store with SQLAlchemy and Alembic, in one transaction each."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from sqlalchemy import Connection, NullPool, create_engine

from tokstage.errors import StoreError
from tokstage.store.connection import (
    connect,
    damaged,
    explained,
    require_current,
    require_file,
    revision_of,
)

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


def migrations_folder() -> Path:
    """Inside the package when it is installed, and beside it in a clone."""
    package = Path(__file__).parent.parent
    inside = package / "migrations"
    return inside if (inside / "env.py").exists() else package.parent / "migrations"


def run_revisions(connection: Connection, last: str = "head") -> None:
    from alembic import command  # which is slow to import
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(migrations_folder()).replace("%", "%%"))
    command.upgrade(config, last)


def guards_and_views(connection: Connection) -> dict[tuple[str, str], str]:
    """The SQL of each trigger and view, by its type and name."""
    query = "SELECT type, name, sql FROM sqlite_master WHERE type IN ('trigger', 'view')"
    return {(type, name): sql for type, name, sql in connection.exec_driver_sql(query)}


@contextmanager
def guards_lifted(connection: Connection) -> Iterator[None]:
    """Drops the triggers and views for the block. No other connection ever sees them gone."""
    saved = guards_and_views(connection)
    for type, name in saved:
        connection.exec_driver_sql(f'DROP {type} "{name}"')
    yield
    for sql in saved.values():
        connection.exec_driver_sql(sql)


def upgrade(path: Path) -> tuple[str, str]:
    """Applies any newer revisions in one transaction, and returns the formats before and after."""
    require_file(path)
    with explained(path), transaction(path, "BEGIN IMMEDIATE") as connection:
        before, guards = revision_of(driver_of(connection), path), guards_and_views(connection)
        run_revisions(connection)
        if lost := sorted(name for _, name in guards.keys() - guards_and_views(connection).keys()):
            raise StoreError(
                f"Upgrading {path} would lose {', '.join(lost)}. Nothing changed; "
                "this is a fault in the migration, so please report it."
            )
        return before, revision_of(driver_of(connection), path)
