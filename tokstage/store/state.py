"""What a change needs to know of a store: its tokens, runs and counts."""

import json
import sqlite3
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, select

from tokstage.corpus.reader import Receipt
from tokstage.counts.counts import Counts
from tokstage.engine.reference.counting import pack_rows
from tokstage.errors import StoreError
from tokstage.store import schema
from tokstage.store.checksums import changed_tables
from tokstage.store.connection import damaged
from tokstage.store.loading import read_vocabulary
from tokstage.store.queries import has_partial_counts, stored_rules
from tokstage.store.transactions import driver_of, opened
from tokstage.store.writing import Run
from tokstage.vocabulary import Vocabulary

_BLOCK_ROWS = 10_000
_UNITS = """
SELECT CASE text WHEN '' THEN char(0) ELSE text END, starts_word, count
FROM word_frequencies ORDER BY text, starts_word
"""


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

    @property
    def driver(self) -> sqlite3.Connection:
        return driver_of(self.connection)

    @cached_property
    def counts(self) -> Counts:
        """The totals, checked against their checksums."""
        units = StoredUnits(self.connection, self.path)
        if names := changed_tables(self.driver, units):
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
