"""Vocabularies as files: ours, and those of other programs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tokstage.corpus.sniffing import HEAD_SIZE, marked_encoding, unmarked_encoding
from tokstage.errors import VocabularyError
from tokstage.formats import vocabulary_file
from tokstage.vocabulary import Vocabulary


def read_vocabulary_file(path: Path) -> Vocabulary:
    text = read_text(path, signature=vocabulary_file.FORMAT)
    if text is None:
        raise VocabularyError(
            f"{path} is not a tokstage store, and line 1 does not begin a vocabulary file. "
            "Check the path, or build a store with `tokstage db build`."
        )
    return vocabulary_file.parse(text, str(path))


def read_text(path: Path, signature: str) -> str | None:
    """The file's text, as any editor may have saved it; None if its head lacks `signature`."""
    with _reading(path), path.open("rb") as file:
        head = file.read(HEAD_SIZE)
        encoding, mark_size = marked_encoding(head)
        encoding = encoding or unmarked_encoding(head) or "utf-8"
        if signature.encode(encoding) not in head:
            return None
        data = head[mark_size:] + file.read()
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding).count("\n") + 1
        raise VocabularyError(
            f"{path}, line {line}: not valid {encoding.upper()}. Restore it, or save it as UTF-8."
        ) from None


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise VocabularyError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
