"""Encodes one portion of a corpus into the work folder. A finished portion is never done again."""

import hashlib
import json
import os
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from tokstage import __version__
from tokstage.corpus.reader import Dropped, Progress, path_of
from tokstage.corpus.sources import Corpus, cannot_read
from tokstage.files import draft_of, write_whole
from tokstage.tokenizer.corpus import CorpusEncoder
from tokstage.vocabulary import Vocabulary

_BUFFERED = 1 << 20
_LENGTHS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Portion:
    """IDs end to end in `stem.ids`, and each document's IDs and bytes in `stem.lengths`."""

    stem: Path
    hashes: list[str]
    unknown: Counter[str]
    dropped: Dropped

    def lengths(self) -> Iterator[NDArray[np.int64]]:
        """Blocks of two rows: the number of each document's IDs, and of its bytes."""
        with self.stem.with_suffix(".lengths").open("rb") as file:
            while data := file.read(16 * _LENGTHS_AT_ONCE):
                yield np.frombuffer(data, "<i8").reshape(-1, 2).T


@dataclass(frozen=True)
class PortionEncoder:
    folder: Path
    vocabulary: Vocabulary
    dtype: np.dtype[Any]
    allowed_special: tuple[str, ...]
    threads: int

    def __call__(self, corpus: Corpus, progress: Progress | None = None) -> list[Portion]:
        stem = self.folder / self._key(corpus)
        summary = stem.with_suffix(".json")  # written last
        if not summary.exists():
            write_whole(summary, json.dumps(self._encode(corpus, stem, progress)).encode())
        found = json.loads(summary.read_bytes())
        dropped = Dropped(found["dropped"], tuple(found["reasons"]))
        return [Portion(stem, found["hashes"], Counter(found["unknown"]), dropped)]

    def _key(self, corpus: Corpus) -> str:
        """Changes with anything that could change the portion. A stream is never the same twice."""
        try:
            stamps = [
                os.urandom(8).hex() if source.size is None else Path(source.name).stat().st_mtime_ns
                for source in corpus.sources
            ]
        except OSError as error:
            raise cannot_read(error.filename, error) from error
        files = [(path_of(source), source.size) for source in corpus.sources]
        rules = [self.vocabulary.version.fingerprint, self.dtype.str, self.allowed_special]
        content = json.dumps([__version__, rules, asdict(corpus.reading), files, stamps])
        return hashlib.sha256(content.encode()).hexdigest()[:32]

    def _encode(self, corpus: Corpus, stem: Path, progress: Progress | None) -> dict[str, Any]:
        encoder = CorpusEncoder(self.vocabulary, corpus, progress)
        reader, losses = encoder.reader, encoder.losses
        stream = encoder.encode(eos=True, allowed=self.allowed_special, threads=self.threads)
        with (
            draft_of(stem.with_suffix(".ids")) as ids_draft,
            draft_of(stem.with_suffix(".lengths")) as lengths_draft,
            ids_draft.open("wb") as ids_file,
            lengths_draft.open("wb") as lengths_file,
        ):
            self._write(stream, ids_file, lengths_file)
        return {
            "hashes": [receipt.sha256 for receipt in reader.receipts],
            "unknown": losses.characters,
            "dropped": reader.dropped.count,
            "reasons": reader.dropped.reasons,
        }

    def _write(
        self,
        stream: Iterable[tuple[memoryview, int | None]],
        ids_file: BinaryIO,
        lengths_file: BinaryIO,
    ) -> None:
        held, lengths, length = bytearray(), array("q"), 0

        def flush() -> None:
            ids_file.write(np.frombuffer(held, np.uint32).astype(self.dtype).data)
            lengths_file.write(np.array(lengths, "<i8").data)
            del held[:], lengths[:]

        for ids, size in stream:
            held += ids
            length += len(ids)
            if size is not None:
                lengths.extend((length, size))
                length = 0
            if len(held) >= _BUFFERED:
                flush()
        flush()


def joined(lists: list[list[Portion]]) -> list[Portion]:
    return [portion for portions in lists for portion in portions]
