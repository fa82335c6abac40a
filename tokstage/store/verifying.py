"""Checks a store from the file's pages up to each version's fingerprint."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sqlalchemy import Connection, create_engine

from tokstage.errors import StoreError
from tokstage.store.checksums import changed_tables, is_sealed
from tokstage.store.connection import revision_of
from tokstage.store.loading import read_vocabulary
from tokstage.store.state import StoredUnits
from tokstage.store.transactions import driver_of, guards_and_views, opened, run_revisions
from tokstage.vocabulary import STAGE_OF, VersionRef, Vocabulary
from tokstage.vocabulary.validation import fault_since


def verify(path: Path, at: VersionRef) -> list[str]:
    with opened(path) as connection:
        faults = [*_in_file(connection), *_in_guards(connection, path), *_in_ids(connection)]
        try:
            for table in changed_tables(driver_of(connection), StoredUnits(connection, path)):
                faults.append(f"The table {table} does not match its checksum.")
            vocabulary = read_vocabulary(driver_of(connection), path, at)
        except StoreError as error:
            return [*faults, str(error)]
        if fault := fault_since(vocabulary, 0):
            return [*faults, f"{fault}."]
        return [*faults, *_in_versions(vocabulary), *_in_rows(connection, vocabulary)]


def unchecked(path: Path) -> list[str]:
    with opened(path) as connection:
        if is_sealed(driver_of(connection)):
            return []
    return [
        "The counts were not checked, as they have no checksum. They get one from the first "
        "extension after `tokstage db upgrade`."
    ]


def _in_file(connection: Connection) -> Iterator[str]:
    for (finding,) in connection.exec_driver_sql("PRAGMA integrity_check(5)"):
        if finding != "ok":
            yield f"SQLite's integrity check says: {finding}."
    for table in sorted({row[0] for row in connection.exec_driver_sql("PRAGMA foreign_key_check")}):
        yield f"Some rows of {table} refer to rows that do not exist."


def _in_guards(connection: Connection, path: Path) -> Iterator[str]:
    engine = create_engine("sqlite://")
    with engine.begin() as fresh:
        run_revisions(fresh, revision_of(driver_of(connection), path))
        expected = guards_and_views(fresh)
    engine.dispose()
    found = guards_and_views(connection)
    for (type, name), sql in expected.items():
        if found.get((type, name)) != sql:
            yield f"The {type} {name} is missing or changed."


def _in_ids(connection: Connection) -> Iterator[str]:
    count, lowest, highest, size = connection.exec_driver_sql(
        "SELECT count(*), min(id), max(id), (SELECT max(size) FROM versions) FROM id_allocations"
    ).one()
    if (lowest, highest) != (0, count - 1):
        yield "The IDs are not dense from 0."
    elif count != size:
        yield f"There are {count:,} IDs, but the versions cover {size or 0:,}."


def _in_versions(vocabulary: Vocabulary) -> Iterator[str]:
    for number, version in enumerate(vocabulary.versions, 1):
        found = replace(
            vocabulary.prefix(version.size), versions=vocabulary.versions[:number]
        ).digest()
        if (version.number, version.fingerprint) != (number, found):
            yield f"Version {version.number} is out of order or does not match its fingerprint."


def _in_rows(connection: Connection, vocabulary: Vocabulary) -> Iterator[str]:
    """The rows that no fingerprint covers, against what the tokens imply. In a damaged file, a
    query may give rows that it did not ask for."""
    recipes: defaultdict[object, tuple[tuple[int, int], ...]] = defaultdict(tuple)
    query = "SELECT token_id, position, part_id FROM recipes ORDER BY 1, 2"
    for id, position, part in connection.exec_driver_sql(query):
        recipes[id] += ((position, part),)
    versions: list[int] = []
    for version in vocabulary.versions:
        versions += [version.number] * (version.size - len(versions))
    query = "SELECT id, stage, version, text FROM id_allocations LEFT JOIN tokens USING (id)"
    rows = {id: row for id, *row in connection.exec_driver_sql(query)}
    for id, kind in enumerate(vocabulary.kinds):
        if rows.get(id) != [
            STAGE_OF[kind],
            versions[id],
            None if kind == "char" else vocabulary.text(id),
        ]:
            yield f"Token {id} has the wrong stage, version or text."
        if recipes[id] != tuple(enumerate(vocabulary.recipe(id))):
            yield f"The recipe of token {id} does not spell it."
