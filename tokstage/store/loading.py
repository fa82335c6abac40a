"""Reads one version of a store into a `Vocabulary`."""

import sqlite3
from pathlib import Path

from tokstage.errors import StoreError
from tokstage.store.connection import damaged, is_database, require_file, snapshot
from tokstage.text import PROFILES
from tokstage.text.profile import Profile
from tokstage.vocabulary import (
    Kind,
    Value,
    Version,
    VersionRef,
    Vocabulary,
    find_version,
    fingerprint,
)


def load_vocabulary(path: Path, at: VersionRef = None) -> Vocabulary:
    """From a store or a vocabulary file."""
    require_file(path)
    if not is_database(path):
        from tokstage.formats import read_saved

        return read_saved(path).vocabulary.at(at)
    with snapshot(path) as connection:
        return read_vocabulary(connection, path, at)


def read_versions(connection: sqlite3.Connection, path: Path) -> tuple[Version, ...]:
    query = "SELECT number, name, stages, size, fingerprint FROM versions ORDER BY number"
    if versions := tuple(map(Version._make, connection.execute(query))):
        return versions
    raise damaged(path, "it has no version")


def read_profile(connection: sqlite3.Connection, path: Path) -> Profile:
    (name,) = connection.execute("SELECT profile FROM versions LIMIT 1").fetchone()
    if name not in PROFILES:
        raise StoreError(f"{path} has the profile {name}, from a newer release. Upgrade tokstage.")
    return PROFILES[name]


def read_vocabulary(
    connection: sqlite3.Connection, path: Path, at: VersionRef = None
) -> Vocabulary:
    """Checks the tokens against the version's fingerprint."""
    versions = read_versions(connection, path)
    version = find_version(versions, at)
    profile = read_profile(connection, path)
    try:
        kinds, values = _read_tokens(connection, version.size)
        found = fingerprint(profile, version.stages, kinds, values)
    except (LookupError, TypeError, ValueError) as error:
        raise damaged(path, "its tokens cannot be read") from error
    if found != version.fingerprint:
        raise damaged(path, f"the tokens of version {version.number} do not match its fingerprint")
    return Vocabulary(profile, kinds, values, versions[: version.number])


def _read_tokens(
    connection: sqlite3.Connection, size: int
) -> tuple[tuple[Kind, ...], tuple[Value, ...]]:
    def rows(query: str) -> sqlite3.Cursor:
        return connection.execute(query, (size,))

    kinds, texts = zip(
        *rows(
            "SELECT kind, text FROM id_allocations LEFT JOIN tokens USING (id) "
            "WHERE id < ? ORDER BY id"
        ),
        strict=True,
    )
    values = list(texts)
    for id, code_point in rows("SELECT id, code_point FROM characters WHERE id < ?"):
        values[id] = chr(code_point)
    if "byte" in kinds:
        for id in range(kinds.index("byte"), kinds.index("byte") + 256):
            values[id] = int(values[id][1:-1], 16)
    if "composition" in kinds:
        recipes: dict[int, list[int]] = {}
        for id, part in rows(
            "SELECT id, part_id FROM id_allocations CROSS JOIN recipes ON token_id = id "
            "WHERE id < ? AND stage = 3 ORDER BY id, position"
        ):
            recipes.setdefault(id, []).append(part)
        for id, recipe in recipes.items():
            values[id] = tuple(recipe)
    return kinds, tuple(values)
