"""Reads one version of a store into a `Vocabulary`."""

import json
import sqlite3
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import orjson

from tokstage.errors import StoreError, VocabularyError
from tokstage.store.connection import can_retire, damaged
from tokstage.text.profile import PROFILES, Profile
from tokstage.vocabulary import KINDS, Kind, Value, Version, VersionRef, Vocabulary, find_version

if TYPE_CHECKING:
    from tokstage.vocabulary.original import Original


def read_versions(connection: sqlite3.Connection, path: Path) -> tuple[Version, ...]:
    query = "SELECT number, name, stages, size, fingerprint FROM versions ORDER BY number"
    versions = {row[0]: Version(*row) for row in connection.execute(query)}
    if not versions:
        raise damaged(path, "it has no version")
    if can_retire(connection):
        retired = connection.execute("SELECT version, id FROM retirements ORDER BY version, id")
        details = connection.execute("SELECT version, formerly, rules FROM version_details")
        try:
            for number, rows in groupby(retired, lambda row: row[0]):
                versions[number] = versions[number]._replace(retired=tuple(id for _, id in rows))
            for number, formerly, rules in details:
                json.loads(rules).keys()
                versions[number] = versions[number]._replace(
                    formerly=tuple(formerly.split()), rules=rules
                )
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise damaged(path, "a retirement or a detail belongs to no version") from error
    return tuple(versions.values())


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
        original = _read_original(connection) if profile.scheme.borrowed else None
        kinds, values = _read_tokens(connection, version.size, original)
        vocabulary = Vocabulary(profile, kinds, values, versions[: version.number], original)
        found = vocabulary.digest()
    except (AttributeError, LookupError, TypeError, ValueError, VocabularyError) as error:
        raise damaged(path, "its tokens cannot be read") from error
    if found != version.fingerprint:
        raise damaged(path, f"the tokens of version {version.number} do not match its fingerprint")
    return vocabulary


def _read_original(connection: sqlite3.Connection) -> "Original":
    from tokstage.vocabulary.original import Original

    return Original(
        **json.loads(connection.execute("SELECT tokenizer FROM originals").fetchone()[0])
    )


# Each column comes back as one string, which is several times faster than a row for each ID. The
# order of a subquery carries into `group_concat`.
_KINDS = "SELECT group_concat(kind) FROM (SELECT kind FROM id_allocations WHERE id < ? ORDER BY id)"
# No UTF-8 holds 0xFF. A NUL would not do, since SQLite before 3.37 ends the result there.
_TEXTS = """
SELECT CAST(group_concat(text, x'ff') AS BLOB) FROM (
    SELECT text FROM tokens WHERE id >= ? AND id < ? ORDER BY id)
"""
_RECIPES = """
SELECT group_concat(part_id, CASE position WHEN 0 THEN '],[' ELSE ',' END) FROM (
    SELECT position, part_id FROM recipes WHERE token_id >= ? AND token_id < ?
    ORDER BY token_id, position)
"""
_CHARACTERS = "SELECT code_point FROM characters WHERE id >= ? AND id < ? ORDER BY id"
_INTERNED: dict[str, Kind] = {kind: kind for kind in KINDS}
_READ_AS = _INTERNED | {"word": "piece"}
_READ_AFTER_ORIGINAL = _INTERNED | {"word": "composition", "piece": "composition"}


def _read_tokens(
    connection: sqlite3.Connection, size: int, original: "Original | None"
) -> tuple[tuple[Kind, ...], tuple[Value, ...]]:
    """A version's tokens of one stage lie together, so each stretch takes one query."""
    names = connection.execute(_KINDS, (size,)).fetchone()[0].split(",")
    values: list[Value] = list(original.names) if original else []
    read_as = _READ_AFTER_ORIGINAL if original else _READ_AS
    for kind, stretch in groupby(map(read_as.__getitem__, names[len(values) :])):
        bounds = len(values), len(values) + len(list(stretch))
        values += _read_values(connection, kind, bounds)
    return tuple(map(_INTERNED.__getitem__, names)), tuple(values)


def _read_values(
    connection: sqlite3.Connection, kind: str, ids: tuple[int, int]
) -> Iterable[Value]:
    if kind == "char":
        return [chr(code_point) for (code_point,) in connection.execute(_CHARACTERS, ids)]
    (joined,) = connection.execute(_RECIPES if kind == "composition" else _TEXTS, ids).fetchone()
    if kind == "composition":
        return map(tuple, orjson.loads(f"[[{joined}]]"))
    texts: list[str] = joined.replace(b"\xff", b"\0").decode().split("\0")
    return [int(text[1:-1], 16) for text in texts] if kind == "byte" else texts
