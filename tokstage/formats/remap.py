"""The map that `db rebase` writes, from each old ID to its new one, as a NumPy array."""

from io import BytesIO

import numpy as np
from numpy.typing import NDArray

from tokstage.errors import VocabularyError
from tokstage.files import StrPath
from tokstage.vocabulary import Vocabulary


def serialize_remap(ids: list[int]) -> bytes:
    file = BytesIO()
    np.save(file, np.array(ids, "<u4"))
    return file.getvalue()


def read_remap(file: StrPath, vocabulary: Vocabulary) -> NDArray[np.int64]:
    try:
        ids = np.load(file, allow_pickle=False)
        is_map = ids.ndim == 1 and ids.dtype.kind == "u" and len(np.unique(ids)) == len(ids) > 0
    except (AttributeError, EOFError, ValueError):
        is_map = False
    if not is_map or ids.max() >= len(vocabulary):
        raise VocabularyError(
            f"{file} is no map into this vocabulary. Give the --remap of the rebase that made it."
        )
    mapped: NDArray[np.int64] = ids.astype(np.int64)
    return mapped


def map_between(old: Vocabulary, new: Vocabulary, file: StrPath) -> NDArray[np.int64]:
    """`old` may be an earlier version than the one that was rebased."""
    ids = read_remap(file, new)[: len(old)]
    if list(map(new.text, ids.tolist())) != list(map(old.text, range(len(old)))):
        raise VocabularyError(f"{file} does not map these vocabularies. Check which was rebased.")
    return ids
