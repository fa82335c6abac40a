"""Loads a vocabulary from wherever it is kept, without importing SQLAlchemy."""

from pathlib import Path

from tokstage.store.connection import is_database, require_file, snapshot
from tokstage.store.loading import read_vocabulary
from tokstage.vocabulary import VersionRef, Vocabulary


def load_vocabulary(path: Path, at: VersionRef = None) -> Vocabulary:
    """From a store or a vocabulary file."""
    require_file(path)
    if not is_database(path):
        from tokstage.formats.reading import read_saved

        return read_saved(path).vocabulary.at(at)
    with snapshot(path) as connection:
        return read_vocabulary(connection, path, at)
