"""What the methods of `Store` return."""

from dataclasses import dataclass, field

from tokstage.corpus.sources import Skipped
from tokstage.vocabulary import Kind


@dataclass(frozen=True)
class Change:
    """What a command did to a store."""

    version: int
    vocab_size: int
    fingerprint: str
    new_version: bool
    added: dict[Kind, int] = field(default_factory=dict)
    """How many IDs of each kind are new."""
    files: int = 0
    documents: int = 0
    bytes: int = 0
    spelled_share: float | None = None
    """The share of the corpus's IDs that go to spelling out what has no token."""
    skipped: tuple[Skipped, ...] = ()
    notes: tuple[str, ...] = ()
    """What a person should know, in sentences."""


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
