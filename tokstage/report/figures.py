"""The numbers in a report, with notes where the text that they come from is unfit."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tokstage.corpus.reader import Dropped
from tokstage.measures.auditing import Audit, Finding, worst_first
from tokstage.measures.comparing import Comparison
from tokstage.measures.size_curve import SizeCurve, SizePoint
from tokstage.measures.usage import Provenance, Usage
from tokstage.vocabulary import STAGE_OF, Vocabulary

_EXAMPLES = 30
_ENOUGH_TO_COMPARE = 20_000
NAME_IT = "Name the training text with --train."
_POINTS_PER_DOUBLING = 8


class FindingFigures(NamedTuple):
    """A finding of the audit, with only its first tokens."""

    kind: str
    meaning: str
    prevented_by: str
    total: int
    examples: list[int]
    uses: list[int]


class Saving(NamedTuple):
    """Of this version beside an earlier one."""

    folder: str
    version: int
    ids_then: int
    ids_now: int
    saved_share: float


class Notes(NamedTuple):
    """What a reader must know of each section."""

    sizes: list[str]
    audit: list[str]
    comparison: list[str]
    savings: list[str]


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
    sample: Sequence[int]
    sizes: list[SizePoint]
    audit: list[FindingFigures]
    comparison: Comparison | None
    too_little_text: bool
    """For the audit to tell which tokens are rare."""
    notes: Notes
    savings: list[Saving]
    """For each top folder if there are several, and last for all."""


class Measured(NamedTuple):
    held_out: Usage
    trained: Usage
    """The same as `held_out`, where one corpus serves as both."""
    audit: Audit
    curve: SizeCurve | None
    comparison: Comparison | None
    versions: Comparison | None
    """Of this version and some before it."""


def corpus_figures(
    vocabulary: Vocabulary, provenance: Provenance, measured: Measured
) -> CorpusFigures:
    usage, trained, audit, curve, comparison, versions = measured
    stages = np.array([STAGE_OF[kind] for kind in vocabulary.kinds], np.uint8)
    unk, word_bound = vocabulary.roles.unk, vocabulary.roles.word_bound
    stages[[id for id in (unk, word_bound) if id is not None]] = 1
    uses, total = usage.uses, int(usage.uses.sum())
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
        dropped=usage.dropped if trained is usage else usage.dropped + trained.dropped,
        sample=usage.opening,
        sizes=curve.points if curve else [],
        audit=list(map(_finding_figures, audit.findings)),
        comparison=comparison,
        too_little_text=audit.too_little_text,
        notes=Notes(
            [*_on_sizes(vocabulary, curve, trained, provenance), *(curve.notes if curve else ())],
            list(audit.notes),
            [*_on_comparing(usage, provenance), *comparison.notes] if comparison else [],
            [*_on_comparing(usage, provenance), *versions.notes] if versions else [],
        ),
        savings=list(_savings(versions)) if versions else [],
    )


def _savings(versions: Comparison) -> Iterator[Saving]:
    for folder in versions.listed():
        now, *earlier = folder.spending
        for then in (each for each in earlier if each.ids):
            number = int(then.tokenizer.split()[-1])
            yield Saving(folder.folder, number, then.ids, now.ids, 1 - now.ids / then.ids)


def _finding_figures(finding: Finding) -> FindingFigures:
    first = worst_first(finding)[:_EXAMPLES]
    ids, uses = [token.id for token in first], [token.uses for token in first]
    return FindingFigures(
        finding.kind, finding.meaning, finding.prevented_by, len(finding.tokens), ids, uses
    )


def _on_sizes(
    vocabulary: Vocabulary, curve: SizeCurve | None, trained: Usage, provenance: Provenance
) -> Iterator[str]:
    if vocabulary.is_for_answers:
        yield "For the phrases of answers, `db extend --answers --dry-run` gives other sizes."
    elif not curve:
        return
    elif len(curve.points) < 2:
        yield (
            "The corpus is too small to learn and measure two sizes under this store's rules. "
            "Give more with --train."
        )
    elif shortfall := provenance.shortfall(trained.bytes, curve.sample_size):
        yield f"{shortfall} So this curve lies too low. {NAME_IT}"


def _on_comparing(usage: Usage, provenance: Provenance) -> Iterator[str]:
    if seen := sum(each.sha256 in provenance.hashes for each in usage.receipts if each.size):
        yield (
            f"The store learned from {seen:,} of these files, which favours it. "
            "Compare on held-out text, and name the training text with --train."
        )
    if usage.bytes < _ENOUGH_TO_COMPARE:
        yield f"{usage.bytes:,} bytes are too little to compare by. Give more held-out text."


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
    for each in vocabulary.versions:
        added, retired = _by_stage(vocabulary, start, each.size), len(each.retired)
        versions.append(
            VersionFigures(each.number, each.name, each.stages, each.size, added, retired)
        )
        start = each.size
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
