"""The tokens that take no ranking: specials, bytes and characters."""

from tokstage.counts.counts import Counts
from tokstage.options import Growth
from tokstage.vocabulary import RESERVED, Entry, Vocabulary


def special_entries(vocabulary: Vocabulary, growth: Growth) -> list[Entry]:
    specials = dict.fromkeys([*RESERVED, *growth.specials])
    return [("special", text) for text in specials if text not in vocabulary.special_ids]


def stage1_entries(vocabulary: Vocabulary, counts: Counts, growth: Growth) -> list[Entry]:
    entries = special_entries(vocabulary, growth)
    if growth.byte_fallback and "byte" not in vocabulary.kinds:
        entries += [("byte", byte) for byte in range(256)]
    seen = {form for own in counts.characters for form in (own, vocabulary.scheme.fold(own))}
    return entries + [("char", new) for new in sorted(seen - vocabulary.char_ids.keys())]
