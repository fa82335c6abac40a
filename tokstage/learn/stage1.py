"""The tokens that take no ranking: specials, bytes and characters."""

from collections.abc import Iterable

from tokstage.options import Growth
from tokstage.vocabulary import RESERVED, Entry, Vocabulary


def stage1_entries(
    vocabulary: Vocabulary, characters: Iterable[str], growth: Growth
) -> list[Entry]:
    known = vocabulary.special_ids
    specials = dict.fromkeys([*RESERVED, *growth.specials])
    entries: list[Entry] = [("special", text) for text in specials if text not in known]
    if growth.byte_fallback and "byte" not in vocabulary.kinds:
        entries += [("byte", byte) for byte in range(256)]
    seen = {form for own in characters for form in (own, vocabulary.scheme.fold(own))}
    return entries + [("char", new) for new in sorted(seen - vocabulary.char_ids.keys())]
