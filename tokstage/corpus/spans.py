"""Divides one large file between workers, so that together they read what one reader would.

A survey reads the file once, to hash it and to find the cuts. It parses nothing.
"""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

from tokstage.corpus import sources
from tokstage.corpus.compression import is_compressed
from tokstage.corpus.decoding import choose_encoding, utf8_excerpt
from tokstage.corpus.documents import format_of, separator_markers
from tokstage.corpus.reader import hashed
from tokstage.corpus.records.json_records import has_a_record_a_line
from tokstage.corpus.records.table_records import row_groups
from tokstage.corpus.sniffing import HEAD_SIZE, table_format
from tokstage.corpus.sources import Corpus, Source, Span, blocks_of
from tokstage.errors import CorpusError
from tokstage.options import Reading
from tokstage.text.chunks import Chunk, chunks_of
from tokstage.text.partition import Partition
from tokstage.text.scheme import Scheme

Step = tuple[int, int, int]
"""To the next place where a span may end: how far, how much text, and how many lines or rows."""


@dataclass(frozen=True)
class Survey:
    scheme: Scheme | None
    """How to cut within a document. None keeps each whole."""
    size: int = field(default_factory=lambda: sources.PORTION_SIZE)
    """About how much text a span holds."""

    def __call__(self, corpus: Corpus) -> list[Corpus]:
        """The spans of a corpus of one file, or that corpus if it cannot be divided."""
        (source,), digest = corpus.sources, hashlib.sha256()
        raw = hashed(source, digest.update)
        format, spans = self._spans(source, raw, corpus)
        if len(spans) < 2:
            return [corpus]
        deque(raw, maxlen=0)
        size = source.size or 0
        spans[0] = spans[0]._replace(whole=(size, digest.hexdigest()))
        source = source._replace(format=format, size=size // len(spans))
        return [replace(corpus, sources=(source._replace(span=span),)) for span in spans]

    def _spans(
        self, source: Source, raw: Iterator[bytes], corpus: Corpus
    ) -> tuple[str, list[Span]]:
        name, reading, head = source.name, corpus.reading, next(raw, b"")
        table = table_format(name, head, source.format)
        if is_compressed(name, head) or table == "arrow":
            return "", []
        if table:
            return table, self._grouped(0, ((1, size, rows) for rows, size in row_groups(name)))
        encoding, start = choose_encoding(name, head[:HEAD_SIZE], reading.encoding)
        if encoding != "utf-8":
            return "", []
        blocks, format = chain([head[start:]], raw), format_of(source, head[start:], reading)
        if format in ("json", "jsonl") and has_a_record_a_line(head[start:], format):
            return "jsonl", self._grouped(start, _line_steps(blocks))
        if (
            format != "text"
            or corpus.chat
            or (reading.newlines, reading.normalize) != ("keep",) * 2
        ):
            return "", []
        if reading.separator:
            return format, self._grouped(start, _document_steps(blocks, reading.separator))
        if self.scheme and _is_verbatim(reading):
            chunks = chunks_of(self.scheme, utf8_excerpt(name, blocks, start, "strict"))
            return format, self._excerpts(start, chunks)
        return "", []

    def _grouped(self, start: int, steps: Iterable[Step]) -> list[Span]:
        spans: list[Span] = []
        held, number = self.size, 1
        for distance, size, count in steps:
            if held >= self.size:
                spans.append(Span(start, start, number))
                held = 0
            start, held, number = start + distance, held + size, number + count
            spans[-1] = spans[-1]._replace(stop=start)
        return spans

    def _excerpts(self, start: int, chunks: Iterable[Chunk]) -> list[Span]:
        shapes = [(len(chunk.data), chunk.before, chunk.after) for chunk in chunks]
        spans = self._grouped(start, ((size, size, 1) for size, _, _ in shapes))
        firsts = [span.first - 1 for span in spans] + [len(shapes)]
        return [
            span._replace(chunks=tuple(shapes[first:last]))
            for span, first, last in zip(spans, firsts, firsts[1:], strict=False)
        ]


def excerpt_of(corpus: Corpus) -> Iterator[Chunk] | None:
    """The chunks of a corpus that is only a part of one document."""
    source = corpus.sources[0] if corpus.sources else None
    return _chunks(source, source.span) if source and source.span and source.span.chunks else None


def _chunks(source: Source, span: Span) -> Iterator[Chunk]:
    start = span.start
    for size, before, after in span.chunks:
        data = b"".join(blocks_of(source._replace(span=Span(start, start + size, 0))))
        if len(data) < size:
            raise CorpusError(f"{source.name} changed while it was read. Run the command again.")
        yield Chunk(data, before, after)
        start += size


def _is_verbatim(reading: Reading) -> bool:
    return reading.errors == "strict" and not reading.strip_markdown


def _line_steps(blocks: Iterable[bytes]) -> Iterator[Step]:
    """To the last line feed of each block, and at last to the end."""
    size = lines = 0
    after_cr = False
    for block in blocks:
        cut = block.rfind(b"\n") + 1
        lines += _line_ends(block[:cut]) - (after_cr and block.startswith(b"\n"))
        if cut:
            yield size + cut, size + cut, lines
            size = lines = 0
        size, lines = size + len(block) - cut, lines + _line_ends(block[cut:])
        after_cr = block.endswith(b"\r")
    yield size, size, lines


def _line_ends(data: bytes) -> int:
    return data.count(b"\n") + (data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0)


def _document_steps(blocks: Iterable[bytes], separator: str) -> Iterator[Step]:
    partition = Partition(blocks, separator_markers(separator))
    for stretch in partition:
        size = sum(map(len, stretch))
        yield size + len(partition.marker), size, 1 if size else 0
