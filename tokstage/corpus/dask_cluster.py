"""Works on a corpus with a Dask cluster that shares its files, and divides large ones for it."""

import hashlib
import logging
import pickle
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from tokstage import __version__
from tokstage.corpus import sources
from tokstage.corpus.arrow_records import row_groups
from tokstage.corpus.charsets import choose_encoding, is_tidied, utf8_excerpt
from tokstage.corpus.compression import is_compressed
from tokstage.corpus.file_types import HEAD_SIZE, table_format
from tokstage.corpus.json_records import has_a_record_a_line
from tokstage.corpus.reader import Progress, format_of, hashed, separator_markers
from tokstage.corpus.sources import (
    ChunkShape,
    Corpus,
    Extent,
    Source,
    WholeFile,
    absolute,
    blocks_of,
    name_of,
)
from tokstage.errors import ClusterError, CorpusError, OptionError, TokstageError
from tokstage.extras import optional_module
from tokstage.text.chunks import Chunk, SplitAt, chunks_of
from tokstage.text.splitting import Scheme

Result = TypeVar("Result")

CONNECT_SECONDS = 5
IDLE_SECONDS = 30
_POLL_SECONDS = 0.5
_MERGED_AT_ONCE = 4


def map_and_merge(
    address: str,
    corpus: Corpus,
    divide: Callable[[Corpus], list[Corpus]],
    work: Callable[[Corpus], Result],
    merge: Callable[[list[Result]], Result],
    progress: Progress | None,
) -> Result:
    """`merge` of each partition's `work`, in order and in a tree. A lost worker's is redone.

    First, `divide` may make several partitions of each large file.
    """
    if streams := [source for source in corpus.sources if source.size is None]:
        raise OptionError(f"{name_of(streams[0])} cannot be read by a cluster. Save it as a file.")
    if not corpus.sources:
        return merge([])
    with _silenced(), _client(address) as client:
        partitions = replace(corpus, sources=tuple(map(absolute, corpus.sources))).partitions()
        partitions = _divided(client, partitions, divide)
        level = _started(client, work, partitions)
        unread = {task: each.size or 0 for task, each in zip(level, partitions, strict=True)}
        while len(level) > 1:
            groups = (level[n : n + _MERGED_AT_ONCE] for n in range(0, len(level), _MERGED_AT_ONCE))
            level = [client.submit(merge, group, pure=False) for group in groups]
        _wait(client, level[0], unread, progress)
        result: Result = level[0].result()
        return result


def _divided(
    client: Any, partitions: list[Corpus], divide: Callable[[Corpus], list[Corpus]]
) -> list[Corpus]:
    large = [n for n, each in enumerate(partitions) if each.is_one_large_file]
    divisions = _started(client, divide, [partitions[n] for n in large]) if large else []
    for division in divisions:
        _wait(client, division, {}, None)
    parts = dict(zip(large, client.gather(divisions), strict=True))
    return [part for n, partition in enumerate(partitions) for part in parts.get(n, [partition])]


def _started(client: Any, work: Callable[[Corpus], object], partitions: list[Corpus]) -> list[Any]:
    """As a task's result, `work` goes to each worker once, and again if that worker is new."""
    job = client.submit(_unpack, pickle.dumps(work), __version__, pure=False)
    return list(client.map(_run, [job] * len(partitions), partitions, pure=False))


def _unpack(work: bytes, version: str) -> Any:
    if version != __version__:
        raise ClusterError(f"A worker has tokstage {__version__}, not {version}. Install the same.")
    return pickle.loads(work)


def _run(work: Callable[[Corpus], Result], partition: Corpus) -> Result:
    return work(partition)


@contextmanager
def _silenced() -> Iterator[None]:
    """Dask logs the failures that it also raises."""
    with suppress(ImportError):
        import distributed  # noqa: F401 - this sets its logger's level

    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


@contextmanager
def _client(address: str) -> Iterator[Any]:
    distributed = optional_module("distributed", "dask", ClusterError)
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(
            f"Cannot reach a Dask scheduler at {address}. Start one with `dask scheduler`, "
            "and give its address, such as tcp://host:8786."
        ) from error
    try:
        with client, client.as_current():
            yield client
    except TokstageError:
        raise
    except Exception as error:
        raise ClusterError(
            f"The cluster at {address} failed: {type(error).__name__}: {error}. Check that the "
            "scheduler and every worker run, and have this tokstage installed."
        ) from error


def _wait(client: Any, final: Any, unread: dict[Any, int], progress: Progress | None) -> None:
    """Lets go of each finished partition, so that the cluster can free it once it is merged."""
    from distributed import wait

    total, last_seen = sum(unread.values()), time.monotonic()
    while not final.done():
        with suppress(TimeoutError):
            wait(final, timeout=_POLL_SECONDS)
        for future in [future for future in unread if future.done()]:
            del unread[future]
        if progress:
            progress(total - sum(unread.values()), total)
        if client.nthreads():
            last_seen = time.monotonic()
        elif time.monotonic() - last_seen > IDLE_SECONDS:
            raise ClusterError(
                "The scheduler has no workers. Start some with `dask worker ADDRESS`."
            )


class _Step(NamedTuple):
    """To the next place where an extent may end."""

    distance: int
    text_size: int
    items: int
    """Lines, rows, documents or chunks."""


@dataclass(frozen=True)
class FileDivider:
    """Divides one large file between workers, so that together they read what one reader would.

    It reads the file once, to hash it and to find the cuts. It parses nothing.
    """

    scheme: Scheme | None
    """How to cut within a document. None keeps each whole."""
    size: int = field(default_factory=lambda: sources.PARTITION_SIZE)
    """About how much text an extent holds."""

    def __call__(self, corpus: Corpus) -> list[Corpus]:
        """The extents of a corpus of one file, or that corpus if it cannot be divided."""
        (source,), digest = corpus.sources, hashlib.sha256()
        raw = hashed(source, digest.update)
        format, extents = self._extents(source, raw, corpus)
        if len(extents) < 2:
            return [corpus]
        deque(raw, maxlen=0)
        size = source.size or 0
        extents[0] = extents[0]._replace(whole=WholeFile(size, digest.hexdigest()))
        source = source._replace(format=format, size=size // len(extents))
        return [replace(corpus, sources=(source._replace(extent=extent),)) for extent in extents]

    def _extents(
        self, source: Source, raw: Iterator[bytes], corpus: Corpus
    ) -> tuple[str, list[Extent]]:
        name, reading, head = source.name, corpus.reading, next(raw, b"")
        table = table_format(head, source.format)
        if is_compressed(name, head) or table == "arrow":
            return "", []
        if table:
            return table, self._grouped(
                0, (_Step(1, size, rows) for rows, size in row_groups(name))
            )
        encoding, start = choose_encoding(name, head[:HEAD_SIZE], reading.encoding)
        if encoding != "utf-8":
            return "", []
        blocks, format = chain([head[start:]], raw), format_of(source, head[start:], reading)
        if format in ("json", "jsonl") and has_a_record_a_line(head[start:], format):
            return "jsonl", self._grouped(start, _line_steps(blocks))
        if format != "text" or corpus.chat or is_tidied(reading):
            return "", []
        if reading.separator:
            return format, self._grouped(start, _document_steps(blocks, reading.separator))
        if self.scheme and reading.errors == "strict" and not reading.strip_markdown:
            chunks = chunks_of(self.scheme, utf8_excerpt(name, blocks, start, "strict"))
            return format, self._excerpts(start, chunks)
        return "", []

    def _grouped(self, start: int, steps: Iterable[_Step]) -> list[Extent]:
        extents: list[Extent] = []
        held, number = self.size, 1
        for step in steps:
            if held >= self.size:
                extents.append(Extent(start, start, number))
                held = 0
            start += step.distance
            held += step.text_size
            number += step.items
            extents[-1] = extents[-1]._replace(stop=start)
        return extents

    def _excerpts(self, start: int, chunks: Iterable[Chunk]) -> list[Extent]:
        shapes = [ChunkShape(len(chunk.data), chunk.before, chunk.after) for chunk in chunks]
        extents = self._grouped(start, (_Step(each.size, each.size, 1) for each in shapes))
        firsts = [extent.first - 1 for extent in extents] + [len(shapes)]
        return [
            extent._replace(chunks=tuple(shapes[first:last]))
            for extent, first, last in zip(extents, firsts, firsts[1:], strict=False)
        ]


def _line_steps(blocks: Iterable[bytes]) -> Iterator[_Step]:
    """To the last line feed of each block, and at last to the end."""
    size = lines = 0
    after_cr = False
    for block in blocks:
        cut = block.rfind(b"\n") + 1
        lines += _line_ends(block[:cut]) - (after_cr and block.startswith(b"\n"))
        if cut:
            yield _Step(size + cut, size + cut, lines)
            size = lines = 0
        size, lines = size + len(block) - cut, lines + _line_ends(block[cut:])
        after_cr = block.endswith(b"\r")
    yield _Step(size, size, lines)


def _line_ends(data: bytes) -> int:
    return data.count(b"\n") + (data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0)


def _document_steps(blocks: Iterable[bytes], separator: str) -> Iterator[_Step]:
    stretches = SplitAt(blocks, separator_markers(separator))
    for stretch in stretches:
        size = sum(map(len, stretch))
        yield _Step(size + len(stretches.marker), size, 1 if size else 0)


def excerpt_of(corpus: Corpus) -> Iterator[Chunk] | None:
    """The chunks of a corpus that is only a part of one document."""
    extent = corpus.sources[0].extent if corpus.sources else None
    return _chunks(corpus.sources[0], extent) if extent and extent.chunks else None


def _chunks(source: Source, extent: Extent) -> Iterator[Chunk]:
    start = extent.start
    for size, before, after in extent.chunks:
        data = b"".join(blocks_of(source._replace(extent=Extent(start, start + size, 0))))
        if len(data) < size:
            raise CorpusError(f"{source.name} changed while it was read. Run the command again.")
        yield Chunk(data, before, after)
        start += size
