"""What makes a token or a version's name valid. Each function returns the fault, or None."""

import re
from collections.abc import Sequence

from tokstage.text.profile import Profile
from tokstage.vocabulary import LONGEST_COMPOSITION, RESERVED, WORD_BOUND, Entry

_NOT_STORABLE = re.compile("[\0\ud800-\udfff]")


def fault_in_text(text: object) -> str | None:
    """For the text of a special or a Stage 2 token, a name or a note."""
    if not isinstance(text, str):
        return "is not text"
    if not text:
        return "is empty"
    return "holds a NUL or a lone surrogate" if _NOT_STORABLE.search(text) else None


def fault_in_name(name: object) -> str | None:
    return fault_in_text(name) or ("would read as a number" if str(name).isdecimal() else None)


def first_fault(
    profile: Profile, stages: int, entries: Sequence[Entry], start: int = 0
) -> tuple[int, str] | None:
    """The first ID from `start` on that breaks a rule, and what is wrong with it."""
    ids = {entry: id for id, entry in enumerate(entries[:start])}
    for id, entry in enumerate(entries[start:], start):
        fault = _fault_in_place(entries, id) or _fault_in_entry(profile, stages, entries, id, ids)
        if not fault and entry in ids:
            fault = f"repeats token {ids[entry]}"
        if fault:
            return id, fault
        ids[entry] = id
    if len(entries) < len(RESERVED) or (entries[-1][0] == "byte" and entries[-1][1] != 255):
        return len(entries), "is missing"
    return None


def _fault_in_place(entries: Sequence[Entry], id: int) -> str | None:
    kind, value = entries[id]
    if id < len(RESERVED):
        return None if (kind, value) == ("special", RESERVED[id]) else f"must be {RESERVED[id]}"
    last_kind, last_value = entries[id - 1]
    due = (last_value + 1) % 256 if last_kind == "byte" else 0
    if (kind == "byte" or due) and (kind, type(value), value) != ("byte", int, due):
        return f"must be the byte {due}: the 256 bytes come together and in order"
    return None


def _fault_in_entry(
    profile: Profile, stages: int, entries: Sequence[Entry], id: int, ids: dict[Entry, int]
) -> str | None:
    kind, value = entries[id]
    if not profile.lossless and id >= len(RESERVED) and kind not in ("char", "word"):
        return f"is a {kind}, which the profile {profile.family} does not have"
    if kind == "char":
        is_character = value == "\0" or (not fault_in_text(value) and len(value) == 1)
        return None if is_character else "is not one character"
    if kind == "composition":
        return _fault_in_recipe(entries, id) if stages == 3 else "is a composition, at two stages"
    if kind in ("word", "piece"):
        return fault_in_text(value) or _fault_in_stage2(profile, value, ids)
    return fault_in_text(value) if kind == "special" else None


def _fault_in_stage2(profile: Profile, text: str, ids: dict[Entry, int]) -> str | None:
    if len(text) < 2:
        return "has fewer than two characters"
    if profile.fold(text) != text:
        return "is not in lower case"
    missing = [character for character in text if ("char", character) not in ids]
    return f"uses {missing[0]!r}, which has no lower ID" if missing else None


def _fault_in_recipe(entries: Sequence[Entry], id: int) -> str | None:
    parts = entries[id][1]
    if not isinstance(parts, tuple) or not 2 <= len(parts) <= LONGEST_COMPOSITION:
        return f"needs a recipe of 2 to {LONGEST_COMPOSITION} parts"
    for part in parts:
        if type(part) is not int or not 0 <= part < id:
            return "has a part that is not a lower ID"
        if part != WORD_BOUND and entries[part][0] not in ("char", "word", "piece"):
            return f"has a {entries[part][0]} as a part"
    return "ends in <WORD_BOUND>" if parts[-1] == WORD_BOUND else None
