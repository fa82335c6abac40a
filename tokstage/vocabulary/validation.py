"""What makes a token or a version's name valid. Each function returns the fault, or None."""

import re
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import NamedTuple

from tokstage.vocabulary.vocabulary import (
    KINDS,
    LONGEST_COMPOSITION,
    RESERVED,
    STAGE_OF,
    WORD_BOUND,
    Entry,
    Kind,
    Value,
    Vocabulary,
)

_NOT_STORABLE = re.compile("[\0\ud800-\udfff]")


class Fault(NamedTuple):
    id: int
    reason: str
    """It goes on from the token's name."""


def fault_in_text(text: object) -> str | None:
    """For the text of a special or a Stage 2 token, a name or a note."""
    if not isinstance(text, str):
        return "is not text"
    if not text:
        return "is empty"
    return "holds a NUL or a lone surrogate" if _NOT_STORABLE.search(text) else None


def fault_in_name(name: object) -> str | None:
    return fault_in_text(name) or ("would read as a number" if str(name).isdecimal() else None)


def first_fault(old: Vocabulary, entries: Sequence[Entry], stages: int) -> Fault | None:
    """The first ID that breaks a rule if `entries` follow `old`, and what is wrong with it."""
    validator: Validator = resolve_name(old.profile.validator)(old, stages)
    for kind, value in old.entries():
        validator.add(kind, value)
    for id, (kind, value) in enumerate(entries, len(old)):
        if fault := validator.fault_in(kind, value):
            return Fault(id, fault)
        validator.add(kind, value)
    fault = validator.fault_at_end()
    return Fault(len(old) + len(entries), fault) if fault else None


def fault_since(vocabulary: Vocabulary, size: int) -> str | None:
    """The first fault in the tokens from `size` on, as a sentence without its end."""
    old = vocabulary.prefix(size)
    found = first_fault(old, vocabulary.entries(size), vocabulary.stages)
    found = found or fault_in_retirements(vocabulary)
    return found and f"Token {found.id} {found.reason}"


def why_permanent(vocabulary: Vocabulary, id: int) -> str | None:
    """Why a token cannot retire."""
    if id not in range(len(vocabulary)):
        return "does not exist"
    if id < vocabulary.own_start:
        return "is the original tokenizer's"
    kind = vocabulary.kinds[id]
    return None if STAGE_OF[kind] >= 2 or vocabulary.is_blank(id) else f"is a {kind}"


def can_be_blanked(vocabulary: Vocabulary, id: int) -> bool:
    """What could retire, and also a special that a user added."""
    if "deny" not in vocabulary.profile.options or vocabulary.is_blank(id):
        return False
    is_added = id >= vocabulary.own_start and id not in vocabulary.roles
    return is_added and STAGE_OF[vocabulary.kinds[id]] != 1


def fault_in_retirements(vocabulary: Vocabulary) -> Fault | None:
    for id in sorted(vocabulary.retired):
        if reason := why_permanent(vocabulary, id):
            return Fault(id, f"{reason}, and cannot retire")
    holders = set(vocabulary.with_holders(vocabulary.retired)) - vocabulary.retired
    return Fault(min(holders), "has a retired part") if holders else None


class Validator:
    """Checks tokens in the order of their IDs. A profile's own overrides these methods."""

    allowed_kinds: tuple[Kind, ...] = KINDS
    bytes = range(256)
    """The byte tokens, which come together and in this order if at all."""

    def __init__(self, vocabulary: Vocabulary, stages: int) -> None:
        self.profile, self.stages = vocabulary.profile, stages
        self.kinds: list[Kind] = []
        self._last: Value = ""
        self.ids: dict[Entry, int] = {}
        self._characters: set[str] = set()

    def add(self, kind: Kind, value: Value) -> None:
        self.ids[kind, value] = len(self.kinds)
        self.kinds.append(kind)
        self._last = value
        if kind == "char":
            self._characters.add(str(value))

    def fault_in(self, kind: Kind, value: Value) -> str | None:
        """What keeps this token from taking the next ID."""
        entry = kind, value
        if (id := len(self.kinds)) < len(RESERVED):
            return None if entry == ("special", RESERVED[id]) else f"must be {RESERVED[id]}"
        fault = self._fault_in_order(kind, value) or self._fault_in_value(kind, value)
        return fault or (f"repeats token {self.ids[entry]}" if entry in self.ids else None)

    def fault_at_end(self) -> str | None:
        is_whole = len(self.kinds) >= len(RESERVED) and self._byte_due() is None
        return None if is_whole else "is missing"

    def fault_in_part(self, part: int, is_last: bool) -> str | None:
        if part == WORD_BOUND:
            return "ends in <WORD_BOUND>" if is_last else None
        kind = self.kinds[part]
        return None if kind in ("char", "word", "piece") else f"has a {kind} as a part"

    def _byte_due(self) -> int | None:
        last = self._last
        return last + 1 if isinstance(last, int) and last + 1 in self.bytes else None

    def _fault_in_order(self, kind: Kind, value: Value) -> str | None:
        due = self._byte_due() or (self.bytes[0] if kind == "byte" else None)
        if due is not None and (kind, type(value), value) != ("byte", int, due):
            return f"must be the byte {due}: the {len(self.bytes)} bytes come together and in order"
        return None

    def _fault_in_value(self, kind: Kind, value: Value) -> str | None:
        if kind not in self.allowed_kinds:
            return f"is a {kind}, which the profile {self.profile.family} does not have"
        if kind == "char":
            is_character = value == "\0" or (not fault_in_text(value) and len(str(value)) == 1)
            return None if is_character else "is not one character"
        if kind == "composition":
            return self._fault_in_recipe(value)
        if kind in ("word", "piece"):
            return fault_in_text(value) or self._fault_in_stage2(str(value))
        return fault_in_text(value) if kind == "special" else None

    def _fault_in_stage2(self, text: str) -> str | None:
        if len(text) < 2:
            return "has fewer than two characters"
        if self.profile.scheme.fold(text) != text:
            return "is not in lower case"
        return self.fault_in_spelling(text)

    def fault_in_spelling(self, text: str) -> str | None:
        if self._characters.issuperset(text):
            return None
        return f"uses {min(set(text) - self._characters, key=text.index)!r}, which has no lower ID"

    def _fault_in_recipe(self, parts: object) -> str | None:
        if self.stages == 2:
            return "is a composition, at two stages"
        if not isinstance(parts, tuple) or not 2 <= len(parts) <= LONGEST_COMPOSITION:
            return f"needs a recipe of 2 to {LONGEST_COMPOSITION} parts"
        size, last = len(self.kinds), len(parts)
        for number, part in enumerate(parts, 1):
            if type(part) is not int or not 0 <= part < size:
                return "has a part that is not a lower ID"
            if fault := self.fault_in_part(part, number == last):
                return fault
        return None
