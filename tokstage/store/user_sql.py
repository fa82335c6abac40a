"""Runs a user's own SQL on a store, where it can only read."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from tokstage.errors import StoreError
from tokstage.store.connection import can_retire, snapshot
from tokstage.store.loading import read_versions
from tokstage.vocabulary import VersionRef, find_version

# The column that says which version a row belongs to, by the ID in it.
_ID_COLUMNS = {
    "id_allocations": "id",
    "characters": "id",
    "tokens": "id",
    "recipes": "token_id",
    "vocabulary": "id",
    "lineage": "token_id",
}
_READING_PRAGMAS = ("table_info", "table_xinfo", "index_list", "index_info", "foreign_key_list")
_STEPS_BETWEEN_SIGNAL_CHECKS = 100_000


class Rows(NamedTuple):
    columns: list[str]
    rows: list[tuple[Any, ...]]


@contextmanager
def running_query(
    path: Path, query: str, parameters: Sequence[Any] | Mapping[str, Any], at: VersionRef
) -> Iterator[tuple[list[str], Iterator[tuple[Any, ...]]]]:
    """The columns' names, and the rows as they are found."""
    with snapshot(path) as connection:
        if at is not None:
            _hide_later_versions(connection, path, at)
        connection.execute("PRAGMA query_only = ON")
        connection.set_authorizer(_authorize)
        connection.set_progress_handler(lambda: 0, _STEPS_BETWEEN_SIGNAL_CHECKS)
        connection.text_factory = lambda data: data.decode(errors="replace")
        with _explained():
            cursor = connection.execute(query, parameters)
        yield [column[0] for column in cursor.description or ()], _rows(cursor)


def _rows(cursor: sqlite3.Cursor) -> Iterator[tuple[Any, ...]]:
    with _explained():
        yield from iter(cursor.fetchone, None)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, ValueError) as error:
        code = getattr(error, "sqlite_errorname", "")
        if code == "SQLITE_INTERRUPT":  # Ctrl-C arrived in the progress handler
            raise KeyboardInterrupt from None
        if code in ("SQLITE_AUTH", "SQLITE_READONLY"):
            raise StoreError("A query can only read. Write one SELECT statement.") from None
        raise StoreError(
            f"The query failed: {str(error).rstrip('.')}. The views `vocabulary` and "
            "`lineage` and the tables are listed in docs/formats.md."
        ) from None


def _hide_later_versions(connection: sqlite3.Connection, path: Path, at: VersionRef) -> None:
    """A temporary view takes precedence over a table or view of the same name."""
    version = find_version(read_versions(connection, path), at)
    conditions = {name: f"{column} < {version.size:d}" for name, column in _ID_COLUMNS.items()}
    conditions["versions"] = f"number <= {version.number:d}"
    if can_retire(connection):
        later = ("retirements", "retired", "version_details")
        conditions |= dict.fromkeys(later, f"version <= {version.number:d}")
    for name, condition in conditions.items():
        connection.execute(
            f"CREATE TEMP VIEW {name} AS SELECT * FROM main.{name} WHERE {condition}"
        )


def _authorize(action: int, subject: str | None, *_: str | None) -> int:
    """`query_only` stops writes. This stops what could undo it or touch another file."""
    if action == sqlite3.SQLITE_PRAGMA:
        allowed = (subject or "").lower() in _READING_PRAGMAS
    else:
        allowed = action not in (sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_TRANSACTION)
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY
