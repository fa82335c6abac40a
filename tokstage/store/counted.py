"""Reads back what a store has counted."""

import json
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection, select

from tokstage.corpus.reader import Receipt
from tokstage.counts.counts import Counts, Tally
from tokstage.engine.reference.records import pack_rows
from tokstage.store import schema
from tokstage.store.checksums import require_unchanged
from tokstage.store.connection import damaged
from tokstage.store.transactions import driver_of
from tokstage.store.writing import Run

_BLOCK_ROWS = 10_000
_UNITS = """
SELECT CASE text WHEN '' THEN char(0) ELSE text END, starts_word, count
FROM word_frequencies ORDER BY text, starts_word
"""


@dataclass(frozen=True)
class _StoredUnits:
    connection: Connection
    path: Path

    def __iter__(self) -> Iterator[bytes]:
        cursor = driver_of(self.connection).execute(_UNITS)
        while rows := cursor.fetchmany(_BLOCK_ROWS):
            with _as_damage(self.path):
                block = pack_rows(rows)
            yield block


def stored_units(connection: Connection, path: Path) -> Tally:
    """They are read as needed, so only within this transaction."""
    return _StoredUnits(connection, path)


def stored_counts(connection: Connection, path: Path) -> Counts:
    """The totals, checked against their checksums."""
    units = stored_units(connection, path)
    require_unchanged(connection, path, units)
    rows = connection.execute(select(schema.character_frequencies))
    with _as_damage(path):
        return Counts(units, Counter({chr(point): count for point, count in rows}))


def stored_runs(connection: Connection, path: Path) -> list[tuple[Run, list[Receipt]]]:
    """Each run and what it counted, oldest first."""
    runs: dict[int, tuple[Run, list[Receipt]]] = {}
    with _as_damage(path):
        for row in connection.execute(select(schema.runs).order_by(schema.runs.c.id)):
            run = Run(row.action, json.loads(row.settings), row.target_size, row.target_words)
            runs[row.id] = run, []
        for row in connection.execute(select(schema.sources).order_by(schema.sources.c.id)):
            runs[row.run_id][1].append(Receipt(row.path, row.size, row.sha256, row.documents))
    return list(runs.values())


@contextmanager
def _as_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, struct.error) as error:
        raise damaged(path, "what it counted cannot be read") from error
