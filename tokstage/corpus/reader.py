"""Reads sources as documents, and keeps a receipt for each."""

import hashlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import BinaryIO, NamedTuple

from tokstage.corpus.decoding import utf8_blocks, with_lf
from tokstage.corpus.sources import STDIN, Source, cannot_read
from tokstage.errors import CorpusError
from tokstage.options import Reading
from tokstage.text.chunks import CHUNK_SIZE

Document = Iterable[bytes]
"""Blocks of valid UTF-8. Use a document up before asking for the next."""
Progress = Callable[[int, int | None], None]
"""Is told the bytes read so far, and the total if that is known."""


class Receipt(NamedTuple):
    """What was read from one source."""

    path: str
    size: int
    sha256: str
    documents: int


class Reader:
    def __init__(self, reading: Reading, on_bytes: Callable[[int], None] | None = None) -> None:
        self._reading = reading
        self._on_bytes = on_bytes
        self.receipts: list[Receipt] = []

    def documents(self, sources: Iterable[Source]) -> Iterator[Document]:
        for source in sources:
            tally = _Tally(self._on_bytes)
            count = 0
            for document in self._documents_of(source, tally):
                count += 1
                yield self._converted(document, source)
            self.receipts.append(Receipt(path_of(source), tally.size, tally.hexdigest(), count))

    def _converted(self, document: Document, source: Source) -> Document:
        if self._reading.strip_markdown:
            from tokstage.corpus.markdown import prose_of, read_markdown

            name = name_of(source)
            return [prose_of(read_markdown(name, document), name).encode()]
        return with_lf(document) if self._reading.newlines == "lf" else document

    def _documents_of(self, source: Source, tally: "_Tally") -> Iterator[Document]:
        if source.texts is not None:
            yield from ([data] for data in _encoded(source.texts, tally))
        else:
            yield utf8_blocks(name_of(source), _blocks(source, tally), self._reading)


def content_hash(source: Source) -> str:
    """The hash that a receipt would hold. This uses up a source that can be read only once."""
    tally = _Tally(None)
    for _ in _blocks(source, tally) if source.texts is None else _encoded(source.texts, tally):
        pass
    return tally.hexdigest()


def name_of(source: Source) -> str:
    """What a message calls a source."""
    return "Standard input" if source.name == STDIN else source.name


def path_of(source: Source) -> str:
    """The absolute path of a file, as text that a store can hold."""
    path = source.name if source.size is None else os.path.abspath(source.name)  # noqa: PTH100
    return os.fsencode(path).decode("utf-8", "backslashreplace")


def reporter(progress: Progress | None, total: int | None) -> Callable[[int], None] | None:
    """Adds up the bytes that a `Reader` reports, for `progress`."""
    if progress is None:
        return None
    done = 0

    def on_bytes(size: int) -> None:
        nonlocal done
        done += size
        progress(done, total)

    return on_bytes


class _Tally:
    """The size and hash of what has been read."""

    def __init__(self, on_bytes: Callable[[int], None] | None) -> None:
        self._on_bytes = on_bytes
        self._hash = hashlib.sha256()
        self.size = 0
        self.hexdigest = self._hash.hexdigest

    def add(self, data: bytes, terminator: bytes = b"") -> None:
        self._hash.update(data + terminator)
        self.size += len(data)
        if self._on_bytes:
            self._on_bytes(len(data))


def _open(source: Source) -> AbstractContextManager[BinaryIO]:
    if source.name == STDIN:
        return nullcontext(sys.stdin.buffer)
    return open(source.name, "rb")  # noqa: PTH123 - a Path a file is slow


def _blocks(source: Source, tally: _Tally) -> Iterator[bytes]:
    try:
        with _open(source) as file:
            while block := file.read(CHUNK_SIZE):
                tally.add(block)
                yield block
    except OSError as error:
        raise cannot_read(source.name, error) from error


def _encoded(texts: Iterable[str], tally: _Tally) -> Iterator[bytes]:
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise CorpusError(f"texts[{index}] is {type(text).__name__}. Give strings only.")
        try:
            data = text.encode()
        except UnicodeEncodeError as error:
            raise CorpusError(
                f"texts[{index}] has a lone surrogate at position {error.start}. Remove it."
            ) from None
        tally.add(data, terminator=b"\xff")  # no text holds this byte
        yield data
