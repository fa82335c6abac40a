"""The report's figures on held-out and training text, with notes where either is unfit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tokstage.corpus.reader import Dropped
from tokstage.measures.auditing import Finding, audit_of, worst_first
from tokstage.measures.comparing import Comparison
from tokstage.measures.sizes import SizePoint
from tokstage.measures.training import Training
from tokstage.measures.usage import Usage
from tokstage.vocabulary import STAGE_OF, Vocabulary

_EXAMPLES = 30
_ENOUGH_TO_COMPARE = 20_000
_NAME_IT = "Name the training text with --train."


class Found(NamedTuple):
    """A finding of the audit, with only its first tokens."""

    kind: str
    meaning: str
    prevented_by: str
    total: int
    examples: list[int]
    uses: list[int]


class SizeCurve(NamedTuple):
    points: list[SizePoint]
    sample_size: int


class Notes(NamedTuple):
    """What a reader must know of each section."""

    sizes: list[str]
    audit: list[str]
    comparison: list[str]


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
    audit: list[Found]
    comparison: Comparison | None
    too_little_text: bool
    """For the audit to tell which tokens are rare."""
    notes: Notes


class Measured(NamedTuple):
    held_out: Usage
    trained: Usage
    """The same as `held_out`, where one corpus serves as both."""
    curve: SizeCurve | None
    comparison: Comparison | None


def corpus_figures(vocabulary: Vocabulary, training: Training, measured: Measured) -> CorpusFigures:
    usage, trained, curve, comparison = measured
    stages = np.array([STAGE_OF[kind] for kind in vocabulary.kinds], np.uint8)
    unk, word_bound = vocabulary.roles.unk, vocabulary.roles.word_bound
    stages[[id for id in (unk, word_bound) if id is not None]] = 1
    uses, total = usage.uses, int(usage.uses.sum())
    audit = audit_of(vocabulary, trained, training, _NAME_IT)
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
        audit=list(map(_found, audit.findings)),
        comparison=comparison,
        too_little_text=audit.too_little_text,
        notes=Notes(
            list(_on_sizes(curve, trained, training)) if curve else [],
            list(audit.notes),
            [*_on_comparing(usage, training), *comparison.notes] if comparison else [],
        ),
    )


def _found(finding: Finding) -> Found:
    first = worst_first(finding)[:_EXAMPLES]
    ids, uses = [token.id for token in first], [token.uses for token in first]
    return Found(*finding[:3], len(finding.tokens), ids, uses)


def _on_sizes(curve: SizeCurve, trained: Usage, training: Training) -> Iterator[str]:
    if len(curve.points) < 2:
        yield "The corpus is too small to learn and measure two sizes. Give more with --train."
    elif shortfall := training.shortfall(trained.bytes, curve.sample_size):
        yield f"{shortfall} So this curve lies too low. {_NAME_IT}"


def _on_comparing(usage: Usage, training: Training) -> Iterator[str]:
    if seen := sum(each.sha256 in training.hashes for each in usage.receipts if each.size):
        yield (
            f"The store learned from {seen:,} of these files, which favours it. "
            "Compare on held-out text, and name the training text with --train."
        )
    if usage.bytes < _ENOUGH_TO_COMPARE:
        yield f"{usage.bytes:,} bytes are too little to compare by. Give more held-out text."
