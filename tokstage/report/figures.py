"""The numbers in a report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tokstage.corpus.reader import Dropped
from tokstage.measures.auditing import audit_of
from tokstage.measures.comparing import Comparison
from tokstage.measures.sizes import SizePoint
from tokstage.measures.usage import Usage
from tokstage.vocabulary import STAGE_OF, Vocabulary

_EXAMPLES = 30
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


class Found(NamedTuple):
    """A finding of the audit, with only its first tokens."""

    kind: str
    meaning: str
    prevented_by: str
    total: int
    examples: list[int]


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
    sizes: list[SizePoint]
    audit: list[Found]
    comparison: Comparison | None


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
    for number, name, stages, size, *_ in vocabulary.versions:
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


def corpus_figures(
    vocabulary: Vocabulary, usage: Usage, sizes: list[SizePoint], comparison: Comparison | None
) -> CorpusFigures:
    stages = np.array([STAGE_OF[kind] for kind in vocabulary.kinds], np.uint8)
    unk, word_bound = vocabulary.roles.unk, vocabulary.roles.word_bound
    stages[[id for id in (unk, word_bound) if id is not None]] = 1
    uses, total = usage.uses, int(usage.uses.sum())
    findings = audit_of(vocabulary, usage).findings
    return CorpusFigures(
        documents=usage.documents,
        bytes=usage.bytes,
        ids=total,
        bytes_per_id=usage.bytes / total,
        share_by_stage=[int(uses[stages == stage].sum()) / total for stage in range(4)],
        byte_ids=int(uses[list(vocabulary.byte_ids.values())].sum()),
        unknown_ids=0 if unk is None else int(uses[unk]),
        unknown_characters=dict(
            sorted(usage.unknown.items(), key=lambda each: (-each[1], each[0]))
        ),
        dropped=usage.dropped,
        sample=usage.opening,
        sizes=sizes,
        audit=[
            Found(kind, meaning, flag, len(tokens), [token.id for token in tokens[:_EXAMPLES]])
            for kind, meaning, flag, tokens in findings
        ],
        comparison=comparison,
    )
