"""What a change needs to know of a store: its tokens, runs and counts, and their checksums."""

import json
import struct
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Connection, insert, inspect, select

from tokstage.corpus.reader import Receipt
from tokstage.counts.counts import Counts, Tally
from tokstage.engine.reference.counting import pack_rows
from tokstage.errors import StoreError
from tokstage.store import schema
from tokstage.store.connection import damaged
from tokstage.store.loading import read_vocabulary
from tokstage.store.queries import has_partial_counts, stored_rules
from tokstage.store.transactions import driver_of, opened
from tokstage.vocabulary import Vocabulary

_BLOCK_ROWS = 10_000
_UNITS = """
SELECT CASE text WHEN '' THEN char(0) ELSE text END, starts_word, count
FROM word_frequencies ORDER BY text, starts_word
"""
_SMALL_TABLES = (schema.character_frequencies, schema.runs, schema.sources)


class Run(NamedTuple):
    """One command that changed the store."""

    action: str
    settings: dict[str, Any]
    target_size: int | None = None
    target_words: int | None = None
    receipts: Sequence[Receipt] = ()
    """What it counted."""


@dataclass(frozen=True)
class State:
    """What a store holds as a transaction begins."""

    connection: Connection
    path: Path
    vocabulary: Vocabulary
    runs: list[Run]
    """The oldest first."""
    rules: dict[str, Any]
    has_partial_counts: bool

    @cached_property
    def counts(self) -> Counts:
        """The totals, checked against their checksums."""
        units = StoredUnits(self.connection, self.path)
        if names := changed_tables(self.connection, units):
            raise StoreError(
                f"{self.path} is damaged: {names[0]} does not match its checksum. Restore it from "
                "a copy. If you changed that table on purpose, also run DELETE FROM checksums."
            )
        rows = self.connection.execute(select(schema.character_frequencies))
        with _as_damage(self.path):
            return Counts(units, Counter({chr(point): count for point, count in rows}))


@contextmanager
def opened_state(path: Path, *, write: bool = False) -> Iterator[State]:
    with opened(path, write=write) as connection:
        vocabulary = read_vocabulary(driver_of(connection), path)
        runs, rules = stored_runs(connection, path), stored_rules(connection)
        yield State(connection, path, vocabulary, runs, rules, has_partial_counts(connection))


@dataclass(frozen=True)
class StoredUnits:
    """The counts of units. They are read as needed, so only within this transaction."""

    connection: Connection
    path: Path

    def __iter__(self) -> Iterator[bytes]:
        cursor = driver_of(self.connection).execute(_UNITS)
        while rows := cursor.fetchmany(_BLOCK_ROWS):
            with _as_damage(self.path):
                block = pack_rows(rows)
            yield block


def stored_runs(connection: Connection, path: Path) -> list[Run]:
    runs: dict[int, Run] = {}
    receipts: dict[int, list[Receipt]] = {}
    with _as_damage(path):
        for row in connection.execute(select(schema.runs).order_by(schema.runs.c.id)):
            settings, own = json.loads(row.settings), receipts.setdefault(row.id, [])
            runs[row.id] = Run(row.action, settings, row.target_size, row.target_words, own)
        for row in connection.execute(select(schema.sources).order_by(schema.sources.c.id)):
            receipts[row.run_id].append(Receipt(row.path, row.size, row.sha256, row.documents))
    return list(runs.values())


@contextmanager
def _as_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, struct.error) as error:
        raise damaged(path, "what it counted cannot be read") from error


def seal(connection: Connection, units: Tally) -> None:
    """Ends a change. `units` is what `word_frequencies` now holds.

    The checksums are of the tables that no fingerprint covers, yet that decide the next extension.
    """
    if _can_hold_checksums(connection):
        found = _computed_checksums(connection, units).items()
        rows = [{"table_name": name, "crc32": crc} for name, crc in found]
        connection.execute(insert(schema.checksums).prefix_with("OR REPLACE"), rows)


def is_sealed(connection: Connection) -> bool:
    return bool(_stored_checksums(connection))


def changed_tables(connection: Connection, units: Tally) -> list[str]:
    stored = _stored_checksums(connection)
    found = _computed_checksums(connection, units) if stored else {}
    return [name for name, crc in found.items() if stored.get(name) != crc]


def _can_hold_checksums(connection: Connection) -> bool:
    """Format 1 cannot."""
    return inspect(connection).has_table(schema.checksums.name)


def _stored_checksums(connection: Connection) -> dict[str, int]:
    if not _can_hold_checksums(connection):
        return {}
    return {name: crc for name, crc in connection.execute(select(schema.checksums))}  # noqa: C416


def _computed_checksums(connection: Connection, units: Tally) -> dict[str, int]:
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
