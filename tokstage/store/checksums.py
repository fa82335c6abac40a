"""Checksums of the tables that no fingerprint covers, yet that decide the next extension."""

import sqlite3
import zlib
from collections.abc import Iterable

from tokstage.counts.counts import Tally
from tokstage.store.connection import has_table

_SMALL_TABLES = {
    "character_frequencies": "code_point, count",
    "runs": "id, action, version, target_size, target_words, settings, created_at",
    "sources": "id, run_id, path, size, sha256, documents",
}


def seal(connection: sqlite3.Connection, units: Tally) -> None:
    """Ends a change. `units` is what `word_frequencies` now holds. Format 1 has no checksums."""
    if has_table(connection, "checksums"):
        statement = "INSERT OR REPLACE INTO checksums (table_name, crc32) VALUES (?, ?)"
        connection.executemany(statement, _computed(connection, units).items())


def is_sealed(connection: sqlite3.Connection) -> bool:
    return bool(_stored(connection))


def changed_tables(connection: sqlite3.Connection, units: Tally) -> list[str]:
    stored = _stored(connection)
    found = _computed(connection, units) if stored else {}
    return [name for name, crc in found.items() if stored.get(name) != crc]


def _stored(connection: sqlite3.Connection) -> dict[str, int]:
    if not has_table(connection, "checksums"):
        return {}
    return dict(connection.execute("SELECT table_name, crc32 FROM checksums"))


def _computed(connection: sqlite3.Connection, units: Tally) -> dict[str, int]:
    found = {"word_frequencies": _crc32(units)}
    for table, columns in _SMALL_TABLES.items():
        rows = connection.execute(f"SELECT {columns} FROM {table} ORDER BY 1")
        found[table] = _crc32(ascii(row).encode() for row in rows)
    return found


def _crc32(blocks: Iterable[bytes]) -> int:
    crc = 0
    for block in blocks:
        crc = zlib.crc32(block, crc)
    return crc
