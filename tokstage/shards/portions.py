"""Encodes one portion of a corpus into the work folder. A finished portion is never done again."""

import hashlib
import json
import os
import shutil
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from tokstage import __version__
from tokstage.corpus.documents import Batch, Document
from tokstage.corpus.reader import Dropped, Progress, Reader, path_of, receipt_of_span
from tokstage.corpus.sources import Corpus, cannot_read
from tokstage.corpus.spans import Survey, excerpt_of
from tokstage.engine import current_engine
from tokstage.engine.documents import DocumentEncoder, document_encoder
from tokstage.engine.seams import ids_from
from tokstage.files import sync_file, write_whole
from tokstage.shards.masking import MaskingEncoder
from tokstage.shards.segments import SUMMARY, Segment, Tape, write_segments
from tokstage.text.chunks import CHUNK_SIZE
from tokstage.threads import map_in_order
from tokstage.tokenizer.losses import Losses, Refusal
from tokstage.vocabulary import Vocabulary

Stream = Iterable[tuple[memoryview, int | NDArray[np.int64] | None]]
"""IDs in order. A document's last ones come with its size in bytes. Many whole documents come with
a row for each: the number of its IDs, and that size."""

_BUFFERED = 1 << 20
_LENGTHS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Portion:
    folder: Path
    segments: list[Segment]
    hashes: list[str]
    unknown: Counter[str]
    dropped: Dropped
    is_excerpt: bool = False
    """Whether it is a part of one document. Its "documents" are then chunks."""

    @classmethod
    def finished(cls, folder: Path) -> "Portion | None":
        if not (folder / SUMMARY).exists():
            return None
        found = json.loads((folder / SUMMARY).read_bytes())
        segments = [Segment(folder / name, ids) for name, ids in found["segments"]]
        dropped = Dropped(found["dropped"], tuple(found["reasons"]))
        unknown = Counter(found["unknown"])
        return cls(folder, segments, found["hashes"], unknown, dropped, found["is_excerpt"])

    def finish(self) -> "Portion":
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
class PortionEncoder:
    folder: Path
    vocabulary: Vocabulary
    dtype: np.dtype[Any]
    allowed_special: tuple[str, ...]
    threads: int
    is_masked: bool = False
    allows_unknown: bool = True
    kept: list[DocumentEncoder] = field(default_factory=list)

    def __call__(self, corpus: Corpus, progress: Progress | None = None) -> list[Portion]:
        folder = self.folder / self._key(corpus)
        return [Portion.finished(folder) or self._encode(corpus, folder, progress).finish()]

    def _losses(self) -> Losses:
        return Losses() if self.allows_unknown else Refusal(self.vocabulary)

    @property
    def survey(self) -> Survey:
        scheme = self.vocabulary.scheme
        return Survey(None if self.allowed_special or self.is_masked or scheme.borrowed else scheme)

    def with_whole_documents(self, portions: Sequence[Portion]) -> Iterator[Portion]:
        """Joins the excerpts of each document that workers shared."""
        files = accumulate(1 if portion.hashes else 0 for portion in portions)
        for _, group in groupby(zip(files, portions, strict=True), lambda pair: pair[0]):
            parts = [portion for _, portion in group]
            yield from [self._joined(parts)] if parts[0].is_excerpt else parts

    def _key(self, corpus: Corpus) -> str:
        """Changes with anything that could change the portion. A stream is never the same twice."""
        try:
            stamps = [
                os.urandom(8).hex() if source.size is None else Path(source.name).stat().st_mtime_ns
                for source in corpus.sources
            ]
        except OSError as error:
            raise cannot_read(error.filename, error) from error
        files = [(path_of(source), source.size, source.span) for source in corpus.sources]
        rules = [
            self.vocabulary.version.fingerprint,
            self.dtype.str,
            self.allowed_special,
            self.is_masked,
            self.allows_unknown,
        ]
        rules.append(corpus.chat.sources if corpus.chat else "")
        content = [__version__, rules, corpus.reading.changed(), files, stamps, corpus.repeat]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:32]

    def _encode(self, corpus: Corpus, folder: Path, progress: Progress | None) -> Portion:
        if excerpt := excerpt_of(corpus):
            losses, sha256 = self._losses(), receipt_of_span(corpus.sources[0], 0).sha256
            encode = current_engine().encoder(self.vocabulary, losses).encode_batch
            chunks = ((encode([each], False, False)[0], len(each.data)) for each in excerpt)
            segments, hashes = self.write(folder, chunks), [sha256] if sha256 else []
            return Portion(folder, segments, hashes, losses.characters, Dropped(), is_excerpt=True)
        reader, losses = Reader(corpus.reading, progress, corpus.size, corpus.chat), self._losses()
        marked = corpus.chat.specials if corpus.chat else ()
        if marked or self.is_masked or self.allowed_special or self.vocabulary.scheme.borrowed:
            documents = reader.documents(corpus.sources)
            stream: Stream = self.stream(self.vocabulary, documents, marked, losses)
        else:
            stream = self._plain_stream(reader.batches(corpus.sources), losses)
        segments = self.write(folder, stream)
        hashes = [receipt.sha256 for receipt in reader.receipts if receipt.sha256]
        return Portion(folder, segments, hashes, losses.characters, reader.dropped)

    def _plain_stream(self, found: Iterable[Document | Batch], losses: Losses) -> Stream:
        """Where no text holds a special, records go to the engine many at a time."""
        encoder = self.kept[0] if self.kept else document_encoder(self.vocabulary, losses)
        if self.vocabulary.scheme.longest_match:  # it loses nothing, so portions can share it
            self.kept[:] = [encoder]

        def encode(texts: list[bytes]) -> tuple[memoryview, NDArray[np.int64]]:
            ids, bounds = encoder.encoder.encode_batch(texts, False, True)
            sizes = np.fromiter(map(len, texts), np.int64, len(texts))
            return ids, np.column_stack([np.diff(np.array(bounds, np.int64)), sizes])

        for are_records, group in groupby(found, lambda each: isinstance(each, Batch)):
            if are_records:
                yield from map_in_order(encode, _enlarged(group), self.threads)
            else:
                yield from encoder.encode(group, eos=True, threads=self.threads)

    def stream(
        self,
        vocabulary: Vocabulary,
        documents: Iterable[Iterable[bytes]],
        marked: Collection[str],
        losses: Losses,
    ) -> Iterator[tuple[memoryview, int | None]]:
        encoder, allowed = document_encoder(vocabulary, losses), self.allowed_special
        if self.is_masked:
            return MaskingEncoder(vocabulary, encoder, allowed, marked).encode(
                documents, self.threads
            )
        return encoder.encode(
            documents, eos=True, allowed=allowed, marked=marked, threads=self.threads
        )

    def _joined(self, parts: Sequence[Portion]) -> Portion:
        tape = Tape([segment for part in parts for segment in part.segments], self.dtype)
        lengths, sizes = np.hstack([block for part in parts for block in part.lengths()])

        def chunks() -> Iterator[tuple[memoryview, bool]]:
            for number, stop in enumerate(np.cumsum(lengths).tolist()):
                ids = tape.read(stop - int(lengths[number]), stop).astype(np.uint32)
                tape.release(stop)
                yield ids.data.cast("B").cast("I"), number == len(lengths) - 1

        def stream() -> Stream:
            encoder = document_encoder(self.vocabulary)
            yield from ((ids, None) for ids, _ in encoder.chunks.mended(chunks()))
            yield ids_from([self.vocabulary.role("eos")]), int(sizes.sum())

        unknown = sum((part.unknown for part in parts), Counter[str]())
        folder = parts[0].folder.with_suffix(".joined")
        return Portion(folder, self.write(folder, stream()), parts[0].hashes, unknown, Dropped())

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


def _enlarged(batches: Iterable[Any]) -> Iterator[list[bytes]]:
    texts: list[bytes] = []
    held = 0
    for batch in batches:
        texts += batch
        held += sum(map(len, batch)) + 64 * len(batch)
        if held >= CHUNK_SIZE // 2:
            yield texts
            texts, held = [], 0
    if texts:
        yield texts


def join_portions(lists: list[list[Portion]]) -> list[Portion]:
    return [portion for portions in lists for portion in portions]
