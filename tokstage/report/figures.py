"""The numbers in a report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tokstage.corpus.reader import Dropped, Progress
from tokstage.corpus.sources import Corpus, empty_corpus
from tokstage.tokenizer.corpus import CorpusEncoder
from tokstage.vocabulary import STAGE_OF, UNK, WORD_BOUND, Vocabulary

_SAMPLE_IDS = 300
_POINTS_PER_DOUBLING = 8


class VersionFigures(NamedTuple):
    version: int
    name: str | None
    stages: int
    vocab_size: int
    added_by_stage: list[int]


class CurvePoint(NamedTuple):
    """Among the units of two or more characters, the one at `rank`."""

    rank: int
    frequency: int
    vocab_size: int
    """The size of a two-stage vocabulary that would just reach it."""
    coverage: float
    """The share of their occurrences that would then be one token."""


@dataclass(frozen=True)
class CorpusFigures:
    documents: int
    bytes: int
    ids: int
    bytes_per_id: float
    share_by_stage: list[float]
    """Stage 1 includes `<WORD_BOUND>` and `<UNK>`, which belong to spellings."""
    byte_ids: int
    """How many of the IDs are byte tokens."""
    unknown_ids: int
    """How many of the IDs are `<UNK>`."""
    unknown_characters: dict[str, int]
    dropped: Dropped
    sample: list[int]


@dataclass(frozen=True)
class Figures:
    version: int
    profile: str
    stages: int
    vocab_size: int
    fingerprint: str
    ids_by_stage: list[int]
    versions: list[VersionFigures]
    curve: list[CurvePoint]
    counts_version: int | None
    """The version whose counts the curve shows, which can be a later one."""
    corpus: CorpusFigures | None


def figures_of(
    vocabulary: Vocabulary,
    histogram: Sequence[tuple[int, int]],
    counts_version: int | None,
    corpus: CorpusFigures | None,
) -> Figures:
    """`histogram` has each frequency, falling, and how many units have it."""
    versions, start = [], 0
    for number, name, stages, size, _ in vocabulary.versions:
        versions.append(
            VersionFigures(number, name, stages, size, _by_stage(vocabulary, start, size))
        )
        start = size
    by_stage = _by_stage(vocabulary, 0, len(vocabulary))
    return Figures(
        version=vocabulary.version.number,
        profile=vocabulary.profile.name,
        stages=vocabulary.stages,
        vocab_size=len(vocabulary),
        fingerprint=vocabulary.version.fingerprint,
        ids_by_stage=by_stage,
        versions=versions,
        curve=list(_curve(histogram, by_stage[0] + by_stage[1])),
        counts_version=counts_version,
        corpus=corpus,
    )


def _by_stage(vocabulary: Vocabulary, start: int, end: int) -> list[int]:
    counts = Counter(map(STAGE_OF.__getitem__, vocabulary.kinds[start:end]))
    return [counts[stage] for stage in range(4)]


def _curve(histogram: Sequence[tuple[int, int]], lower_ids: int) -> Iterator[CurvePoint]:
    last = sum(units for _, units in histogram)
    total = sum(frequency * units for frequency, units in histogram)
    rank, passed, covered = 1, 0, 0
    for frequency, units in histogram:
        while rank <= passed + units:
            coverage = (covered + (rank - passed) * frequency) / total
            yield CurvePoint(rank, frequency, lower_ids + rank, coverage)
            step = max(rank // _POINTS_PER_DOUBLING, 1)
            rank = min(rank + step, last) if rank < last else last + 1
        passed, covered = passed + units, covered + frequency * units


def measure(
    vocabulary: Vocabulary, corpus: Corpus, threads: int | None, progress: Progress | None
) -> CorpusFigures:
    encoder = CorpusEncoder(vocabulary, corpus, progress)
    reader, losses = encoder.reader, encoder.losses
    stages = np.array([STAGE_OF[kind] for kind in vocabulary.kinds], np.uint8)
    stages[[UNK, WORD_BOUND]] = 1
    size, uses = 0, np.zeros(len(vocabulary), np.int64)
    sample: list[int] = []

    sample_is_done = False
    for ids, document_size in encoder.encode(threads=threads):
        size += document_size or 0
        np.add.at(uses, np.frombuffer(ids, np.uint32), 1)
        if not sample_is_done:
            sample += ids[: _SAMPLE_IDS - len(sample)]
            sample_is_done = document_size is not None and bool(sample)
    if not (total := int(uses.sum())):
        raise empty_corpus(corpus, reader.dropped.reasons)
    return CorpusFigures(
        documents=sum(receipt.documents for receipt in reader.receipts),
        bytes=size,
        ids=total,
        bytes_per_id=size / total,
        share_by_stage=[int(uses[stages == stage].sum()) / total for stage in range(4)],
        byte_ids=int(uses[list(vocabulary.ids_of("byte").values())].sum()),
        unknown_ids=int(uses[UNK]),
        unknown_characters=dict(
            sorted(losses.characters.items(), key=lambda each: (-each[1], each[0]))
        ),
        dropped=reader.dropped,
        sample=sample,
    )
