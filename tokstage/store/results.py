"""What the queries of a store return."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from tokstage.vocabulary import Kind


@dataclass(frozen=True)
class Info:
    """One version of a store."""

    version: int
    name: str | None
    versions: int
    profile: str
    stages: int
    vocab_size: int
    fingerprint: str
    ids: dict[Kind, int]
    """How many IDs there are of each kind."""
    files: int
    bytes: int
    units: int
    """Distinct units. This and the two before it are totals of the whole store."""
    partial_counts: bool
    """Whether some tokens were learned from text that this store has not counted."""
    rules: dict[str, Any]
    """The learner's rules, which an extension follows unless told otherwise."""
    retired: int = 0
    """How many IDs are no longer produced."""


class LogEntry(NamedTuple):
    """One version, and how many IDs it added and retired."""

    version: int
    name: str | None
    note: str | None
    stages: int
    vocab_size: int
    added: int
    fingerprint: str
    created_at: str | None
    retired: int = 0


class Frequency(NamedTuple):
    """A unit's total count."""

    text: str
    starts_word: bool
    frequency: int
    id: int | None
    """Its Stage 2 token, or its character's ID if it is only one."""


class Lineage(NamedTuple):
    """A token and, in reading order, the lineage of each part of its recipe."""

    id: int
    stage: int
    kind: Kind
    text: str
    version: int
    frequency: int | None
    parts: tuple["Lineage", ...] = ()


class Rows(NamedTuple):
    columns: list[str]
    rows: list[tuple[Any, ...]]
