"""What the operations that change or compare versions return."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tokstage.corpus.reader import Dropped
from tokstage.corpus.sources import Skipped
from tokstage.vocabulary import KINDS, Kind, Token, Vocabulary


class RetiredToken(NamedTuple):
    id: int
    kind: Kind
    text: str
    frequency: int | None
    """As the view `vocabulary` has it."""
    new_ids: tuple[int, ...]
    """How its text encodes from now on."""


ENOUGH_USES = 20


class TrialSize(NamedTuple):
    added: int
    saved_share: float
    """Of the IDs of the given text."""
    trainable: int
    """The new tokens that the given text uses often enough for a model to learn them."""


@dataclass(frozen=True)
class Change:
    """What a command did to a store."""

    version: int
    profile: str
    stages: int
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
    dropped: Dropped = field(default_factory=Dropped)
    already_counted: tuple[str, ...] = ()
    """Files whose content an earlier run counted, and which were not counted again."""
    edited: tuple[str, ...] = ()
    """Files that changed since an earlier run. Both their old and new content now count."""
    tokens: tuple[Token, ...] = ()
    """What a dry run would add."""
    notes: tuple[str, ...] = ()
    """What a person should know, in sentences."""
    changed_share: float | None = None
    """Of an extension: the share of the given text, in passages, whose IDs are now others."""
    saved_shares: dict[str, float] = field(default_factory=dict)
    """Of an adopted store's extension: for each top folder, the share of IDs that it saves."""
    retired: tuple[RetiredToken, ...] = ()
    secrets: int = 0
    """How often text shaped like a key, a card number or an email address was left out."""
    sizes: tuple[TrialSize, ...] = ()
    """Of a dry run with a corpus: what its size and some others would give."""


class NewToken(NamedTuple):
    id: int
    stage: int
    kind: Kind
    text: str
    recipe: tuple[int, ...]
    old_ids: tuple[int, ...]
    """How the older version encodes this token's text."""


class Side(NamedTuple):
    """One of the two versions in a `Diff`."""

    version: int
    name: str | None
    stages: int
    vocab_size: int
    fingerprint: str


class Diff(NamedTuple):
    old: Side
    new: Side
    tokens: tuple[NewToken, ...]
    retired: tuple[Token, ...]
    """Those that the newer version no longer produces."""


@dataclass(frozen=True)
class Exported:
    path: Path
    notes: tuple[str, ...]
    """Where the export stops working, in sentences."""


def change_between(old: Vocabulary, new: Vocabulary, notes: Sequence[str] = ()) -> Change:
    added = Counter(new.kinds[len(old) :])
    return Change(
        version=new.version.number,
        profile=new.profile.name,
        stages=new.stages,
        vocab_size=len(new),
        fingerprint=new.version.fingerprint,
        new_version=len(new.versions) > len(old.versions),
        added={kind: added[kind] for kind in KINDS if added[kind]},
        notes=tuple(notes),
    )


def as_plain(value: Any) -> Any:
    """A result as the dictionaries and lists of JSON."""
    if is_dataclass(value):
        value = {spec.name: getattr(value, spec.name) for spec in fields(value)}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: as_plain(item) for key, item in value.items()}
    return list(map(as_plain, value)) if isinstance(value, list | tuple) else value
