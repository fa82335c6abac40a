"""Reads sources as documents, and keeps a receipt for each."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from tokstage.corpus.documents import Document, documents_in, plain_documents
from tokstage.corpus.sources import Source, absolute, blocks_of, name_of
from tokstage.errors import CorpusError
from tokstage.options import Reading
from tokstage.threads import alongside

Progress = Callable[[int, int | None], None]
"""Is told the bytes read so far, and the total if that is known."""

_REASONS_KEPT = 5
_WORTH_A_THREAD = 8 << 20


class Receipt(NamedTuple):
    """What was read from one source. Its size and hash are those of the file as it lies."""

    path: str
    size: int
    sha256: str
    documents: int


@dataclass(frozen=True)
class Dropped:
    """The documents that `errors="skip"` left out: how many, and where and why for the first."""

    count: int = 0
    reasons: tuple[str, ...] = ()

    def __add__(self, other: "Dropped") -> "Dropped":
        return Dropped(self.count + other.count, (*self.reasons, *other.reasons)[:_REASONS_KEPT])


class Reader:
    def __init__(
        self, reading: Reading, progress: Progress | None = None, total: int | None = None
    ) -> None:
        self._reading = reading
        self._progress, self._total, self._done = progress, total, 0
        self.receipts: list[Receipt] = []
        self.dropped = Dropped()

    def documents(self, sources: Iterable[Source]) -> Iterator[Document]:
        for source in sources:
            digest, start, count = hashlib.sha256(), self._done, 0
            raw = self._tallied(source, digest.update)
            documents: Iterable[Document]
            if source.texts is None:
                documents = documents_in(source, raw, self._reading, self._drop)
            else:
                documents = chain.from_iterable(
                    plain_documents(source.name, [text], self._reading, self._drop) for text in raw
                )
            for document in documents:
                count += 1
                yield _prose(source, document) if self._reading.strip_markdown else document
            size = self._done - start
            self.receipts.append(Receipt(path_of(source), size, digest.hexdigest(), count))

    def content_hash(self, source: Source) -> str:
        """The hash that a receipt would hold. This uses up a source that can be read only once."""
        digest = hashlib.sha256()
        for _ in self._tallied(source, digest.update):
            pass
        return digest.hexdigest()

    def _tallied(self, source: Source, add_to_hash: Callable[[bytes], None]) -> Iterator[bytes]:
        for data in _hashed(source, add_to_hash):
            self._done += len(data)
            if self._progress:
                self._progress(self._done, self._total)
            yield data

    def _drop(self, reason: str) -> None:
        self.dropped += Dropped(1, (reason,))


def content_hash(source: Source) -> str:
    return Reader(Reading()).content_hash(source)


def path_of(source: Source) -> str:
    """The absolute path of a file, as text that a store can hold."""
    return os.fsencode(absolute(source).name).decode("utf-8", "backslashreplace")


def _hashed(source: Source, add_to_hash: Callable[[bytes], None]) -> Iterator[bytes]:
    """A source's bytes. Hashing a large file would take half of the reading thread's time."""
    if (source.size or 0) >= _WORTH_A_THREAD:
        yield from alongside(add_to_hash, blocks_of(source))
        return
    for data in blocks_of(source) if source.texts is None else _encoded(source.texts):
        add_to_hash(data)
        if source.texts is not None:
            add_to_hash(b"\xff")  # no text holds this byte
        yield data


def _prose(source: Source, document: Document) -> Document:
    from tokstage.corpus.markdown import prose_of, read_markdown

    return [prose_of(read_markdown(name_of(source), document), name_of(source)).encode()]


def _encoded(texts: Iterable[str]) -> Iterator[bytes]:
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise CorpusError(f"texts[{index}] is {type(text).__name__}. Give strings only.")
        try:
            data = text.encode()
        except UnicodeEncodeError as error:
            raise CorpusError(
                f"texts[{index}] has a lone surrogate at position {error.start}. Remove it."
            ) from None
        yield data
