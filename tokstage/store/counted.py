"""Reads back what a store has counted."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import Connection, select

from tokstage.corpus.reader import Receipt
from tokstage.counts.counts import Counts
from tokstage.engine.reference.records import pack_rows
from tokstage.store import schema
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

    def __iter__(self) -> Iterator[bytes]:
        cursor = driver_of(self.connection).execute(_UNITS)
        while rows := cursor.fetchmany(_BLOCK_ROWS):
            yield pack_rows(rows)


def stored_counts(connection: Connection) -> Counts:
    """The totals. Their units are read as needed, so only within this transaction."""
    rows = connection.execute(select(schema.character_frequencies))
    return Counts(_StoredUnits(connection), Counter({chr(point): count for point, count in rows}))


def stored_runs(connection: Connection) -> list[tuple[Run, list[Receipt]]]:
    """Each run and what it counted, oldest first."""
    runs: dict[int, tuple[Run, list[Receipt]]] = {}
    for row in connection.execute(select(schema.runs).order_by(schema.runs.c.id)):
        run = Run(row.action, json.loads(row.settings), row.target_size, row.target_words)
        runs[row.id] = run, []
    for row in connection.execute(select(schema.sources).order_by(schema.sources.c.id)):
        runs[row.run_id][1].append(Receipt(row.path, row.size, row.sha256, row.documents))
    return list(runs.values())
