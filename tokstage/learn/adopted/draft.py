"""The tokens that a version will add to an adopted vocabulary, and which it may take."""

import re

from tokstage.learn.adopted.phrases import MOST_PRE_TOKENS
from tokstage.learn.steering import Test
from tokstage.text.literal import LONGEST_TOKEN
from tokstage.vocabulary import Entry, Kind
from tokstage.vocabulary.adopted import AdoptedVocabulary
from tokstage.vocabulary.adopted_rules import can_be_phrase
from tokstage.vocabulary.original import stage_2_kind

_LONGEST_LEARNED = 64  # bytes
_CROSSES_WORDS = re.compile(rb"\S\s* ")


class Draft:
    def __init__(self, vocabulary: AdoptedVocabulary, is_denied: Test | None, forced: bool) -> None:
        self._original, self._is_denied, self._forced = vocabulary.original, is_denied, forced
        self._written, self._names = vocabulary.written.copy(), set(vocabulary.names)
        self.entries: list[Entry] = []

    def take_merge(self, pair: tuple[int, int]) -> bool:
        """Gives it the next ID, if it may have one."""
        data = self._written[pair[0]] + self._written[pair[1]]
        is_phrase = not self._original.pipeline.is_byte_level and _CROSSES_WORDS.search(data)
        kind: Kind = "composition" if is_phrase else stage_2_kind(data)
        if is_taken := self.allows(kind, data):
            self.entries.append((kind, pair))
            self._written.append(data)
            self._names.add(self._original.name_of(data))
        return is_taken

    def allows(self, kind: Kind, data: bytes) -> bool:
        if self._original.name_of(data) in self._names or len(data) > LONGEST_TOKEN:
            return False
        if kind == "composition" and not can_be_phrase(data):
            return False
        text = data.decode(errors="ignore")
        return self._forced or not (
            len(data) > _LONGEST_LEARNED
            or len(text.split()) > MOST_PRE_TOKENS
            or (self._is_denied and self._is_denied(text))
        )
