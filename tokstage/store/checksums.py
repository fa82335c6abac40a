"""Checksums of the tables that no fingerprint covers, yet that decide the next extension."""

import zlib
from collections.abc import Iterable
from pathlib import Path

from sqlalchemy import Connection, insert, inspect, select

from tokstage.counts.counts import Tally
from tokstage.errors import StoreError
from tokstage.store import schema

_SMALL_TABLES = (schema.character_frequencies, schema.runs, schema.sources)


def seal(connection: Connection, units: Tally) -> None:
    """Ends a change. `units` is what `word_frequencies` now holds."""
    if _can_hold_them(connection):
        found = _computed(connection, units).items()
        rows = [{"table_name": name, "crc32": crc} for name, crc in found]
        connection.execute(insert(schema.checksums).prefix_with("OR REPLACE"), rows)


def is_sealed(connection: Connection) -> bool:
    return bool(_stored(connection))


def changed_tables(connection: Connection, units: Tally) -> list[str]:
    stored = _stored(connection)
    found = _computed(connection, units) if stored else {}
    return [name for name, crc in found.items() if stored.get(name) != crc]


def require_unchanged(connection: Connection, path: Path, units: Tally) -> None:
    if names := changed_tables(connection, units):
        raise StoreError(
            f"{path} is damaged: {names[0]} does not match its checksum. Restore it from a copy. "
            "If you changed that table on purpose, also run DELETE FROM checksums."
        )


def _can_hold_them(connection: Connection) -> bool:
    """Format 1 cannot."""
    return inspect(connection).has_table(schema.checksums.name)


def _stored(connection: Connection) -> dict[str, int]:
    if not _can_hold_them(connection):
        return {}
    return {name: crc for name, crc in connection.execute(select(schema.checksums))}  # noqa: C416


def _computed(connection: Connection, units: Tally) -> dict[str, int]:
    found = {schema.word_frequencies.name: _crc32(units)}
    for table in _SMALL_TABLES:
        rows = connection.execute(select(table).order_by(*table.primary_key))
        found[table.name] = _crc32(ascii(tuple(row)).encode() for row in rows)
    return found


def _crc32(blocks: Iterable[bytes]) -> int:
    crc = 0
    for block in blocks:
        crc = zlib.crc32(block, crc)
    return crc
