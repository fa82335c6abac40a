"""What makes the tokens of an adopted vocabulary valid."""

import re

from tokstage.text.literal import LONGEST_TOKEN
from tokstage.vocabulary.adopted import as_adopted, bytes_of
from tokstage.vocabulary.rules import TokenRules, fault_in_text
from tokstage.vocabulary.vocabulary import STAGE_OF, Entry, Kind, Recipe, Vocabulary

_NO_PHRASE = re.compile(r"[\0\n\r\udc80-\udcff]|\s\Z")


def can_be_phrase(data: bytes) -> bool:
    return not _NO_PHRASE.search(data.decode(errors="surrogateescape"))


class AdoptedRules(TokenRules):
    """The original's tokens come first. Then no name is given twice."""

    def __init__(self, vocabulary: Vocabulary, stages: int) -> None:
        super().__init__(vocabulary, stages)
        self._original = as_adopted(vocabulary).original
        self._written = self._original.written.copy()
        self._names = self._original.ids.copy()

    def add(self, entry: Entry) -> None:
        if len(self.entries) == len(self._written):
            self._names[self._name_of(entry)] = len(self.entries)
            self._written.append(bytes_of(entry[1], self._written))
        self.entries.append(entry)

    def fault_in(self, entry: Entry) -> str | None:
        (kind, value), id, own = entry, len(self.entries), self._original.entries
        if id < len(own):
            return None if entry == own[id] else "is not the original's"
        if kind == "special":
            fault = fault_in_text(value)
        elif STAGE_OF[kind] == 1 or not isinstance(value, tuple):
            fault = "is neither a special, a merge nor a phrase"
        else:
            fault = self._fault_in_run(kind, value)
        twin = None if fault else self._names.get(self._name_of(entry))
        return fault if twin is None else f"repeats token {twin}"

    def fault_at_end(self) -> str | None:
        return "is missing" if len(self.entries) < len(self._original.names) else None

    def _fault_in_run(self, kind: Kind, parts: Recipe) -> str | None:
        is_byte_level = self._original.pipeline.is_byte_level
        if any(type(part) is not int or not 0 <= part < len(self.entries) for part in parts):
            return "has a part that is not a lower ID"
        barred = ("special", "composition") if is_byte_level else ("special", "byte")
        if unfit := [self.entries[part][0] for part in parts if self.entries[part][0] in barred]:
            return f"has a {unfit[0]} as a part"
        if len(parts) < 2 or (len(parts) > 2 and not (is_byte_level and kind == "composition")):
            return "has the wrong number of parts"
        if len(data := bytes_of(parts, self._written)) > LONGEST_TOKEN:
            return f"is longer than {LONGEST_TOKEN} bytes"
        if kind != "composition":
            return None
        if self.stages == 2 or self._original.why_no_phrases:
            return "is a phrase, where there can be none"
        return None if can_be_phrase(data) else "holds a line's end, or ends in white space"

    def _name_of(self, entry: Entry) -> str:
        value = entry[1]
        if isinstance(value, str):
            return value
        return self._original.name_of(bytes_of(value, self._written))
