"""Tells which kind of vocabulary a file holds, and reads it."""

import json
from pathlib import Path

from tokstage.errors import VocabularyError
from tokstage.formats import mse_glm_json, vocabulary_file
from tokstage.formats.export import Saved

LARGEST_FILE = 1 << 30
_HEAD_SIZE = 4096


def read_saved(path: Path) -> Saved:
    """Reads a vocabulary file or MSE-GLM's JSON, as any editor may have saved it."""
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise VocabularyError(
                f"{path} is over 1 GiB, too large for a vocabulary. Check the path."
            )
        data = path.read_bytes()
    except OSError as error:
        raise VocabularyError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    encoding = json.detect_encoding(data)
    start = data[:_HEAD_SIZE].decode(encoding, "replace")
    if vocabulary_file.FORMAT not in start and not start.lstrip().startswith("{"):
        raise VocabularyError(
            f"{path} is not a tokstage store, and line 1 does not begin a vocabulary file. "
            "Check the path, or build a store with `tokstage db build`."
        )
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise VocabularyError(
            f"{path}, line {line}: not valid {encoding.upper()}. Restore it, or save it as UTF-8."
        ) from None
    if vocabulary_file.FORMAT in start:
        return Saved(vocabulary_file.parse(text, str(path)))
    return mse_glm_json.parse(text, str(path))
