"""Encodes the partitions of a corpus into the work folder. A finished one is never done again."""

import hashlib
import json
import os
import shutil
import threading
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, chain, groupby
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, BinaryIO, cast

import numpy as np
from numpy.typing import NDArray

from tokstage import __version__
from tokstage.chat.loss_mask import MaskingEncoder
from tokstage.corpus.dask_cluster import FileDivider, excerpt_of
from tokstage.corpus.reader import (
    Batch,
    Document,
    Dropped,
    Progress,
    Reader,
    path_of,
    receipt_of_extent,
)
from tokstage.corpus.sources import Corpus, cannot_read
from tokstage.engine.codec import Codec, EncodedRecords, codec_for, ids_from
from tokstage.files import sync_file, write_whole
from tokstage.shards.work_folder import SUMMARY, Segment, Spool, write_segments
from tokstage.text.chunks import CHUNK_SIZE
from tokstage.threads import batched, map_in_order
from tokstage.tokenizer.unknown_characters import Losses, Refusal
from tokstage.vocabulary import Vocabulary

Stream = Iterable[tuple[memoryview, int | NDArray[np.int64] | None]]
"""IDs in order. A document's last ones come with its size in bytes. Many whole documents come with
a row for each: the number of its IDs, and that size."""

_BUFFERED = 1 << 20
_LENGTHS_AT_ONCE = 1 << 16
_MOST_AT_ONCE = 16  # each holds some blocks in memory


@dataclass(frozen=True)
class EncodedPartition:
    folder: Path
    segments: list[Segment]
    hashes: list[str] = field(default_factory=list)
    unknown: Counter[str] = field(default_factory=Counter)
    dropped: Dropped = field(default_factory=Dropped)
    is_excerpt: bool = False
    """Whether it is a part of one document. Its "documents" are then chunks."""

    @classmethod
    def finished(cls, folder: Path) -> "EncodedPartition | None":
        if not (folder / SUMMARY).exists():
            return None
        found = json.loads((folder / SUMMARY).read_bytes())
        segments = [Segment(folder / name, ids) for name, ids in found["segments"]]
        dropped = Dropped(found["dropped"], tuple(found["reasons"]))
        unknown = Counter(found["unknown"])
        return cls(folder, segments, found["hashes"], unknown, dropped, found["is_excerpt"])

    def finish(self) -> "EncodedPartition":
        summary = {
            "segments": [(path.name, ids) for path, ids in self.segments],
            "hashes": self.hashes,
            "unknown": self.unknown,
            "dropped": self.dropped.count,
            "reasons": self.dropped.reasons,
            "is_excerpt": self.is_excerpt,
        }
        write_whole(self.folder / SUMMARY, json.dumps(summary).encode())
        return self

    def lengths(self) -> Iterator[NDArray[np.int64]]:
        """Blocks of two rows: the number of each document's IDs, and of its bytes."""
        with (self.folder / "lengths").open("rb") as file:
            while data := file.read(16 * _LENGTHS_AT_ONCE):
                yield np.frombuffer(data, "<i8").reshape(-1, 2).T


@dataclass(frozen=True)
class PartitionEncoder:
    folder: Path
    vocabulary: Vocabulary
    dtype: np.dtype[Any]
    allowed_special: tuple[str, ...]
    threads: int
    is_masked: bool = False
    allows_unknown: bool = True
    idle: list[tuple[Codec, Losses]] = field(default_factory=list)
    """A codec is slow to make, so partitions take turns with it."""

    def __call__(self, corpus: Corpus, progress: Progress | None = None) -> list[EncodedPartition]:
        folder = self.folder / self._key(corpus)
        finished = EncodedPartition.finished(folder)
        return [finished or self._encode(corpus, folder, progress).finish()]

    @property
    def divider(self) -> FileDivider:
        """It cuts within a document only if any stretch of a text can be encoded as it is."""
        takes_chunks = resolve_name(self.vocabulary.profile.codec).takes_chunks
        is_plain = takes_chunks and not (self.allowed_special or self.is_masked)
        return FileDivider(self.vocabulary.scheme if is_plain else None)

    def with_whole_documents(
        self, partitions: Sequence[EncodedPartition]
    ) -> Iterator[EncodedPartition]:
        """Joins the excerpts of each document that workers shared."""
        files = accumulate(1 if partition.hashes else 0 for partition in partitions)
        for _, group in groupby(zip(files, partitions, strict=True), lambda pair: pair[0]):
            parts = [partition for _, partition in group]
            yield from [self._joined(parts)] if parts[0].is_excerpt else parts

    def spool_of(self, partitions: Sequence[EncodedPartition]) -> Spool:
        return Spool([segment for each in partitions for segment in each.segments], self.dtype)

    def _key(self, corpus: Corpus) -> str:
        """Changes with anything that could change its IDs. A stream is never the same twice."""
        try:
            stamps = [
                os.urandom(8).hex() if source.size is None else Path(source.name).stat().st_mtime_ns
                for source in corpus.sources
            ]
        except OSError as error:
            raise cannot_read(error.filename, error) from error
        files = [(path_of(source), source.size, source.extent) for source in corpus.sources]
        settings = [
            self.vocabulary.version.fingerprint,
            self.dtype.str,
            self.allowed_special,
            self.is_masked,
            self.allows_unknown,
            corpus.chat.sources if corpus.chat else "",
        ]
        content = [__version__, settings, corpus.reading.changed(), files, stamps, corpus.repeat]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:32]

    def _encode(self, corpus: Corpus, folder: Path, progress: Progress | None) -> EncodedPartition:
        with self._borrowed_codec() as (codec, lost):
            if excerpt := excerpt_of(corpus):
                sha256 = receipt_of_extent(corpus.sources[0], 0).sha256
                encode = codec.encoder.encode_batch
                chunks = ((encode([each], False, False)[0], len(each.data)) for each in excerpt)
                segments, hashes = self.write(folder, chunks), [sha256] if sha256 else []
                return EncodedPartition(folder, segments, hashes, lost, is_excerpt=True)
            reader = Reader(corpus, progress)
            segments = self.write(
                folder, self._encoded(codec, reader.batches(), corpus.marked_specials)
            )
        hashes = [receipt.sha256 for receipt in reader.receipts if receipt.sha256]
        return EncodedPartition(folder, segments, hashes, lost, reader.dropped)

    @contextmanager
    def _borrowed_codec(self) -> Iterator[tuple[Codec, Counter[str]]]:
        """With the characters that it loses meanwhile."""
        try:
            codec, losses = self.idle.pop()
        except IndexError:
            losses = Losses() if self.allows_unknown else Refusal(self.vocabulary)
            codec = codec_for(self.vocabulary, losses)
        losses.characters = Counter()
        yield codec, losses.characters
        self.idle.append((codec, losses))

    def _encoded(
        self, codec: Codec, found: Iterable[Document | Batch], marked: Collection[str]
    ) -> Stream:
        """Records go to the engine many at a time."""
        encode_records: Callable[[list[bytes]], EncodedRecords] = (
            MaskingEncoder(self.vocabulary, codec, self.allowed_special, marked).encode_records
            if self.is_masked
            else partial(codec.encode_records, allowed=self.allowed_special, marked=marked)
        )

        def encode(batches: list[Batch]) -> tuple[memoryview, NDArray[np.int64]]:
            ids, bounds, sizes = encode_records(list(chain.from_iterable(batches)))
            return ids, np.column_stack([np.diff(np.array(bounds, np.int64)), sizes])

        for are_records, group in groupby(found, lambda each: isinstance(each, Batch)):
            if are_records:
                batches = batched(cast(Iterator[Batch], group), Batch.size, CHUNK_SIZE // 2)
                yield from map_in_order(encode, batches, self.threads)
            else:
                yield from self.stream(self.vocabulary, codec, group, marked)

    def stream(
        self,
        vocabulary: Vocabulary,
        codec: Codec,
        documents: Iterable[Iterable[bytes]],
        marked: Collection[str],
    ) -> Iterator[tuple[memoryview, int | None]]:
        allowed = self.allowed_special
        if self.is_masked:
            masking = MaskingEncoder(vocabulary, codec, allowed, marked)
            return masking.encode(documents, self.threads)
        return codec.encode(
            documents, eos=True, allowed=allowed, marked=marked, threads=self.threads
        )

    def _joined(self, parts: Sequence[EncodedPartition]) -> EncodedPartition:
        spool = self.spool_of(parts)
        lengths, sizes = np.hstack([block for part in parts for block in part.lengths()])

        def chunks() -> Iterator[tuple[memoryview, bool]]:
            for number, stop in enumerate(np.cumsum(lengths).tolist()):
                ids = spool.read(stop - int(lengths[number]), stop).astype(np.uint32)
                spool.release(stop)
                yield ids.data.cast("B").cast("I"), number == len(lengths) - 1

        def stream() -> Stream:
            codec = codec_for(self.vocabulary)
            yield from ((ids, None) for ids, _ in codec.join_chunks(chunks()))
            yield ids_from([self.vocabulary.role("eos")]), int(sizes.sum())

        unknown = sum((part.unknown for part in parts), Counter[str]())
        folder = parts[0].folder.with_suffix(".joined")
        return EncodedPartition(folder, self.write(folder, stream()), parts[0].hashes, unknown)

    def write(self, folder: Path, stream: Stream) -> list[Segment]:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        with (folder / "lengths").open("wb") as file:
            segments = write_segments(folder, self._blocks(stream, file))
        sync_file(folder / "lengths")
        return segments

    def _blocks(self, stream: Stream, lengths_file: BinaryIO) -> Iterator[NDArray[Any]]:
        """The IDs in large blocks. Their documents' lengths go to the file."""
        held, lengths, length = bytearray(), array("q"), 0

        def flushed() -> NDArray[Any]:
            block = np.frombuffer(held, np.uint32).astype(self.dtype)
            lengths_file.write(np.array(lengths, "<i8").data)
            del held[:], lengths[:]
            return block

        for ids, size in stream:
            if isinstance(size, np.ndarray):
                if held:
                    yield flushed()
                lengths_file.write(size.astype("<i8").data)
                yield np.frombuffer(ids, np.uint32).astype(self.dtype)
                continue
            held += ids
            length += len(ids)
            if size is not None:
                lengths.extend((length, size))
                length = 0
            if len(held) >= _BUFFERED:
                yield flushed()
        yield flushed()


def join_partitions(lists: Iterable[list[EncodedPartition]]) -> list[EncodedPartition]:
    return [partition for partitions in lists for partition in partitions]


def encode_in_parallel(
    corpus: Corpus, encoder: PartitionEncoder, progress: Progress | None
) -> list[EncodedPartition]:
    """Several partitions at once, since one thread cannot read for many.

    In order. Of several failures, the first in the corpus is the one that is raised.
    """
    partitions, total = corpus.partitions(), corpus.size
    at_once = min(encoder.threads, len(partitions), _MOST_AT_ONCE) if total else 1
    read, lock, is_over = [0] * len(partitions), threading.Lock(), threading.Event()

    def encode(number: int) -> list[EncodedPartition]:
        def note(done: int, _: int | None = None) -> None:
            if is_over.is_set():
                raise CancelledError
            with lock:
                read[number] = done
                if progress:
                    progress(sum(read), total)

        size = partitions[number].size or 0
        share = -(-encoder.threads * size // total) if total else encoder.threads
        threads = max(share, encoder.threads // at_once)
        encoded = replace(encoder, threads=threads)(partitions[number], note)
        read[number] = size or read[number]
        return encoded

    if at_once <= 1:
        return join_partitions(map(encode, range(len(partitions))))
    with ThreadPoolExecutor(at_once) as pool:
        try:
            return join_partitions(pool.map(encode, range(len(partitions))))
        finally:
            is_over.set()
