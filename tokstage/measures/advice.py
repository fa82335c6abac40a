"""What would rid a vocabulary of the tokens that an audit found."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import Any

from tokstage.measures.training import Training
from tokstage.vocabulary import Vocabulary

RARE = 10

_RETIRE = "tokstage db retire"


class Adviser:
    """Names a flag only where some token was learned without it. Empty where nothing helps."""

    def __init__(self, vocabulary: Vocabulary, training: Training) -> None:
        self._vocabulary, self._options = vocabulary, vocabulary.profile.options
        self._sizes = [version.size for version in vocabulary.versions]
        self._rules = list(map(training.rules_of, vocabulary.versions))
        live = (value for id, value in enumerate(vocabulary.values) if id not in vocabulary.retired)
        self._parts = {part for value in live if isinstance(value, tuple) for part in value}

    def advice(self, kind: str, ids: Sequence[int]) -> str:
        return " and ".join(filter(None, self._remedies(kind, ids))) if ids else ""

    def _remedies(self, kind: str, ids: Sequence[int]) -> Iterator[str]:
        if kind == "personal":
            yield self._with_profile("deny", "--deny REGEX")
        elif kind == "unreachable":
            yield f"{_RETIRE} --id ID" if self._vocabulary.original else "--profile literal"
        else:
            yield self._for_learned(kind, [id for id in ids if not self._is_required(id)])
            yield "--digits 1" if any(map(self._is_digit_group, ids)) else ""

    def _for_learned(self, kind: str, ids: list[int]) -> str:
        rule, least = ("min_documents", 2) if kind == "one_document" else ("min_count", RARE)
        if any(self._rules_of(id).get(rule, 1) < least for id in ids):
            if kind == "one_document":
                return self._with_profile(rule, f"--min-documents {least}")
            size = "--add" if self._vocabulary.original else "--vocab-size"
            return f"--min-count {least}" + (f" or a smaller {size}" if kind == "unused" else "")
        if "deny" not in self._options or self._parts.issuperset(ids):
            return ""
        return f"{_RETIRE} {'--unused-in CORPUS' if kind == 'unused' else '--id ID'}"

    def _with_profile(self, option: str, flag: str) -> str:
        return flag if option in self._options else f"--profile literal {flag}"

    def _rules_of(self, id: int) -> dict[str, Any]:
        return self._rules[bisect_right(self._sizes, id)]

    def _is_required(self, id: int) -> bool:
        is_forced = self._vocabulary.text(id) in self._rules_of(id).get("tokens", ())
        return is_forced or self._is_digit_group(id)

    def _is_digit_group(self, id: int) -> bool:
        text = self._vocabulary.text(id)
        has_groups = "digits" in self._options and self._rules_of(id).get("digits", 2) in (2, 3)
        return has_groups and text.isascii() and text.isdigit()
