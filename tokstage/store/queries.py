"""Questions that a store answers without loading its vocabulary."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Connection, StaticPool, create_engine, exists, func, inspect, select

from tokstage.learn.rules import rules_in_force, rules_of_version
from tokstage.profiles.registry import profile_named
from tokstage.store import schema
from tokstage.store.connection import damaged, snapshot
from tokstage.store.loading import read_versions
from tokstage.store.transactions import driver_of, opened
from tokstage.text.splitting import Scheme
from tokstage.vocabulary import KINDS, RESERVED, Kind, Version, VersionRef, blank_text, find_version
from tokstage.vocabulary.profile import Profile

ORIGINAL = "the adopted tokenizer"

_AT_ONCE = 10_000
_COLUMNS = {
    "a count": schema.word_frequencies.c.text,
    "a version's name": schema.versions.c.name,
    "a note": schema.versions.c.note,
    "a path": schema.sources.c.path,
}
_CHARACTERS = {"a character": schema.characters, "a count": schema.character_frequencies}
_JSON = {"a setting": schema.runs.c.settings, ORIGINAL: schema.originals.c.tokenizer}


@dataclass(frozen=True)
class Info:
    """One version of a store."""

    version: int
    name: str | None
    versions: int
    profile: str
    stages: int
    vocab_size: int
    fingerprint: str
    ids: dict[Kind, int]
    """How many IDs there are of each kind."""
    files: int
    bytes: int
    units: int
    """Distinct units. This and the two before it are totals of the whole store."""
    partial_counts: bool
    """Whether some tokens were learned from text that this store has not counted."""
    rules: dict[str, Any]
    """The learner's rules, which an extension follows unless told otherwise."""
    retired: int = 0
    """How many IDs are no longer produced."""


class LogEntry(NamedTuple):
    """One version, and how many IDs it added and retired."""

    version: int
    name: str | None
    note: str | None
    stages: int
    vocab_size: int
    added: int
    fingerprint: str
    created_at: str | None
    retired: int = 0


class Frequency(NamedTuple):
    """A unit's total count."""

    text: str
    starts_word: bool
    frequency: int
    id: int | None
    """Its Stage 2 token, or its character's ID if it is only one."""


class CountedFile(NamedTuple):
    version: int
    size: int
    sha256: str


@contextmanager
def opened_at(path: Path, at: VersionRef) -> Iterator[tuple[Connection, Version]]:
    with opened(path) as connection:
        yield connection, find_version(read_versions(driver_of(connection), path), at)


def has_partial_counts(connection: Connection) -> bool:
    imported = exists().where(schema.runs.c.action.in_(["import", "rebase", "redact"]))
    return bool(connection.scalar(select(imported)))


def word_limit(connection: Connection, version: Version) -> int | None:
    """The size asked of Stage 2 by the last run up to this version, if that is what it gave."""
    runs = schema.runs.c
    query = select(runs.target_words).where(runs.version <= version.number)
    limit: int | None = connection.scalar(query.order_by(runs.id.desc()).limit(1))
    return limit


def stored_rules(connection: Connection, version: Version | None = None) -> dict[str, Any]:
    """As the runs up to this version left them, and by default all runs."""
    runs = schema.runs.c
    query = select(runs.action, runs.settings).order_by(runs.id.desc())
    if version:
        query = query.where(runs.version <= version.number)
    found = ((action, json.loads(text)) for action, text in connection.execute(query).all())
    rules = rules_in_force(profile := _profile_of(connection), found)
    if version and not connection.scalar(select(exists().where(runs.version == version.number))):
        return rules_of_version(profile, version, rules)
    return rules


def info(connection: Connection, version: Version) -> Info:
    ids, sources = schema.id_allocations.c, schema.sources.c
    by_kind = select(ids.kind, func.count()).where(ids.id < version.size).group_by(ids.kind)
    counts = dict(connection.execute(by_kind).all())
    files, size = connection.execute(select(func.count(), func.sum(sources.size))).one()
    newest, profile = connection.execute(
        select(func.max(schema.versions.c.number), schema.versions.c.profile)
    ).one()
    return Info(
        version=version.number,
        name=version.name,
        versions=newest,
        profile=profile,
        stages=version.stages,
        vocab_size=version.size,
        fingerprint=version.fingerprint,
        ids={kind: counts[kind] for kind in KINDS if kind in counts},
        files=files,
        bytes=size or 0,
        units=connection.scalar(select(func.count()).select_from(schema.word_frequencies)) or 0,
        partial_counts=has_partial_counts(connection),
        rules=stored_rules(connection, version),
        retired=sum(entry.retired for entry in log(connection, version)),
    )


def log(connection: Connection, version: Version) -> list[LogEntry]:
    versions = schema.versions.c
    added = versions.size - func.lag(versions.size, 1, 0).over(order_by=versions.number)
    columns = (versions.number, versions.name, versions.note, versions.stages, versions.size, added)
    query = select(*columns, versions.fingerprint, versions.created_at)
    rows = connection.execute(query.where(versions.number <= version.number).order_by("number"))
    found = zip(rows, read_versions(driver_of(connection), Path()), strict=False)
    return [LogEntry(*row)._replace(retired=len(each.retired)) for row, each in found]


def top(
    connection: Connection, version: Version, limit: int, keep: Callable[[str], bool] | None
) -> list[Frequency]:
    """The most frequent units, in the order in which Stage 2 takes them."""
    units = schema.word_frequencies.c
    query = select(schema.word_frequencies).order_by(
        units["count"].desc(), units.text, units.starts_word.desc()
    )
    with connection.execute(query if keep else query.limit(limit)) as result:
        units_found = (Frequency(text or "\0", bool(starts), n, None) for text, starts, n in result)
        kept = list(islice((unit for unit in units_found if not keep or keep(unit.text)), limit))
    scheme = _profile_of(connection).scheme
    return [unit._replace(id=_id_of(connection, version, scheme, unit)) for unit in kept]


def _profile_of(connection: Connection) -> Profile:
    return profile_named(connection.scalar(select(schema.versions.c.profile)) or "")


def _id_of(connection: Connection, version: Version, scheme: Scheme, unit: Frequency) -> int | None:
    ids, text = schema.id_allocations.c, scheme.token_text(unit.text, unit.starts_word)
    query = select(ids.id).where(ids.id < version.size)
    if len(text) == 1:
        query = query.join(schema.characters).where(schema.characters.c.code_point == ord(text))
    else:
        kind = "word" if unit.starts_word else "piece"
        query = query.join(schema.tokens).where(schema.tokens.c.text == text, ids.kind == kind)
    id: int | None = connection.scalar(query)
    return id


def stored_texts(connection: Connection) -> Iterator[tuple[str, list[str]]]:
    """Some texts at a time, with what they are."""
    for place, column in _JSON.items():
        if not inspect(connection).has_table(column.table.name):  # as in formats 1 and 2
            continue
        documents = map(json.loads, connection.scalars(select(column)))
        yield place, [text for document in documents for text in _strings(document)]
    for place, table in _CHARACTERS.items():
        yield place, list(map(chr, connection.scalars(select(table.c.code_point))))
    no_bytes = select(schema.tokens).join(schema.id_allocations)
    tokens = connection.execute(no_bytes.where(schema.id_allocations.c.kind != "byte"))
    yield "a token", [text for id, text in tokens if text not in (*RESERVED, blank_text(id))]
    for place, column in _COLUMNS.items():
        texts = connection.scalars(select(column).where(column.is_not(None)))
        yield from ((place, list(some)) for some in texts.partitions(_AT_ONCE))


def texts_in_draft(draft: sqlite3.Connection) -> Iterator[tuple[str, list[str]]]:
    """The same of a store that `new_store` has not yet finished."""
    draft.commit()  # SQLAlchemy rolls back as it connects
    with create_engine("sqlite://", creator=lambda: draft, poolclass=StaticPool).connect() as own:
        yield from stored_texts(own)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def frequency_histogram(path: Path) -> list[tuple[int, int]]:
    """Each frequency, falling, and how many units of two or more characters have it."""
    query = "SELECT count, count(*) FROM word_frequencies WHERE length(text) > 1 GROUP BY count"
    with snapshot(path) as connection:
        return sorted(connection.execute(query), reverse=True)


def counts_version(path: Path) -> int | None:
    """The version at which text was last counted. Counts are one running total, with no history."""
    query = "SELECT max(version) FROM runs WHERE id IN (SELECT run_id FROM sources)"
    with snapshot(path) as connection:
        version: int | None = connection.execute(query).fetchone()[0]
    return version


def token_frequencies(path: Path, size: int) -> list[int | None]:
    query = "SELECT frequency FROM vocabulary WHERE id < ? ORDER BY id"
    with snapshot(path) as connection:
        return [frequency for (frequency,) in connection.execute(query, [size])]


def counted_files(path: Path) -> list[CountedFile]:
    query = "SELECT version, size, sha256 FROM sources JOIN runs ON runs.id = run_id"
    with snapshot(path) as connection:
        return list(map(CountedFile._make, connection.execute(query)))


def counted_text_size(path: Path) -> int:
    """In bytes of UTF-8."""
    query = (
        "SELECT total(count * length(CAST(char(code_point) AS BLOB))) FROM character_frequencies"
    )
    with snapshot(path) as connection:
        return int(connection.execute(query).fetchone()[0])


def settings_by_version(path: Path) -> dict[int, dict[str, Any]]:
    """Those of the build or extension that made each version."""
    query = "SELECT version, settings FROM runs WHERE action IN ('build', 'extend') ORDER BY -id"
    with snapshot(path) as connection:
        try:
            return {version: dict(json.loads(text)) for version, text in connection.execute(query)}
        except (TypeError, ValueError) as error:
            raise damaged(path, "its settings cannot be read") from error
