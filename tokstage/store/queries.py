"""Questions that a store answers without loading its vocabulary."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, exists, func, select

from tokstage.store import schema
from tokstage.store.loading import read_versions
from tokstage.store.results import Frequency, Info, LogEntry
from tokstage.store.transactions import driver_of, opened
from tokstage.text.profile import Profile, profile_named
from tokstage.text.scheme import Scheme
from tokstage.vocabulary import KINDS, Version, VersionRef, find_version


@contextmanager
def opened_at(path: Path, at: VersionRef) -> Iterator[tuple[Connection, Version]]:
    with opened(path) as connection:
        yield connection, find_version(read_versions(driver_of(connection), path), at)


def has_partial_counts(connection: Connection) -> bool:
    borrowed = exists().where(schema.runs.c.action.in_(["import", "rebase", "redact"]))
    return bool(connection.scalar(select(borrowed)))


def word_limit(connection: Connection, version: Version) -> int | None:
    """The size asked of Stage 2 by the last run up to this version, if that is what it gave."""
    runs = schema.runs.c
    query = select(runs.target_words).where(runs.version <= version.number)
    limit: int | None = connection.scalar(query.order_by(runs.id.desc()).limit(1))
    return limit


def stored_rules(connection: Connection, version: Version | None = None) -> dict[str, Any]:
    """The learner's rules as the last run that had any left them, by default up to now."""
    runs = schema.runs.c
    query = select(runs.settings).order_by(runs.id.desc())
    if version:
        query = query.where(runs.version <= version.number)
    names = _profile_of(connection).remembered
    for settings in map(json.loads, connection.scalars(query).all()):
        if rules := {name: settings[name] for name in names if name in settings}:
            return rules
    return {}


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
        rows = ((text or "\0", bool(starts_word), count) for text, starts_word, count in result)
        kept = list(islice((row for row in rows if not keep or keep(row[0])), limit))
    scheme = _profile_of(connection).scheme
    return [Frequency(*row, _id_of(connection, version, scheme, *row[:2])) for row in kept]


def _profile_of(connection: Connection) -> Profile:
    return profile_named(connection.scalar(select(schema.versions.c.profile)) or "")


def _id_of(
    connection: Connection, version: Version, scheme: Scheme, unit: str, starts_word: bool
) -> int | None:
    ids, text = schema.id_allocations.c, scheme.token_text(unit, starts_word)
    query = select(ids.id).where(ids.id < version.size)
    if len(text) == 1:
        query = query.join(schema.characters).where(schema.characters.c.code_point == ord(text))
    else:
        kind = "word" if starts_word else "piece"
        query = query.join(schema.tokens).where(schema.tokens.c.text == text, ids.kind == kind)
    id: int | None = connection.scalar(query)
    return id
