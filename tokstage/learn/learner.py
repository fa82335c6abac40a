"""What a profile's learner is given: the tokens that must exist, and the room for others."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any, NamedTuple

from tokstage.counts.counts import Counts, columns_of
from tokstage.errors import OptionError
from tokstage.learn.rules import with_remembered
from tokstage.learn.steering import (
    EntryTest,
    Kept,
    check_forced,
    unfit_token,
    with_spare_specials,
)
from tokstage.options import SHAPES, FrequenciesOf, Growth
from tokstage.text.splitting import Scheme
from tokstage.vocabulary import RESERVED, STAGE_OF, Entry, Vocabulary


class Learned(NamedTuple):
    entries: list[Entry]
    spelled_share: float | None
    """The share of the corpus's IDs that go to spelling out what has no token."""
    notes: tuple[str, ...] = ()


class Task(NamedTuple):
    vocabulary: Vocabulary
    counts: Counts
    growth: Growth
    required: list[Entry]
    room: int
    """How many IDs are left after the required ones."""
    threads: int
    keep: Kept | None
    frequencies: FrequenciesOf | None = None


def special_entries(vocabulary: Vocabulary, growth: Growth) -> list[Entry]:
    specials = dict.fromkeys([*(() if vocabulary.versions else RESERVED), *growth.specials])
    return [("special", text) for text in specials if text not in vocabulary.special_ids]


def stage1_entries(vocabulary: Vocabulary, counts: Counts, growth: Growth) -> list[Entry]:
    entries = special_entries(vocabulary, growth)
    if growth.byte_fallback and "byte" not in vocabulary.kinds:
        entries += [("byte", byte) for byte in range(256)]
    forced = dict.fromkeys(_as_unit(text, vocabulary.scheme) for text in growth.tokens)
    seen = {form for own in counts.characters for form in (own, vocabulary.scheme.fold(own))}
    if growth.byte_fallback or "byte" in vocabulary.kinds:
        seen -= _left_to_bytes(vocabulary, counts, growth)
    seen.update(*(text for text, _ in forced))
    entries += [("char", new) for new in sorted(seen - vocabulary.char_ids.keys())]
    for text, starts_word in forced:
        if len(text) > 1 and (text, starts_word) not in vocabulary.unit_ids:
            entries.append(("word" if starts_word else "piece", text))
    return entries


def _left_to_bytes(vocabulary: Vocabulary, counts: Counts, growth: Growth) -> set[str]:
    """At two stages every character gets an ID, since those vocabularies never change."""
    if (growth.stages or vocabulary.stages) == 2:
        return set()
    return {text for text, count in counts.characters.items() if count < growth.min_count}


def _as_unit(text: str, scheme: Scheme) -> tuple[str, bool]:
    """A space before a word is implied."""
    match list(scheme.units(text)):
        case [unit] | [(" ", _), (_, True) as unit]:
            return unit
    raise unfit_token(text, "is not one word or separator", "Part it, or use --profile literal")


def _as_given(vocabulary: Vocabulary, growth: Growth, remembered: dict[str, Any]) -> Growth:
    return growth


class Learner(NamedTuple):
    choose: Callable[[Task], Learned]
    """Gives all the new tokens in order, the required ones among them."""
    required: Callable[[Vocabulary, Counts, Growth], list[Entry]] = stage1_entries
    """The tokens that get an ID whatever the size."""
    needs_sample: bool = False
    with_shapes: Callable[[Vocabulary, Growth, dict[str, Any]], Growth] = _as_given
    """Fills in the rules on shape that were not given, from those that the store remembers."""
    tells_documents_apart: bool = False
    learns_characters: bool = True
    weighs_costs: Callable[[Vocabulary, Growth], bool] = lambda vocabulary, growth: False
    """Whether it would use a task's `frequencies`."""


def learner_for(vocabulary: Vocabulary, growth: Growth) -> Learner:
    learner: Learner = resolve_name(vocabulary.profile.learners[growth.stages or vocabulary.stages])
    return learner


def with_rules(vocabulary: Vocabulary, growth: Growth, remembered: dict[str, Any]) -> Growth:
    """With every rule that will hold. Refuses forced tokens that cannot be, before any counting."""
    if vocabulary.retired:  # a remembered one may have retired since
        live = [t for t in remembered.get("tokens", ()) if not _is_retired(vocabulary, t)]
        remembered = remembered | {"tokens": live}
    if retired := [text for text in growth.tokens if _is_retired(vocabulary, text)]:
        raise unfit_token(retired[0], "is retired, and that is for ever", "Leave it out")
    check_forced(growth)
    _require_possible_size(vocabulary, growth)
    learner = learner_for(vocabulary, growth)
    steering = {name: value for name, value in remembered.items() if name not in SHAPES}
    growth = with_remembered(growth, _defaults_for(vocabulary) | steering)
    growth = learner.with_shapes(vocabulary, growth, remembered)
    required = learner.required(vocabulary, Counts(), growth)
    if growth.byte_fallback is False and ("byte" in vocabulary.kinds or ("byte", 255) in required):
        raise OptionError(
            "--no-byte-fallback cannot apply: this store has its bytes from the start, and no ID "
            "is ever taken back. Leave it out, or build a new store with --profile exact."
        )
    return growth


def _require_possible_size(vocabulary: Vocabulary, growth: Growth) -> None:
    profile, size = vocabulary.profile, growth.vocab_size or len(vocabulary) + (growth.add or 0)
    if profile.largest_size and size > profile.largest_size:
        raise OptionError(
            f"A {profile.family} vocabulary can have at most {profile.largest_size:,} IDs, and "
            f"this would make {size:,}. Lower {'--add' if growth.add else '--vocab-size'}."
        )


def _defaults_for(vocabulary: Vocabulary) -> dict[str, Any]:
    """Bytes would change how some text encodes, so a store that exists gains them only if asked."""
    profile = vocabulary.profile
    gets_bytes = "byte_fallback" in profile.options and not vocabulary.versions
    return {"byte_fallback": True if gets_bytes else None, **profile.defaults}


def _is_retired(vocabulary: Vocabulary, text: str) -> bool:
    return (text if vocabulary.scheme.own_bytes else text.lstrip(" ")) in vocabulary.retired_texts


def learn(
    vocabulary: Vocabulary,
    counts: Counts,
    growth: Growth,
    threads: int = 1,
    keep: Kept | None = None,
    frequencies: FrequenciesOf | None = None,
) -> Learned:
    """The tokens to append to `vocabulary`, in order. With no size, only the required ones.

    `keep` passes the tokens that leave some other text's IDs as they are.
    """
    learner = learner_for(vocabulary, growth)
    if keep and learner.learns_characters:
        counts, growth = _without_kept_characters(vocabulary, counts, growth, keep)
    required = learner.required(vocabulary, counts, growth)
    room, multiple = _room(vocabulary, required, growth), growth.multiple_of or 1
    # An extension that asks for nothing learned is padded instead, so that no text changes.
    if growth.words is None and (room or not vocabulary.versions):
        room += -(len(vocabulary) + len(required) + room) % multiple
    learned = learner.choose(
        Task(vocabulary, counts, growth, required, room, threads, keep, frequencies)
    )
    if multiple == 1:
        return learned
    return learned._replace(entries=with_spare_specials(vocabulary, learned.entries, multiple))


def _without_kept_characters(
    vocabulary: Vocabulary, counts: Counts, growth: Growth, keep: EntryTest
) -> tuple[Counts, Growth]:
    """A character that the kept text has, and that has no ID, gets none; nor does what holds it."""
    stored = {each for texts, _, _ in columns_of(counts.units) for each in "".join(texts)}
    new = sorted({*counts.characters, *stored} - vocabulary.char_ids.keys())
    passed = keep(vocabulary, [("char", each) for each in new])
    if not (barred := [each for each, is_kept in zip(new, passed, strict=True) if not is_kept]):
        return counts, growth
    characters = counts.characters - Counter({each: counts.characters[each] for each in barred})
    deny = (*growth.deny, f"[{re.escape(''.join(barred))}]")
    return replace(counts, characters=characters), replace(growth, deny=deny)


def least_words(vocabulary: Vocabulary, required: list[Entry]) -> int:
    return len(vocabulary.unit_ids) + sum(STAGE_OF[kind] == 2 for kind, _ in required)


def _room(vocabulary: Vocabulary, required: list[Entry], growth: Growth) -> int:
    """How many IDs are left for the higher stages after the `required` ones."""
    if growth.words is not None:
        flag, given, least = "--words", growth.words, least_words(vocabulary, required)
    elif growth.add is not None:
        flag, given, least = "--add", growth.add, len(required)
    elif growth.vocab_size is not None:
        flag, given, least = "--vocab-size", growth.vocab_size, len(vocabulary) + len(required)
    else:
        return 0
    if given < least:
        has_bytes = any(kind == "byte" for kind, _ in required)
        needs = f"every special{', byte' if has_bytes else ''} and character needs an ID"
        needs += ", as does each group of --digits" if growth.digits in (2, 3) else ""
        needs += ", as does each forced token" if growth.tokens else ""
        if len(vocabulary) and flag != "--add":
            needs += ", and no ID is ever taken back"
        is_optional = has_bytes and not vocabulary.scheme.own_bytes and not vocabulary.versions
        fewer = ", or fewer with --no-byte-fallback" if is_optional and flag != "--words" else ""
        raise OptionError(f"{flag} {given} is too small: {needs}. The least is {least}{fewer}.")
    return given - least
