"""Tells which kind of vocabulary a file holds, and reads it."""

from pathlib import Path

from tokstage.corpus.sniffing import HEAD_SIZE, marked_encoding, unmarked_encoding
from tokstage.errors import VocabularyError
from tokstage.formats import mse_glm_json, vocabulary_file
from tokstage.formats.export import Saved

LARGEST_FILE = 1 << 30


def read_saved(path: Path) -> Saved:
    """Reads a vocabulary file or MSE-GLM's JSON, as any editor may have saved it."""
    try:
        text = _read_text(path)
    except OSError as error:
        raise VocabularyError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if vocabulary_file.FORMAT in text[:HEAD_SIZE]:
        return Saved(vocabulary_file.parse(text, str(path)))
    return mse_glm_json.parse(text, str(path))


def _read_text(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(HEAD_SIZE)
        encoding, mark_size = marked_encoding(head)
        encoding = encoding or unmarked_encoding(head) or "utf-8"
        start = head[mark_size:].decode(encoding, "replace")
        if not start.lstrip().startswith("{") and vocabulary_file.FORMAT not in start:
            raise VocabularyError(
                f"{path} is not a tokstage store, and line 1 does not begin a vocabulary file. "
                "Check the path, or build a store with `tokstage db build`."
            )
        if path.stat().st_size > LARGEST_FILE:
            raise VocabularyError(
                f"{path} is over 1 GiB, too large for a vocabulary. Check the path."
            )
        data = head[mark_size:] + file.read()
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding).count("\n") + 1
        raise VocabularyError(
            f"{path}, line {line}: not valid {encoding.upper()}. Restore it, or save it as UTF-8."
        ) from None
