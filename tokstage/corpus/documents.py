"""Finds the documents in one source, whatever its format and compression."""

import re
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from tokstage.corpus.compression import is_compressed, unpacked
from tokstage.corpus.decoding import UNDECODABLE, utf8_blocks, with_lf
from tokstage.corpus.records.csv_records import csv_records, is_header
from tokstage.corpus.records.json_records import json_records
from tokstage.corpus.records.parquet_records import parquet_records
from tokstage.corpus.records.record import BadRecord, Record
from tokstage.corpus.sniffing import is_parquet
from tokstage.corpus.sources import Source, name_of
from tokstage.errors import CorpusError
from tokstage.options import DEFAULT_FIELD, Reading
from tokstage.text.chunks import CHUNK_SIZE
from tokstage.text.partition import Partition

Document = Iterable[bytes]
"""Blocks of valid UTF-8. Use a document up before asking for the next."""
OnDrop = Callable[[str], None]

_SURROGATE = re.compile("[\ud800-\udfff]")
_HELD_IN_MEMORY = 8 << 20


def documents_in(
    source: Source, raw: Iterator[bytes], reading: Reading, on_drop: OnDrop
) -> Iterator[Document]:
    """`raw` is the source's bytes, which are read to their end."""
    name, field = name_of(source), reading.field or DEFAULT_FIELD
    first = next(raw, b"")
    is_packed, content = is_compressed(name, first), unpacked(name, chain([first], raw))
    first = next(content, b"")
    if source.format == "parquet" or is_parquet(source.name, first):
        if is_packed:
            raise CorpusError(f"{name} is Parquet in an archive. Unpack it first.")
        if source.size is None:
            raise CorpusError(f"{name} is Parquet, which cannot be streamed. Name the file.")
        yield from _texts(f"{name}, row", parquet_records(source.name, field), reading, on_drop)
        deque(raw, maxlen=0)
        return
    blocks = utf8_blocks(name, chain([first], content), reading)
    head = next(blocks, b"")
    blocks, format = chain([head], blocks), _format_of(source, head, reading)
    if format == "text":
        yield from plain_documents(name, blocks, reading, on_drop)
    else:
        records_in = json_records if format in ("json", "jsonl") else csv_records
        yield from _texts(
            f"{name}, line", records_in(name, blocks, field, format), reading, on_drop
        )


def _format_of(source: Source, head: bytes, reading: Reading) -> str:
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
    if reading.field and (is_stream or is_header(head, reading.field)):
        raise CorpusError(
            f"{name_of(source)} is not JSON, so --field needs its format. "
            "Pass --input-format csv, tsv or text."
        )
    return "text"


def plain_documents(
    name: str, blocks: Document, reading: Reading, on_drop: OnDrop
) -> Iterator[Document]:
    separator, is_lf = reading.separator or "", reading.newlines == "lf"
    if is_lf and "\r" in separator:  # it is found only before the line ends change
        documents: Iterator[Document] = map(with_lf, _separated(blocks, separator))
    else:
        blocks = with_lf(blocks) if is_lf else blocks
        documents = _separated(blocks, separator) if separator else iter([blocks])
    if reading.errors != "skip":
        yield from documents
        return
    # A document is dropped whole, so none of it can be passed on before its end has been seen.
    for number, document in enumerate(documents, 1):
        with tempfile.SpooledTemporaryFile(_HELD_IN_MEMORY) as spool:
            is_valid = True
            for block in document:
                is_valid = is_valid and UNDECODABLE not in block
                spool.write(block if is_valid else b"")
            spool.seek(0)
            if is_valid:
                yield iter(lambda: spool.read(CHUNK_SIZE), b"")
            else:
                on_drop(f"{name}, document {number}: it has bytes that do not decode")


def _separated(blocks: Document, separator: str) -> Iterator[Document]:
    """Leaves out empty documents. A line feed in the separator also matches CRLF."""
    marker = separator.encode()
    for stretch in Partition(blocks, {marker, re.sub(rb"\r?\n", b"\r\n", marker)}):
        rest = filter(None, stretch)
        if first := next(rest, None):
            yield chain([first], rest)


def _texts(
    place: str, records: Iterable[Record], reading: Reading, on_drop: OnDrop
) -> Iterator[Document]:
    for number, text in records:
        found = _encoded(text, reading) if isinstance(text, str) else text
        if isinstance(found, bytes):
            yield with_lf([found]) if reading.newlines == "lf" else [found]
        elif reading.errors == "skip":
            on_drop(f"{place} {number}: {found.fault}")
        else:
            raise CorpusError(f"{place} {number}: {found.fault}. {found.way_out}")


def _encoded(text: str, reading: Reading) -> bytes | BadRecord:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        if reading.errors == "replace":
            return _SURROGATE.sub("\ufffd", text).encode()
        fault = f"its text has a lone surrogate or an undecodable byte at position {error.start}"
        return BadRecord(fault, "Pass --errors replace or --errors skip.")
