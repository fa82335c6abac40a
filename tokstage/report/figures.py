"""The numbers in a report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tokstage.report.corpus import CorpusFigures
from tokstage.vocabulary import STAGE_OF, Vocabulary

_POINTS_PER_DOUBLING = 8


class VersionFigures(NamedTuple):
    version: int
    name: str | None
    stages: int
    vocab_size: int
    added_by_stage: list[int]
    retired: int


class CurvePoint(NamedTuple):
    """Among the units of two or more characters, the one at `rank`."""

    rank: int
    frequency: int
    vocab_size: int
    """The size of a two-stage vocabulary that would just reach it."""
    coverage: float
    """The share of their occurrences that would then be one token."""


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
    retired: int
    original_ids: int
    """How many of the IDs are an adopted tokenizer's."""


def figures_of(
    vocabulary: Vocabulary,
    histogram: Sequence[tuple[int, int]],
    counts_version: int | None,
    corpus: CorpusFigures | None,
) -> Figures:
    """`histogram` has each frequency, falling, and how many units have it."""
    versions, start = [], 0
    for number, name, stages, size, _, retired, *_ in vocabulary.versions:
        added = _by_stage(vocabulary, start, size)
        versions.append(VersionFigures(number, name, stages, size, added, len(retired)))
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
        retired=len(vocabulary.retired),
        original_ids=vocabulary.own_start,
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
