"""Adds rows to a store, within the caller's transaction."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain, repeat
from typing import Any

from sqlalchemy import Connection, Table, insert

from tokstage.counts.counts import Counts, columns_of
from tokstage.errors import StoreError, VocabularyError
from tokstage.store import schema
from tokstage.store.connection import can_retire
from tokstage.store.state import Run, State, seal
from tokstage.store.transactions import driver_of
from tokstage.vocabulary import STAGE_OF, UNK, Version, Vocabulary
from tokstage.vocabulary.validation import fault_since

# Many rows a statement go in several times faster than one. Old SQLite takes 999 values.
_VALUES_PER_STATEMENT = 960
_ADD_TO_COUNT = "DO UPDATE SET count = count + excluded.count"


def commit(
    connection: Connection,
    vocabulary: Vocabulary,
    runs: Sequence[Run],
    counts: Counts | None = None,
    notes: Mapping[int, str | None] | None = None,
    onto: State | None = None,
) -> None:
    """The one way to change a store: its new versions, counts and runs, then its checksums.

    `notes` go by version. `onto` is the store as this transaction found it, unless it is new.
    """
    counts = counts or Counts()
    stored = len(onto.vocabulary.versions) if onto else 0
    # A store's counts are checked here, before any write, and read again as they are sealed.
    units = onto.counts.units if onto else counts.units
    _append_versions(connection, vocabulary, stored, notes or {})
    _add_counts(connection, counts)
    for run in runs:
        _record_run(connection, run, vocabulary.version.number)
    seal(connection, units)


def _append_versions(
    connection: Connection, vocabulary: Vocabulary, stored: int, notes: Mapping[int, str | None]
) -> None:
    start = vocabulary.versions[stored - 1].size if stored else 0
    if fault := fault_since(vocabulary, start):
        raise VocabularyError(f"{fault}, so nothing was written. Change the option that names it.")
    require_format(connection, vocabulary, start)
    if not stored and (original := vocabulary.original_json):
        connection.execute(insert(schema.originals), {"tokenizer": original})
    for version in vocabulary.versions[stored:]:
        _append_tokens(connection, vocabulary, start, version)
        _append_details(connection, version)
        row = {key: value for key, value in version._asdict().items() if key in schema.versions.c}
        row |= {
            "profile": vocabulary.profile.name,
            "note": notes.get(version.number),
            "created_at": _now(),
        }
        connection.execute(insert(schema.versions), row)
        start = version.size


def require_format(connection: Connection, vocabulary: Vocabulary, start: int) -> None:
    """For the tokens from `start` on, which an older release would misread in its own format."""
    revision = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar_one()
    if vocabulary.format_for(range(start, len(vocabulary))) > int(revision):
        raise StoreError("This store's format has no such tokens. Run `tokstage db upgrade`.")


def _add_counts(connection: Connection, counts: Counts) -> None:
    for texts, starts, totals in columns_of(counts.units):
        if texts[0] == "\0":
            texts[0] = ""  # SQLite's tools cut text at a NUL; this is what a dump would restore
        upsert = f"ON CONFLICT (text, starts_word) {_ADD_TO_COUNT}"
        _insert(connection, schema.word_frequencies, [texts, starts, totals], upsert)
    characters = [list(map(ord, counts.characters)), list(counts.characters.values())]
    upsert = f"ON CONFLICT (code_point) {_ADD_TO_COUNT}"
    _insert(connection, schema.character_frequencies, characters, upsert)


def _record_run(connection: Connection, run: Run, version: int) -> None:
    row = {key: value for key, value in run._asdict().items() if key in schema.runs.c}
    row |= {"settings": json.dumps(run.settings, sort_keys=True), "version": version}
    run_id = connection.execute(insert(schema.runs), row | {"created_at": _now()}).lastrowid
    if rows := [receipt._asdict() | {"run_id": run_id} for receipt in run.receipts]:
        connection.execute(insert(schema.sources), rows)


def _append_details(connection: Connection, version: Version) -> None:
    """An older format does without the rules, which only travel."""
    if not can_retire(driver_of(connection)):
        if version.retired or version.formerly:
            raise StoreError("This store's format has no retirements. Run `tokstage db upgrade`.")
        return
    _insert(
        connection, schema.retirements, [version.retired, [version.number] * len(version.retired)]
    )
    if version.formerly or version.rules != "{}":
        row = [version.number], [" ".join(version.formerly)], [version.rules]
        _insert(connection, schema.version_details, row)


def _append_tokens(
    connection: Connection, vocabulary: Vocabulary, start: int, version: Version
) -> None:
    ids, kinds = range(start, version.size), vocabulary.kinds[start : version.size]
    stages = [STAGE_OF[kind] for kind in kinds]
    _insert(connection, schema.id_allocations, [ids, stages, kinds, [version.number] * len(ids)])

    chars = [id for id in ids if vocabulary.kinds[id] == "char"]
    _insert(connection, schema.characters, [[ord(vocabulary.text(id)) for id in chars], chars])

    tokens = [id for id in ids if vocabulary.kinds[id] != "char"]
    _insert(connection, schema.tokens, [tokens, list(map(vocabulary.text, tokens))])

    recipes = list(map(vocabulary.recipe, tokens))
    if not can_retire(driver_of(connection)) and any(UNK in recipe for recipe in recipes):
        raise StoreError("This store's format has no <UNK> in recipes. Run `tokstage db upgrade`.")
    sizes = list(map(len, recipes))
    columns = map(repeat, tokens, sizes), map(range, sizes), recipes
    _insert(connection, schema.recipes, [list(chain.from_iterable(column)) for column in columns])


def _insert(
    connection: Connection, table: Table, columns: Sequence[Sequence[Any]], upsert: str = ""
) -> None:
    """Inserts rows that are given as one sequence for each of the table's columns."""
    width = len(columns)
    values: list[Any] = [None] * (width * len(columns[0]))
    for index, column in enumerate(columns):
        values[index::width] = column
    step = _VALUES_PER_STATEMENT
    groups = [tuple(values[at : at + step]) for at in range(0, len(values), step)]
    row = f"({','.join('?' * width)})"
    for alike in filter(None, (groups[:-1], groups[-1:])):
        rows = ",".join([row] * (len(alike[0]) // width))
        names = ",".join(table.columns.keys())
        statement = f"INSERT OR FAIL INTO {table.name} ({names}) VALUES {rows} {upsert}"
        connection.exec_driver_sql(statement, alike)


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
