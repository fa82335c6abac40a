"""Tokens, versions and their fingerprints."""

import hashlib
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise
from pkgutil import resolve_name
from typing import Any, ClassVar, Literal, NamedTuple, Self

import orjson

from tokstage.errors import OptionError, VocabularyError
from tokstage.text.splitting import Scheme, Spacing
from tokstage.vocabulary.profile import Profile

PAD, UNK, BOS, EOS, WORD_BOUND = range(5)
"""Of the vocabularies that tokstage builds, and their engines. Other code asks `roles`."""
RESERVED = ("<PAD>", "<UNK>", "<BOS>", "<EOS>", "<WORD_BOUND>")
LONGEST_COMPOSITION = 8
LONGEST_TOKEN = 128
"""In bytes, where a token has bytes of its own."""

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

Recipe = tuple[int, ...]
Value = str | int | Recipe
"""What defines a token: a number for a byte, a tuple of IDs for a composition, else its text."""
Entry = tuple[Kind, Value]
VersionRef = int | str | None
"""A version's number, its name or the start of its fingerprint; None for the newest."""
AllowedSpecials = Collection[str]
"""Texts of specials, or the string "all"."""


FOR_ANSWERS = "answers"
"""Among a version's rules."""


class Roles(NamedTuple):
    """The specials that have a job, by ID. A vocabulary may lack any."""

    pad: int | None = None
    unk: int | None = None
    bos: int | None = None
    eos: int | None = None
    word_bound: int | None = None


Role = Literal["pad", "unk", "bos", "eos", "word_bound"]
OWN_ROLES = Roles(PAD, UNK, BOS, EOS, WORD_BOUND)


class Token(NamedTuple):
    """One ID and what it stands for."""

    id: int
    stage: int
    kind: Kind
    text: str
    recipe: tuple[int, ...]


class Version(NamedTuple):
    """A prefix of the ID space, the number of stages that it encodes with, and its retirements."""

    number: int
    name: str | None
    stages: int
    size: int
    fingerprint: str
    retired: tuple[int, ...] = ()
    """The IDs that are no longer produced from this version on."""
    formerly: tuple[str, ...] = ()
    """Its fingerprints before it was redacted."""
    rules: str = "{}"
    """As JSON, the learner's rules that may travel with it."""

    def is_known_as(self, fingerprint: object) -> bool:
        return fingerprint in (self.fingerprint, *self.formerly)


@dataclass(frozen=True, repr=False)
class Vocabulary:
    """All the tokens up to one version, in columns indexed by ID, and the versions so far.

    This class has tokens whose spaces are implied. A profile may name a subclass, which
    `empty_vocabulary` then gives.
    """

    profile: Profile
    kinds: tuple[Kind, ...] = ()
    values: tuple[Value, ...] = ()
    versions: tuple[Version, ...] = ()

    recipe_kinds: ClassVar[tuple[Kind, ...]] = ("composition",)
    """The kinds whose value is a recipe."""

    @classmethod
    def empty(cls, profile: Profile, original: Any, is_trusted: bool) -> Self:
        return cls(profile)

    def __getstate__(self) -> dict[str, object]:
        """Leaves out what is cached, so that use does not change a pickle."""
        return {spec.name: getattr(self, spec.name) for spec in fields(self)}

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

    def was_known_as(self, fingerprint: object) -> bool:
        """At any version so far."""
        return any(version.is_known_as(fingerprint) for version in self.versions)

    @cached_property
    def retired(self) -> frozenset[int]:
        return frozenset(id for version in self.versions for id in version.retired)

    @cached_property
    def retired_texts(self) -> frozenset[str]:
        return frozenset(map(self.text, self.retired))

    def with_holders(self, ids: Iterable[int]) -> list[int]:
        """These IDs, and those of the tokens that are made of any of them."""
        found = set(ids)
        for id, value in enumerate(self.values) if found else ():
            if isinstance(value, tuple) and not found.isdisjoint(value):
                found.add(id)
        return sorted(found)

    @property
    def inherited(self) -> Sequence[str]:
        """The values of the first tokens, if they came with a pretrained model."""
        return ()

    @property
    def own_start(self) -> int:
        """The first ID that tokstage gave out."""
        return len(self.inherited)

    @property
    def original_json(self) -> str | None:
        """What a store or a file must hold for the inherited tokens to be read back."""
        return None

    @property
    def original_digest(self) -> str | None:
        return None

    @property
    def chat_template(self) -> Any:
        """That of the pretrained model: a source, or a list of named ones."""
        return None

    @property
    def reserved_ids(self) -> frozenset[int | None]:
        """The specials whose roles no model's config may change."""
        return frozenset(self.roles)

    @property
    def roles(self) -> Roles:
        return OWN_ROLES

    def role(self, name: Role) -> int:
        id: int | None = getattr(self.roles, name)
        if id is None:
            raise OptionError(
                f"This vocabulary has no {name}_token. Do without it, or adopt the tokenizer from "
                "a folder whose tokenizer_config.json names one."
            )
        return id

    @property
    def role_texts(self) -> dict[str, str]:
        """As transformers names them."""
        roles = self.roles._replace(word_bound=None)._asdict().items()
        return {f"{role}_token": self.text(id) for role, id in roles if id is not None}

    def entries(self, start: int = 0) -> list[Entry]:
        return list(zip(self.kinds[start:], self.values[start:], strict=True))

    @cached_property
    def special_ids(self) -> dict[str, int]:
        return self._ids_of("special")

    @cached_property
    def spellable_specials(self) -> dict[str, int]:
        """Those that a text may be allowed to spell."""
        barred = self.retired | {self.roles.word_bound}
        return {text: id for text, id in self.special_ids.items() if id not in barred}

    def named_specials(self, named: AllowedSpecials, use: str = "allowed") -> dict[str, int]:
        """Those of the spellable ones that a caller has named."""
        if isinstance(named, Iterator):  # it would be used up by the first text
            raise TypeError("allowed_special takes a collection, not an iterator")
        known, texts = self.spellable_specials, [named] if isinstance(named, str) else list(named)
        if "all" in texts and "all" not in known:
            return known
        if unknown := [text for text in texts if text not in known]:
            raise OptionError(
                f"{unknown[0]!r} is no special that can be {use}. Choose from {', '.join(known)}, "
                "or add it to the store with --special."
            )
        return {text: known[text] for text in texts}

    @cached_property
    def byte_ids(self) -> dict[int, int]:
        return self._ids_of("byte")

    @cached_property
    def char_ids(self) -> dict[str, int]:
        return self._ids_of("char")

    @cached_property
    def unit_ids(self) -> dict[tuple[str, bool], int]:
        """Stage 2, keyed by unit."""
        return {
            (str(self.values[id]), kind == "word"): id
            for id, kind in enumerate(self.kinds)
            if STAGE_OF[kind] == 2
        }

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return self._ids_of("word")

    @cached_property
    def composition_ids(self) -> dict[Recipe, int]:
        return self._ids_of("composition")

    def _ids_of(self, kind: Kind) -> dict[Any, int]:
        return {self.values[id]: id for id, own in enumerate(self.kinds) if own == kind}

    @cached_property
    def token_bytes(self) -> tuple[bytes, ...]:
        """What each ID writes, which for a special is nothing."""
        raise VocabularyError(
            f"Under the profile {self.profile.family}, what a token writes depends on its "
            "neighbour, so it has no bytes of its own. Build the vocabulary with --profile literal."
        )

    @cached_property
    def spelled_values(self) -> tuple[Value, ...]:
        """The values as an engine takes them."""
        return self.values

    def token(self, id: int) -> Token:
        kind = self.kinds[id]
        return Token(id, STAGE_OF[kind], kind, self.text(id), self.recipe(id))

    def recipe(self, id: int) -> Recipe:
        value = self.values[id]
        if isinstance(value, str) and STAGE_OF[self.kinds[id]] == 2:
            known = self.char_ids  # a later one leaves the recipe as it was
            return tuple([part if (part := known.get(c, id)) < id else UNK for c in value])
        return value if isinstance(value, tuple) else ()

    def starts_word(self, id: int) -> bool:
        """Whether a space may be implied before it."""
        if isinstance(value := self.values[id], tuple):
            return self.starts_word(value[0])
        return id == self.roles.word_bound or self.kinds[id] == "word"

    def text(self, id: int) -> str:
        """A token's text. A byte's is `<0xE2>`, and a composition's is how it decodes."""
        value = self.spelled_values[id]
        if not isinstance(value, tuple):
            return value if isinstance(value, str) else f"<0x{value:02X}>"
        spacing, text = Spacing(), ""
        for part in value:
            if self.starts_word(part):
                text += spacing.start_word()
            if part != self.roles.word_bound:
                text += spacing.write(self.text(part))
        return text

    def identity(self, id: int, entry: Entry) -> object:
        """What makes it the same token in a copy that grew apart, where it is `entry`."""
        return entry

    def runs_below(self, size: int) -> list[Recipe]:
        """For each ID from `size` on, the lower IDs that it always stands for, if it has any."""
        return [()] * (len(self) - size)

    def format_for(self, ids: Iterable[int]) -> int:
        """The oldest format whose releases read these tokens rightly."""
        return self.profile.file_format

    @cached_property
    def answer_ids(self) -> list[int]:
        """Those that `--answers` added."""
        pairs = pairwise(self.versions)
        return [
            id
            for old, new in pairs
            if FOR_ANSWERS in json.loads(new.rules)
            for id in range(old.size, new.size)
        ]

    @property
    def is_for_answers(self) -> bool:
        return bool(self.answer_ids)

    def without_paths(self, is_unwanted: Callable[[object], bool]) -> Self:
        """Without those of the paths that came with a pretrained model's tokenizer."""
        return self

    def for_encoding(self) -> "Vocabulary":
        """With a special in place of each retired token, since no text encodes to one."""
        return self.with_blanks(self.retired) if self.retired else self

    def with_blanks(self, ids: Iterable[int]) -> Self:
        kinds, values = list(self.kinds), list(self.values)
        for id in ids:
            kinds[id], values[id] = "special", blank_text(id)
        return replace(self, kinds=tuple(kinds), values=tuple(values))

    def is_blank(self, id: int) -> bool:
        return self.kinds[id] == "special" and self.values[id] == blank_text(id)

    def without_prefix(self) -> Self:
        """Encodes and decodes the middle of a text, before which no space is put."""
        return self

    @property
    def origin(self) -> tuple[str, str | None]:
        """Two vocabularies can share tokens only if they share this."""
        return self.profile.name, self.original_digest

    def extended(
        self,
        entries: Sequence[Entry],
        stages: int,
        name: str | None = None,
        retired: Iterable[int] = (),
    ) -> Self:
        """Appends `entries` and retires IDs in a new version, unless that would change nothing."""
        retired = tuple(sorted(set(retired) - self.retired))
        if not entries and not retired and stages == self.stages:
            return self
        kinds = self.kinds + tuple([kind for kind, _ in entries])
        values = self.values + tuple([value for _, value in entries])
        version = Version(len(self.versions) + 1, name, stages, len(kinds), "", retired)
        new = replace(self, kinds=kinds, values=values, versions=(*self.versions, version))
        return new.with_version(fingerprint=new.digest())

    def with_version(self, **changes: Any) -> Self:
        return replace(self, versions=(*self.versions[:-1], self.version._replace(**changes)))

    def digest(self) -> str:
        """What its fingerprint should be: SHA-256 of a list in JSON (RFC 8785)."""
        more = {"original": self.original_digest, "retired": sorted(self.retired)}
        more = {key: value for key, value in more.items() if value}
        content = [self.profile.name, self.stages, self.kinds, self.values]
        return hashlib.sha256(orjson.dumps([*content, more] if more else content)).hexdigest()

    def at(self, ref: VersionRef) -> Self:
        """This vocabulary as it was at an earlier version."""
        version = find_version(self.versions, ref)
        return replace(self.prefix(version.size), versions=self.versions[: version.number])

    def prefix(self, size: int) -> Self:
        """Its first tokens, in no version."""
        return replace(self, kinds=self.kinds[:size], values=self.values[:size], versions=())


def empty_vocabulary(profile: Profile, original: Any = None, is_trusted: bool = True) -> Vocabulary:
    """Of the profile's own class. `original` is its parsed `original_json`, if it has one."""
    kind: type[Vocabulary] = resolve_name(profile.vocabulary)
    return kind.empty(profile, original, is_trusted)


def blank_text(id: int) -> str:
    """Of the special that a redacted token becomes."""
    return f"<|redacted_{id}|>"


def find_version(versions: Sequence[Version], ref: VersionRef) -> Version:
    """Tries `ref` as a number, then as a name, then as four or more digits of a fingerprint."""
    if ref is None:
        return versions[-1]
    text = str(ref)
    found = [version for version in versions if text in (str(version.number), version.name)]
    if not found and isinstance(ref, str) and len(ref) >= 4:
        start = ref.lower()
        found = [
            v for v in versions if any(f.startswith(start) for f in (v.fingerprint, *v.formerly))
        ]
    if len(found) == 1:
        return found[0]
    if found:
        raise VocabularyError(f"Several fingerprints start with {text}. Give more digits.")
    raise VocabularyError(
        f"There is no version {text!r}; the newest is {len(versions)}. "
        "`tokstage db log` lists the numbers, names and fingerprints."
    )


def templates_by_name(found: Any) -> dict[str, str]:
    """A config has one chat template, or a list of named ones."""
    listed = found if isinstance(found, list) else [{"name": "default", "template": found}]
    return {each["name"]: each["template"] for each in listed if isinstance(each["template"], str)}
