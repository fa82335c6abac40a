"""Traces a token's recipe down to its characters."""

import sqlite3
from pathlib import Path
from typing import NamedTuple

from tokstage.errors import OptionError, VocabularyError
from tokstage.store.connection import snapshot
from tokstage.store.loading import read_profile, read_versions
from tokstage.vocabulary import Kind, VersionRef, find_version
from tokstage.vocabulary.validation import fault_in_text

_IDS_WITH_TEXT = """
SELECT id FROM tokens WHERE text IN (?, ?)
UNION SELECT id FROM characters WHERE code_point = ? ORDER BY id
"""


class Lineage(NamedTuple):
    """A token and, in reading order, the lineage of each part of its recipe."""

    id: int
    stage: int
    kind: Kind
    text: str
    version: int
    frequency: int | None
    parts: tuple["Lineage", ...] = ()


def trace(path: Path, text: str | None, id: int | None, at: VersionRef) -> list[Lineage]:
    if (text is None) == (id is None):
        raise OptionError("Name a token either by its text or by its --id.")
    with snapshot(path) as connection:
        version = find_version(read_versions(connection, path), at)
        ids = [id] if text is None else _ids_with_text(connection, path, text)
        if found := [each for each in ids if each is not None and 0 <= each < version.size]:
            return [_tree(connection, int(each)) for each in found]
    if text is None:
        raise VocabularyError(f"There is no ID {id}. Choose one from 0 to {version.size - 1}.")
    raise VocabularyError(
        f"Version {version.number} has no token {text!r}. `tokstage show` gives its tokens."
    )


def _ids_with_text(connection: sqlite3.Connection, path: Path, text: str) -> list[int | None]:
    scheme = read_profile(connection, path).scheme
    as_word = scheme.token_text(text, starts_word=True)
    texts = (None, None) if fault_in_text(text) else (text, as_word)
    keys = *texts, ord(text) if len(text) == 1 else None
    return [id for (id,) in connection.execute(_IDS_WITH_TEXT, keys)]


def _tree(connection: sqlite3.Connection, id: int) -> Lineage:
    token = "SELECT id, stage, kind, text, version, frequency FROM vocabulary WHERE id = ?"
    parts = "SELECT part_id FROM recipes WHERE token_id = ? ORDER BY position"
    trees = tuple(_tree(connection, part) for (part,) in connection.execute(parts, (id,)))
    return Lineage(*connection.execute(token, (id,)).fetchone())._replace(parts=trees)
