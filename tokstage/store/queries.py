"""Questions that a store answers without loading its vocabulary."""

from pathlib import Path

from sqlalchemy import Connection, exists, func, select

from tokstage.store import schema
from tokstage.store.loading import read_versions
from tokstage.store.results import Info
from tokstage.store.transactions import driver_of
from tokstage.vocabulary import KINDS, Version, VersionRef, find_version


def version_at(connection: Connection, path: Path, at: VersionRef) -> Version:
    return find_version(read_versions(driver_of(connection), path), at)


def has_partial_counts(connection: Connection) -> bool:
    borrowed = exists().where(schema.runs.c.action.in_(["import", "rebase"]))
    return bool(connection.scalar(select(borrowed)))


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
    )
