"""Finds the documents in one source, whatever its format and compression."""

import re
import tempfile
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain

from tokstage.callers import first_frame_outside
from tokstage.corpus.compression import is_compressed, unpacked
from tokstage.corpus.decoding import UNDECODABLE, tidied, utf8_blocks, utf8_excerpt
from tokstage.corpus.records.csv_records import csv_records, is_header
from tokstage.corpus.records.json_records import json_lines, json_records
from tokstage.corpus.records.record import Records
from tokstage.corpus.records.table_records import arrow_records, parquet_records
from tokstage.corpus.records.texts import ChatWriter, OnDrop, RecordReader
from tokstage.corpus.sniffing import require_fetched, table_format
from tokstage.corpus.sources import Source, Span, blocks_of, name_of
from tokstage.declaring import flag_of
from tokstage.errors import CorpusError
from tokstage.options import DEFAULT_FIELD, Reading
from tokstage.text.chunks import CHUNK_SIZE
from tokstage.text.partition import Partition

Document = Iterable[bytes]
"""Blocks of valid UTF-8. Use a document up before asking for the next."""

_HELD_IN_MEMORY = 8 << 20


class Batch(list[bytes]):
    """Whole documents of at most one chunk each. Handling them together saves time."""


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
        if table := table_format(source.name, first, source.format):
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

    def in_span(self, source: Source, span: Span) -> Iterator[Document | Batch]:
        name = source.name
        if source.format == "parquet":
            groups = range(span.start, span.stop)
            records = parquet_records(name, self._records.columns, groups, span.first)
            return self._batches(name, "row", records)
        blocks = utf8_excerpt(name, blocks_of(source), span.start, self._reading.errors)
        if source.format == "text":
            return self.in_text(name, blocks, span.first)
        return self._batches(name, "line", json_lines(blocks, span.first, self._records.only_key))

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
            message = f"{cause}, so {flag_of(name)} does not apply to it. It is read all the same."
            warnings.warn(message, stacklevel=first_frame_outside())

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
    for stretch in Partition(blocks, separator_markers(separator)):
        rest = filter(None, stretch)
        if first := next(rest, None):
            yield chain([first], rest)
