"""The tokens that take no ranking: specials, bytes and characters."""

from collections.abc import Iterable

from tokstage.errors import OptionError
from tokstage.options import Growth
from tokstage.vocabulary import RESERVED, Entry, Vocabulary
from tokstage.vocabulary.rules import fault_in_text


def stage1_entries(
    vocabulary: Vocabulary, characters: Iterable[str], growth: Growth
) -> list[Entry]:
    known = vocabulary.special_ids
    specials = dict.fromkeys([*RESERVED, *growth.specials])
    entries: list[Entry] = [("special", text) for text in specials if text not in known]
    if growth.byte_fallback and "byte" not in vocabulary.kinds:
        entries += [("byte", byte) for byte in range(256)]
    seen = {form for own in characters for form in (own, vocabulary.profile.fold(own))}
    return entries + [("char", new) for new in sorted(seen - vocabulary.char_ids.keys())]


def check_specials(growth: Growth) -> None:
    for text in growth.specials:
        if fault := fault_in_text(text):
            raise OptionError(f"--special {text!r} {fault}. Choose another text.")
