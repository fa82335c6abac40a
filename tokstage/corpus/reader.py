"""Reads sources as documents, whatever their format, and keeps a receipt for each."""

import hashlib
import os
import re
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Unpack

from tokstage.corpus.arrow_records import arrow_records, parquet_records
from tokstage.corpus.charsets import UNDECODABLE, tidied, utf8_blocks, utf8_excerpt
from tokstage.corpus.compression import is_compressed, unpacked
from tokstage.corpus.csv_records import csv_records, is_header
from tokstage.corpus.file_types import require_fetched, table_format
from tokstage.corpus.finding import find_corpus
from tokstage.corpus.json_records import json_lines, json_records
from tokstage.corpus.records import RecordReader, Records
from tokstage.corpus.sources import (
    ChatWriter,
    Corpus,
    Extent,
    OnDrop,
    Source,
    WholeFile,
    absolute,
    blocks_of,
    encoded_texts,
    name_of,
)
from tokstage.errors import CorpusError, LimitError, warn
from tokstage.option_keywords import ReadingKeywords
from tokstage.option_parsing import flag_of
from tokstage.options import DEFAULT_FIELD, Reading
from tokstage.text.chunks import CHUNK_SIZE, SplitAt
from tokstage.threads import ITEM_OVERHEAD, alongside

Document = Iterable[bytes]
"""Blocks of valid UTF-8. Use a document up before asking for the next."""

Progress = Callable[[int, int | None], None]
"""Is told the bytes read so far, and the total if that is known."""

Hasher = Callable[[bytes], None]

_HELD_IN_MEMORY = 8 << 20
_LARGEST_LIST = 512 << 20
_REASONS_KEPT = 5
_WORTH_A_THREAD = 8 << 20


class Batch(list[bytes]):
    """Whole documents of at most one chunk each. Handling them together saves time."""

    def size(self) -> int:
        return sum(map(len, self)) + ITEM_OVERHEAD * len(self)


class DocumentFinder:
    def __init__(self, reading: Reading, chat: ChatWriter | None, on_drop: OnDrop) -> None:
        self._reading, self._on_drop = reading, on_drop
        self._records = RecordReader(reading, chat, on_drop)
        self._unwarned = reading.changed().keys() & {"field", "join", "separator"}
        if chat:  # plain text is expected beside chats
            self._unwarned -= {"field", "join"}

    def in_file(self, source: Source, raw: Iterator[bytes]) -> Iterator[Document | Batch]:
        """`raw` is the source's bytes, which are read to their end."""
        name, fields, first = name_of(source), self._records.fields, next(raw, b"")
        is_packed, content = is_compressed(name, first), unpacked(name, chain([first], raw))
        require_fetched(name, first := next(content, b""))
        if table := table_format(first, source.format):
            if self._reading.input_format not in ("auto", table):
                raise CorpusError(
                    f"{name} is {table.title()}, and --input-format says "
                    f"{self._reading.input_format}. Leave the flag out, or --exclude this file."
                )
            if is_packed:
                raise CorpusError(f"{name} is {table.title()} in an archive. Unpack it first.")
            if source.size is None:
                raise CorpusError(
                    f"{name} is {table.title()}, which cannot be streamed. Name the file."
                )
            records_in = parquet_records if table == "parquet" else arrow_records
            yield from self._batches(name, "row", records_in(source.name, self._records.columns))
            deque(raw, maxlen=0)
            return
        blocks = utf8_blocks(name, chain([first], content), self._reading)
        head = next(blocks, b"")
        blocks, format = chain([head], blocks), format_of(source, head, self._reading)
        if format == "text":
            yield from self.in_text(name, blocks)
        elif format in ("json", "jsonl"):
            records = json_records(name, blocks, format, self._records.only_key)
            yield from self._batches(name, "line", records)
        else:
            yield from self._batches(name, "line", csv_records(name, blocks, fields, format))

    def in_extent(self, source: Source, extent: Extent) -> Iterator[Document | Batch]:
        name = source.name
        if source.format == "parquet":
            groups = range(extent.start, extent.stop)
            records = parquet_records(name, self._records.columns, groups, extent.first)
            return self._batches(name, "row", records)
        blocks = utf8_excerpt(name, blocks_of(source), extent.start, self._reading.errors)
        if source.format == "text":
            return self.in_text(name, blocks, extent.first)
        return self._batches(name, "line", json_lines(blocks, extent.first, self._records.only_key))

    def in_text(self, name: str, blocks: Document, first: int = 1) -> Iterator[Document]:
        self._warn_of({"field", "join"}, f"{name} is plain text")
        reading, separator = self._reading, self._reading.separator
        documents: Iterator[Document]
        if not separator:
            documents = iter([tidied(blocks, reading)])
        elif "\r" in separator:  # it is found only before the line ends change
            documents = (tidied(each, reading) for each in _separated(blocks, separator))
        else:
            documents = _separated(tidied(blocks, reading), separator)
        return self._decodable(name, documents, first) if reading.errors == "skip" else documents

    def _decodable(
        self, name: str, documents: Iterable[Document], first: int
    ) -> Iterator[Document]:
        """A document is dropped whole, so none of it is passed on before its end has been seen."""
        for number, document in enumerate(documents, first):
            with tempfile.SpooledTemporaryFile(_HELD_IN_MEMORY) as spool:
                is_valid = True
                for block in document:
                    is_valid = is_valid and UNDECODABLE not in block
                    spool.write(block if is_valid else b"")
                spool.seek(0)
                if is_valid:
                    yield iter(lambda: spool.read(CHUNK_SIZE), b"")
                else:
                    self._on_drop(f"{name}, document {number}: it has bytes that do not decode")

    def _warn_of(self, options: set[str], cause: str) -> None:
        """Once each, and no error, since they may be meant for other files of the corpus."""
        for name in sorted(options & self._unwarned):
            self._unwarned.remove(name)
            warn(f"{cause}, so {flag_of(name)} does not apply to it. It is read all the same.")

    def _batches(
        self, name: str, numbered_by: str, blocks: Iterable[Records]
    ) -> Iterator[Document | Batch]:
        self._warn_of({"separator"}, f"{name} holds records")
        for records in blocks:
            texts = self._records.texts(f"{name}, {numbered_by}", records)
            if max(map(len, texts), default=0) <= CHUNK_SIZE:
                yield Batch(texts)
            else:
                yield from ([text] for text in texts)


def format_of(source: Source, head: bytes, reading: Reading) -> str:
    named, is_stream = source.format, source.size is None
    if named or not (is_stream or reading.field):
        return named or "text"
    # A stream has no name to go by, and --field says that records are expected.
    is_json = re.match(rb'[\s\[]*\{\s*"', head)
    if is_json and reading.field:
        return "json"
    if is_json and re.search(rb'"%b"\s*:' % DEFAULT_FIELD.encode(), head):
        raise CorpusError(
            f"{name_of(source)} looks like JSON records. Pass --input-format jsonl or text."
        )
    if reading.field and (is_stream or is_header(head, reading.field[0])):
        raise CorpusError(
            f"{name_of(source)} is not JSON, so --field needs its format. "
            "Pass --input-format csv, tsv or text."
        )
    return "text"


def separator_markers(separator: str) -> set[bytes]:
    """A line feed in the separator also matches CRLF."""
    marker = separator.encode()
    return {marker, re.sub(rb"\r?\n", b"\r\n", marker)}


def _separated(blocks: Document, separator: str) -> Iterator[Document]:
    """Leaves out empty documents."""
    for stretch in SplitAt(blocks, separator_markers(separator)):
        rest = filter(None, stretch)
        if first := next(rest, None):
            yield chain([first], rest)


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
    """Reads a corpus once, and keeps an account of it."""

    def __init__(self, corpus: Corpus, progress: Progress | None = None) -> None:
        self._corpus = corpus
        self._finder = DocumentFinder(corpus.reading, corpus.chat, self._drop)
        self._progress, self._done = progress, 0
        self._total = corpus.size if progress else None
        self.receipts: list[Receipt] = []
        self.dropped = Dropped()

    def documents(self, sources: Sequence[Source] = ()) -> Iterator[Document]:
        """Of all the corpus, or of these sources."""
        for found in self.batches(sources):
            if isinstance(found, Batch):
                yield from ([text] for text in found)
            else:
                yield found

    def batches(self, sources: Sequence[Source] = ()) -> Iterator[Document | Batch]:
        """The documents, with small records many at a time."""
        for source in sources or self._corpus.sources:
            digest, start, count = hashlib.sha256(), self._done, 0
            for found in self._found_in(source, digest.update):
                count += len(found) if isinstance(found, Batch) else 1
                if not self._corpus.reading.strip_markdown:
                    yield found
                elif isinstance(found, Batch):
                    yield from (_prose(source, [text]) for text in found)
                else:
                    yield _prose(source, found)
            receipt = Receipt(path_of(source), self._done - start, digest.hexdigest(), count)
            self.receipts.append(receipt_of_extent(source, count) if source.extent else receipt)

    def _found_in(self, source: Source, add_to_hash: Hasher) -> Iterator[Document | Batch]:
        if source.extent:
            return self._finder.in_extent(source, source.extent)
        raw = self._tallied(source, add_to_hash)
        if source.texts is None:
            return self._finder.in_file(source, raw)
        return chain.from_iterable(self._finder.in_text(source.name, [text]) for text in raw)

    def _tallied(self, source: Source, add_to_hash: Hasher) -> Iterator[bytes]:
        on_drop = self._drop if self._corpus.reading.errors == "skip" else None
        for data in hashed(source, add_to_hash, on_drop):
            self._done += len(data)
            if self._progress:
                self._progress(self._done, self._total)
            yield data

    def _drop(self, reason: str) -> None:
        self.dropped += Dropped(1, (reason,))


def progress_after(progress: Progress | None, before: int, total: int | None) -> Progress | None:
    """For a part of a corpus that follows so many bytes."""
    return progress and (lambda done, _: progress(before + done, total))


def listed_texts(name: str, corpus: Reading, **options: Unpack[ReadingKeywords]) -> list[str]:
    """The documents of a small file beside a corpus, whose encoding and normal form it shares."""
    shared = {"encoding": corpus.encoding, "normalize": corpus.normalize, "newlines": "lf"}
    reading = Reading.from_keywords({**shared, **options})
    if Path(name).is_dir():
        raise CorpusError(f"{name} is a folder. Name a file.")

    def refuse_past_the_limit(done: int, total: int | None) -> None:
        if max(done, total or 0) > _LARGEST_LIST:
            raise LimitError(f"{name} is over 512 MiB, too large for a list. Check the path.")

    documents = Reader(find_corpus(name, reading), refuse_past_the_limit).documents()
    return [b"".join(blocks).decode() for blocks in documents]


def content_hash(source: Source) -> str:
    """The hash that a receipt would hold. This uses up a source that can be read only once."""
    digest = hashlib.sha256()
    deque(hashed(source, digest.update), maxlen=0)
    return digest.hexdigest()


def receipt_of_extent(source: Source, documents: int) -> Receipt:
    """Only a file's first extent has a hash. `whole_receipts` adds the others to it."""
    whole = (source.extent and source.extent.whole) or WholeFile(size=0, sha256="")
    return Receipt(path_of(source), whole.size, whole.sha256, documents)


def whole_receipts(receipts: Iterable[Receipt]) -> tuple[Receipt, ...]:
    whole: list[Receipt] = []
    for receipt in receipts:
        if receipt.sha256:
            whole.append(receipt)
        else:
            whole[-1] = whole[-1]._replace(documents=whole[-1].documents + receipt.documents)
    return tuple(whole)


def path_of(source: Source) -> str:
    """The absolute path of a file, as text that a store can hold."""
    return os.fsencode(absolute(source).name).decode("utf-8", "backslashreplace")


def hashed(source: Source, add_to_hash: Hasher, on_drop: OnDrop | None = None) -> Iterator[bytes]:
    """A source's bytes. Hashing a large file would take half of the reading thread's time."""
    if (source.size or 0) >= _WORTH_A_THREAD:
        yield from alongside(add_to_hash, blocks_of(source))
        return
    for data in blocks_of(source) if source.texts is None else encoded_texts(source.texts, on_drop):
        add_to_hash(data)
        if source.texts is not None:
            add_to_hash(b"\xff")  # no text holds this byte
        yield data


def _prose(source: Source, document: Document) -> Document:
    from tokstage.corpus.markdown import prose_of, read_markdown

    return [prose_of(read_markdown(name_of(source), document), name_of(source)).encode()]
