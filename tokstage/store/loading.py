"""Reads one version of a store into a `Vocabulary`."""

import json
import sqlite3
from pathlib import Path

from tokstage.errors import StoreError
from tokstage.store.connection import damaged
from tokstage.text.profile import PROFILES, Profile
from tokstage.vocabulary import (
    KINDS,
    Kind,
    Value,
    Version,
    VersionRef,
    Vocabulary,
    find_version,
    fingerprint,
)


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
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise damaged(path, "its tokens cannot be read") from error
    if found != version.fingerprint:
        raise damaged(path, f"the tokens of version {version.number} do not match its fingerprint")
    return Vocabulary(profile, kinds, values, versions[: version.number])


# Each column comes back as one string, which is several times faster than a row for each ID.
# No UTF-8 holds the byte 0xFF, and the order of a subquery carries into `group_concat`. A NUL
# would not do as the separator: SQLite before 3.37 ends the result there.
_TOKENS = """
SELECT group_concat(kind), CAST(group_concat(text, x'ff') AS BLOB) FROM (
    SELECT kind, CASE stage WHEN 3 THEN '' ELSE coalesce(text, '') END AS text
    FROM id_allocations LEFT JOIN tokens USING (id) WHERE id < ? ORDER BY id)
"""
_COMPOSITIONS = """
SELECT group_concat(part, '') FROM (
    SELECT CASE position WHEN 0 THEN '],[' ELSE ',' END || part_id AS part
    FROM id_allocations CROSS JOIN recipes ON token_id = id
    WHERE id < ? AND stage = 3 ORDER BY id, position)
"""
_CHARACTERS = "SELECT id, code_point FROM characters WHERE id < ?"
_KINDS: dict[str, Kind] = {kind: kind for kind in KINDS}


def _read_tokens(
    connection: sqlite3.Connection, size: int
) -> tuple[tuple[Kind, ...], tuple[Value, ...]]:
    names, texts = connection.execute(_TOKENS, (size,)).fetchone()
    kinds = tuple(map(_KINDS.__getitem__, names.split(",")))
    values = texts.replace(b"\xff", b"\0").decode().split("\0")
    for id, code_point in connection.execute(_CHARACTERS, (size,)):
        values[id] = chr(code_point)
    if "byte" in kinds:
        for id in range(kinds.index("byte"), kinds.index("byte") + kinds.count("byte")):
            values[id] = int(values[id][1:-1], 16)
    if "composition" in kinds:
        (recipes,) = connection.execute(_COMPOSITIONS, (size,)).fetchone()
        ids = [id for id, kind in enumerate(kinds) if kind == "composition"]
        for id, recipe in zip(ids, json.loads(f"[{recipes[2:]}]]"), strict=True):
            values[id] = tuple(recipe)
    return kinds, tuple(values)
