"""Adds rows to a store, within the caller's transaction."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain, repeat
from sqlite3 import Connection
from typing import TYPE_CHECKING, Any, NamedTuple

from tokstage.corpus.reader import Receipt
from tokstage.counts.counts import Counts, columns_of
from tokstage.errors import StoreError, VocabularyError
from tokstage.learn.rules import with_rules_stated
from tokstage.store.checksums import seal
from tokstage.store.connection import can_retire
from tokstage.vocabulary import STAGE_OF, UNK, Version, Vocabulary
from tokstage.vocabulary.profile import Profile
from tokstage.vocabulary.validation import fault_since

if TYPE_CHECKING:  # it imports SQLAlchemy
    from tokstage.store.state import State

# Many rows a statement go in several times faster than one. Old SQLite takes 999 values.
_VALUES_PER_STATEMENT = 999
_ADD_TO_COUNT = "DO UPDATE SET count = count + excluded.count"


class Run(NamedTuple):
    """One command that changed the store."""

    action: str
    settings: dict[str, Any]
    target_size: int | None = None
    target_words: int | None = None
    receipts: Sequence[Receipt] = ()
    """What it counted."""

    def copied_by(self, action: str, profile: Profile) -> "Run":
        """Into a new store."""
        settings = with_rules_stated(profile, self.action, self.settings)
        return self._replace(action=action, settings=settings)


def commit(
    connection: Connection,
    vocabulary: Vocabulary,
    runs: Sequence[Run],
    counts: Counts | None = None,
    notes: Mapping[int, str | None] | None = None,
    onto: "State | None" = None,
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
        _insert_row(connection, "originals", tokenizer=original)
    for version in vocabulary.versions[stored:]:
        _append_tokens(connection, vocabulary, start, version)
        _append_details(connection, version)
        _insert_row(
            connection,
            "versions",
            number=version.number,
            name=version.name,
            note=notes.get(version.number),
            profile=vocabulary.profile.name,
            stages=version.stages,
            size=version.size,
            fingerprint=version.fingerprint,
            created_at=_now(),
        )
        start = version.size


def require_format(connection: Connection, vocabulary: Vocabulary, start: int) -> None:
    """For the tokens from `start` on, which an older release would misread in its own format."""
    (revision,) = connection.execute("SELECT version_num FROM alembic_version").fetchone()
    if vocabulary.format_for(range(start, len(vocabulary))) > int(revision):
        raise StoreError("This store's format has no such tokens. Run `tokstage db upgrade`.")


def _add_counts(connection: Connection, counts: Counts) -> None:
    for texts, starts, totals in columns_of(counts.units):
        if texts[0] == "\0":
            texts[0] = ""  # SQLite's tools cut text at a NUL; this is what a dump would restore
        upsert = f"ON CONFLICT (text, starts_word) {_ADD_TO_COUNT}"
        _insert(
            connection, "word_frequencies", upsert, text=texts, starts_word=starts, count=totals
        )
    points, totals = list(map(ord, counts.characters)), list(counts.characters.values())
    upsert = f"ON CONFLICT (code_point) {_ADD_TO_COUNT}"
    _insert(connection, "character_frequencies", upsert, code_point=points, count=totals)


def _record_run(connection: Connection, run: Run, version: int) -> None:
    run_id = _insert_row(
        connection,
        "runs",
        action=run.action,
        version=version,
        target_size=run.target_size,
        target_words=run.target_words,
        settings=json.dumps(run.settings, sort_keys=True),
        created_at=_now(),
    )
    columns = dict(zip(Receipt._fields, zip(*run.receipts, strict=True), strict=False))
    _insert(connection, "sources", run_id=[run_id] * len(run.receipts), **columns)


def _append_details(connection: Connection, version: Version) -> None:
    """An older format does without the rules, which only travel."""
    number, retired, formerly = version.number, version.retired, " ".join(version.formerly)
    if not can_retire(connection):
        if retired or formerly:
            raise StoreError("This store's format has no retirements. Run `tokstage db upgrade`.")
        return
    _insert(connection, "retirements", id=retired, version=[number] * len(retired))
    if formerly or version.rules != "{}":
        _insert_row(
            connection, "version_details", version=number, formerly=formerly, rules=version.rules
        )


def _append_tokens(
    connection: Connection, vocabulary: Vocabulary, start: int, version: Version
) -> None:
    ids, kinds = range(start, version.size), vocabulary.kinds[start : version.size]
    stages, versions = [STAGE_OF[kind] for kind in kinds], [version.number] * len(ids)
    _insert(connection, "id_allocations", id=ids, stage=stages, kind=kinds, version=versions)

    chars = [id for id in ids if vocabulary.kinds[id] == "char"]
    _insert(
        connection, "characters", code_point=[ord(vocabulary.text(id)) for id in chars], id=chars
    )

    tokens = [id for id in ids if vocabulary.kinds[id] != "char"]
    _insert(connection, "tokens", id=tokens, text=list(map(vocabulary.text, tokens)))

    recipes = list(map(vocabulary.recipe, tokens))
    if not can_retire(connection) and any(UNK in recipe for recipe in recipes):
        raise StoreError("This store's format has no <UNK> in recipes. Run `tokstage db upgrade`.")
    sizes = list(map(len, recipes))
    columns = map(repeat, tokens, sizes), map(range, sizes), recipes
    holders, positions, parts = (list(chain.from_iterable(column)) for column in columns)
    _insert(connection, "recipes", token_id=holders, position=positions, part_id=parts)


def _insert(
    connection: Connection, table: str, upsert: str = "", /, **columns: Sequence[Any]
) -> None:
    width = len(columns)
    values: list[Any] = [None] * sum(map(len, columns.values()))
    for index, column in enumerate(columns.values()):
        values[index::width] = column
    step, row = _VALUES_PER_STATEMENT // width * width, f"({','.join('?' * width)})"
    groups = [values[at : at + step] for at in range(0, len(values), step)]
    for alike in filter(None, (groups[:-1], groups[-1:])):
        rows = ",".join([row] * (len(alike[0]) // width))
        statement = f"INSERT OR FAIL INTO {table} ({','.join(columns)}) VALUES {rows} {upsert}"
        connection.executemany(statement, alike)


def _insert_row(connection: Connection, table: str, /, **values: object) -> int:
    """Returns its ID."""
    statement = f"INSERT INTO {table} ({','.join(values)}) VALUES ({','.join('?' * len(values))})"
    return int(connection.execute(statement, list(values.values())).lastrowid or 0)


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
