"""The tokens that take no ranking: specials, bytes, characters and forced units."""

from tokstage.counts.counts import Counts
from tokstage.learn.steering import unfit_token
from tokstage.options import Growth
from tokstage.text.scheme import Scheme
from tokstage.vocabulary import RESERVED, Entry, Vocabulary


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
    units = [unit for unit in forced if len(unit[0]) > 1 and unit not in vocabulary.unit_ids]
    return entries + [("word" if starts_word else "piece", text) for text, starts_word in units]


def _left_to_bytes(vocabulary: Vocabulary, counts: Counts, growth: Growth) -> set[str]:
    """At two stages every character gets an ID, since those vocabularies never change."""
    if (growth.stages or vocabulary.stages) == 2:
        return set()
    return {text for text, count in counts.characters.items() if count < growth.min_count}


def _as_unit(text: str, scheme: Scheme) -> tuple[str, bool]:
    """A space before a word is implied."""
    units = list(scheme.units(text))
    if len(units) == 2 and units[0][0] == " " and units[1][1]:
        del units[0]
    if len(units) != 1:
        raise unfit_token(text, "is not one word or separator", "Part it, or use --profile literal")
    return units[0]
