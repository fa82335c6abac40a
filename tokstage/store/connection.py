"""Opens a store with the standard driver, and turns SQLite's failures into messages."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePath
from typing import Any, Self, TypeVar
from urllib.parse import quote_from_bytes

from tokstage.errors import StoreError

REVISION = "0004"
"""The newest revision in `migrations/`. Revisions are numbered, so they compare as text."""
_USED_AS_THEY_ARE = {"0004": ["0001", "0002", "0003"]}
"""For a revision, the older formats that its release reads and extends without an upgrade."""
BUSY_SECONDS = 30.0
_TURN_SECONDS = 0.05

Result = TypeVar("Result")

_RESTORE = "Restore it from a copy, or import an exported vocabulary file into a new store."
_NOT_A_STORE = (
    "is not a tokstage store. Check --db, or make one with `tokstage db build` "
    "or `tokstage db import`."
)
_EXPLANATIONS = {
    "BUSY": "is locked by another program. Try again when that has finished.",
    "NOTADB": _NOT_A_STORE,
    "CORRUPT": f"is damaged. {_RESTORE}",
    "FULL": "could not be written: the disk is full. Nothing changed; make room and try again.",
    "IOERR": "could not be read or written. Nothing changed; check that the disk has room.",
    "READONLY": "is read-only, or its folder is. Copy it, with any -journal file, elsewhere.",
    "MOVED": "was replaced while this command waited for it. Nothing changed; run it again.",
    "CANTOPEN": "cannot be opened. Check the permissions of the file and its folder.",
}


class _Cursor(sqlite3.Cursor):
    def execute(self, *arguments: Any) -> Self:
        return _patiently(super().execute, *arguments)


class _Connection(sqlite3.Connection):
    def cursor(self, factory: Any = _Cursor) -> Any:
        return super().cursor(factory)

    def execute(self, *arguments: Any) -> Any:
        return self.cursor().execute(*arguments)

    def commit(self) -> None:
        _patiently(super().commit)


def _patiently(call: Callable[..., Result], *arguments: Any) -> Result:
    """Waits for a lock in short turns, because SQLite's own wait is deaf to Ctrl-C."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            return call(*arguments)
        except UnicodeDecodeError as error:  # SQLite's message quotes a damaged schema
            raise sqlite3.DatabaseError(f"Could not decode: {error}") from error
        except sqlite3.OperationalError as error:
            if _code_of(error) != "BUSY" or time.monotonic() > deadline:
                raise


def connect(path: Path) -> sqlite3.Connection:
    """Never creates a file. Asks for write access, which undoing a crashed write needs, but
    SQLite settles for reading where it must."""
    uri = f"{uri_of(path.absolute())}?mode=rw"
    return sqlite3.connect(
        uri, uri=True, timeout=_TURN_SECONDS, isolation_level=None, factory=_Connection
    )


def uri_of(path: PurePath) -> str:
    """SQLite takes no host in a URI, so the server of a UNC path goes into the path."""
    name = path.as_posix()
    start = "file://" if name.startswith("/") else "file:///"
    return start + quote_from_bytes(os.fsencode(name), safe="/:")


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Raises `StoreError` in place of the driver's errors, bare or wrapped by SQLAlchemy."""
    try:
        yield
    except Exception as error:
        cause = getattr(error, "orig", error)
        if not isinstance(cause, sqlite3.Error):
            raise
        unknown = f"is damaged or was changed by another program: {cause}. {_RESTORE}"
        raise StoreError(f"{path} {_EXPLANATIONS.get(_code_of(cause), unknown)}") from error


def _code_of(error: sqlite3.Error) -> str:
    if str(error).startswith("Could not decode"):  # the driver met text that is not UTF-8
        return "CORRUPT"
    name = str(getattr(error, "sqlite_errorname", "SQLITE_ERROR"))
    return "MOVED" if name == "SQLITE_READONLY_DBMOVED" else name.split("_")[1]


def damaged(path: Path, fault: str) -> StoreError:
    return StoreError(f"{path} is damaged: {fault}. {_RESTORE}")


def require_file(path: Path) -> None:
    if path.is_dir():
        raise StoreError(f"{path} is a folder. Name the store's file with --db.")
    if not path.exists():
        raise StoreError(
            f"There is no store or vocabulary file at {path}. Check the path, name one with "
            "--db, or build one with `tokstage db build CORPUS`."
        )


def is_database(path: Path) -> bool:
    """Asks SQLite, because closing a plain handle to the file would drop this process's locks."""
    with explained(path), closing(connect(path)) as connection:
        try:
            connection.execute("PRAGMA schema_version")
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname == "SQLITE_NOTADB":
                return False
            raise
    return True


def revision_of(connection: sqlite3.Connection, path: Path) -> str:
    """The store's format, which is this release's or an older one."""
    tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    if not {"alembic_version", "id_allocations"} <= tables:
        raise StoreError(f"{path} {_NOT_A_STORE}")
    (revision,) = connection.execute("SELECT max(version_num) FROM alembic_version").fetchone()
    if revision is None:
        raise damaged(path, "it does not name its format")
    if revision > REVISION:
        raise StoreError(
            f"{path} has format {revision}, from a newer release; this one reads up to "
            f"{REVISION}. Upgrade tokstage."
        )
    return str(revision)


def require_current(connection: sqlite3.Connection, path: Path) -> None:
    revision = revision_of(connection, path)
    if revision not in (REVISION, *_USED_AS_THEY_ARE.get(REVISION, ())):
        raise StoreError(f"{path} has the older format {revision}. Run `tokstage db upgrade`.")


@contextmanager
def snapshot(path: Path) -> Iterator[sqlite3.Connection]:
    """A connection that sees the store as it is now, whatever is committed meanwhile."""
    require_file(path)
    with explained(path), closing(connect(path)) as connection:
        connection.execute("BEGIN")
        require_current(connection, path)
        yield connection


def can_retire(connection: sqlite3.Connection) -> bool:
    """Formats 1 and 2 have no place for retirements, or for a version's details."""
    return has_table(connection, "retirements")


def has_table(connection: sqlite3.Connection, name: str) -> bool:
    query = "SELECT count(*) FROM sqlite_master WHERE type = 'table' AND name = ?"
    return bool(connection.execute(query, (name,)).fetchone()[0])
