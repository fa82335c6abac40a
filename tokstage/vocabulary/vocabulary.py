"""Tokens, versions and their fingerprints."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import orjson

from tokstage.errors import VocabularyError
from tokstage.text.exact import Spacing
from tokstage.text.profile import Profile
from tokstage.text.scheme import Scheme

PAD, UNK, BOS, EOS, WORD_BOUND = range(5)
RESERVED = ("<PAD>", "<UNK>", "<BOS>", "<EOS>", "<WORD_BOUND>")
LONGEST_COMPOSITION = 8

Kind = Literal["special", "byte", "char", "word", "piece", "composition"]
# In the order in which a version appends them.
STAGE_OF: dict[Kind, int] = {
    "special": 0,
    "byte": 1,
    "char": 1,
    "word": 2,
    "piece": 2,
    "composition": 3,
}
KINDS = tuple(STAGE_OF)

Value = Any
"""What defines a token: a number for a byte, a tuple of IDs for a composition, else its text."""
Entry = tuple[Kind, Value]
VersionRef = int | str | None
"""A version's number, its name or the start of its fingerprint; None for the newest."""


class Token(NamedTuple):
    """One ID and what it stands for."""

    id: int
    stage: int
    kind: Kind
    text: str
    recipe: tuple[int, ...]


class Version(NamedTuple):
    """A prefix of the ID space, and the number of stages that it encodes with."""

    number: int
    name: str | None
    stages: int
    size: int
    fingerprint: str


@dataclass(frozen=True, repr=False)
class Vocabulary:
    """All the tokens up to one version, in columns indexed by ID, and the versions so far."""

    profile: Profile
    kinds: tuple[Kind, ...] = ()
    values: tuple[Value, ...] = ()
    versions: tuple[Version, ...] = ()

    def __reduce__(self) -> tuple[type["Vocabulary"], tuple[object, ...]]:
        """Leaves out what is cached, so that use does not change a pickle."""
        return Vocabulary, (self.profile, self.kinds, self.values, self.versions)

    def __len__(self) -> int:
        return len(self.kinds)

    @property
    def scheme(self) -> Scheme:
        return self.profile.scheme

    @property
    def version(self) -> Version:
        return self.versions[-1]

    @property
    def stages(self) -> int:
        return self.version.stages if self.versions else self.profile.default_stages

    def entries(self, start: int = 0) -> list[Entry]:
        return list(zip(self.kinds[start:], self.values[start:], strict=True))

    def ids_of(self, kind: Kind) -> dict[Value, int]:
        """The tokens of one kind, from value to ID."""
        return {self.values[id]: id for id, own in enumerate(self.kinds) if own == kind}

    @cached_property
    def special_ids(self) -> dict[str, int]:
        return self.ids_of("special")

    @cached_property
    def char_ids(self) -> dict[str, int]:
        return self.ids_of("char")

    @cached_property
    def unit_ids(self) -> dict[tuple[str, bool], int]:
        """Stage 2, keyed by unit."""
        return {
            (self.values[id], kind == "word"): id
            for id, kind in enumerate(self.kinds)
            if STAGE_OF[kind] == 2
        }

    @cached_property
    def spelled_values(self) -> tuple[Value, ...]:
        """Of fixed strings: the values, with each composition's text in place of its recipe."""
        values = list(self.values)
        for id, value in enumerate(values):
            if type(value) is tuple:
                text = ""
                for part in value:  # several times as fast as `join`, for so few
                    text += values[part]
                values[id] = text
        return tuple(values)

    @cached_property
    def token_bytes(self) -> tuple[bytes, ...]:
        """Of fixed strings: what each ID writes, which for a special is nothing."""
        return tuple(
            b"" if kind == "special" else bytes([value]) if kind == "byte" else value.encode()
            for kind, value in zip(self.kinds, self.spelled_values, strict=True)
        )

    def token(self, id: int) -> Token:
        kind = self.kinds[id]
        return Token(id, STAGE_OF[kind], kind, self.text(id), self.recipe(id))

    def recipe(self, id: int) -> tuple[int, ...]:
        kind, value = self.kinds[id], self.values[id]
        if STAGE_OF[kind] == 2:
            return tuple(map(self.char_ids.__getitem__, value))
        return tuple(value) if kind == "composition" else ()

    def starts_word(self, id: int) -> bool:
        """Whether a space may be implied before it."""
        if self.scheme.fixed_strings:
            return False
        if self.kinds[id] == "composition":
            return self.starts_word(self.values[id][0])
        return id == WORD_BOUND or self.kinds[id] == "word"

    def text(self, id: int) -> str:
        """A token's text. A byte's is `<0xE2>`, and a composition's is how it decodes."""
        kind, value = self.kinds[id], self.values[id]
        if kind == "byte":
            return f"<0x{value:02X}>"
        if kind != "composition":
            return str(value)
        if self.scheme.fixed_strings:
            return str(self.spelled_values[id])
        spacing, text = Spacing(), ""
        for part in value:
            if self.starts_word(part):
                text += spacing.start_word()
            if part != WORD_BOUND:
                text += spacing.write(self.values[part])
        return text

    def extended(
        self, entries: Sequence[Entry], stages: int, name: str | None = None
    ) -> "Vocabulary":
        """Appends `entries` as a new version, unless that would change nothing."""
        if not entries and stages == self.stages:
            return self
        kinds = self.kinds + tuple([kind for kind, _ in entries])
        values = self.values + tuple([value for _, value in entries])
        digest = fingerprint(self.profile, stages, kinds, values)
        version = Version(len(self.versions) + 1, name, stages, len(kinds), digest)
        return Vocabulary(self.profile, kinds, values, (*self.versions, version))

    def at(self, ref: VersionRef) -> "Vocabulary":
        """This vocabulary as it was at an earlier version."""
        version = find_version(self.versions, ref)
        return replace(
            self,
            kinds=self.kinds[: version.size],
            values=self.values[: version.size],
            versions=self.versions[: version.number],
        )


def fingerprint(
    profile: Profile, stages: int, kinds: Sequence[Kind], values: Sequence[Value]
) -> str:
    """SHA-256 of `[profile, stages, kinds, values]` as canonical JSON (RFC 8785)."""
    return hashlib.sha256(orjson.dumps([profile.name, stages, kinds, values])).hexdigest()


def find_version(versions: Sequence[Version], ref: VersionRef) -> Version:
    """Tries `ref` as a number, then as a name, then as four or more digits of a fingerprint."""
    if ref is None:
        return versions[-1]
    text = str(ref)
    found = [version for version in versions if text in (str(version.number), version.name)]
    if not found and isinstance(ref, str) and len(ref) >= 4:
        found = [version for version in versions if version.fingerprint.startswith(ref.lower())]
    if len(found) == 1:
        return found[0]
    if found:
        raise VocabularyError(f"Several fingerprints start with {text}. Give more digits.")
    raise VocabularyError(
        f"There is no version {text!r}; the newest is {len(versions)}. "
        "`tokstage db log` lists the numbers, names and fingerprints."
    )
