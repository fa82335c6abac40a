"""Loads one version, from a store or a vocabulary file, without importing SQLAlchemy."""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import orjson

from tokstage.errors import StoreError, VocabularyError
from tokstage.formats.export import Saved
from tokstage.profiles.registry import FOREIGN_PARSER, PROFILES
from tokstage.store.connection import can_retire, damaged, is_database, require_file, snapshot
from tokstage.vocabulary import (
    KINDS,
    Kind,
    Value,
    Version,
    VersionRef,
    Vocabulary,
    empty_vocabulary,
    find_version,
)
from tokstage.vocabulary.profile import Profile


def load_vocabulary(path: Path, at: VersionRef = None) -> Vocabulary:
    """From a store or a vocabulary file."""
    require_file(path)
    if not is_database(path):
        return read_saved(path).vocabulary.at(at)
    with snapshot(path) as connection:
        return read_vocabulary(connection, path, at)


def read_saved(path: Path) -> Saved:
    """Reads a vocabulary file, or MSE-GLM's JSON."""
    from tokstage.formats import vocabulary_file

    text = vocabulary_file.read_text(path)
    if vocabulary_file.is_vocabulary_file(text):
        return Saved(vocabulary_file.parse(text, str(path), PROFILES.get))
    saved: Saved = resolve_name(FOREIGN_PARSER)(text, str(path))
    return saved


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
        empty = empty_vocabulary(profile, _read_original(connection))
        vocabulary = _with_tokens(connection, empty, versions[: version.number])
        found = vocabulary.digest()
    except (AttributeError, LookupError, TypeError, ValueError, VocabularyError) as error:
        raise damaged(path, "its tokens cannot be read") from error
    if found != version.fingerprint:
        raise damaged(path, f"the tokens of version {version.number} do not match its fingerprint")
    return vocabulary


def _read_original(connection: sqlite3.Connection) -> Any:
    query = "SELECT tokenizer FROM originals"
    row = connection.execute(query).fetchone() if can_retire(connection) else None
    return json.loads(row[0]) if row else None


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


def _with_tokens(
    connection: sqlite3.Connection, empty: Vocabulary, versions: tuple[Version, ...]
) -> Vocabulary:
    """A version's tokens of one stage lie together, so each stretch takes one query."""
    names = connection.execute(_KINDS, (versions[-1].size,)).fetchone()[0].split(",")
    values: list[Value] = list(empty.inherited)
    read_as = _INTERNED | {"word": "piece"} | dict.fromkeys(empty.recipe_kinds, "composition")
    for kind, stretch in groupby(map(read_as.__getitem__, names[len(values) :])):
        bounds = len(values), len(values) + len(list(stretch))
        values += _read_values(connection, kind, bounds)
    kinds = tuple(map(_INTERNED.__getitem__, names))
    return replace(empty, kinds=kinds, values=tuple(values), versions=versions)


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
