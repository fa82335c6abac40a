"""What a user asks of a vocabulary under any profile: tokens to deny or force, and its size."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

from tokstage.counts.sample import GAP
from tokstage.engine.interface import Ids
from tokstage.errors import OptionError
from tokstage.options import Growth
from tokstage.vocabulary import Entry, Vocabulary
from tokstage.vocabulary.validation import fault_in_text

_SPARE = "<|unused_"

Test = Callable[[str], bool]
EntryTest = Callable[[Vocabulary, Sequence[Entry]], list[bool]]
"""For each entry, whether it may be added to the vocabulary."""


class Kept(Protocol):
    """Text whose IDs must stay."""

    def __call__(self, vocabulary: Vocabulary, entries: Sequence[Entry], /) -> list[bool]:
        """Which entries would leave them as they are."""

    def documents(self) -> Iterable[Iterable[bytes]]: ...

    def encoded(self, vocabulary: Vocabulary) -> Iterator[Ids]: ...


def denial_test(growth: Growth) -> Test | None:
    """Whether `--deny` forbids a text. None if it forbids nothing."""
    patterns = growth.denied()
    return (lambda text: any(each.search(text) for each in patterns)) if patterns else None


def either(first: Test | None, second: Test) -> Test:
    return (lambda text: second(text) or first(text)) if first else second


def entry_test(growth: Growth, keep: EntryTest | None) -> EntryTest | None:
    """Passes what is not denied, and what `keep` passes. None if all would pass."""
    if not (is_denied := denial_test(growth)):
        return keep

    def passes(vocabulary: Vocabulary, entries: Sequence[Entry]) -> list[bool]:
        trial = vocabulary.extended(entries, vocabulary.stages)
        texts = map(trial.text, range(len(vocabulary), len(trial)))
        kept = keep(vocabulary, entries) if keep else [True] * len(entries)
        return [is_kept and not is_denied(text) for is_kept, text in zip(kept, texts, strict=True)]

    return passes


def with_denied_parted(passages: list[str], growth: Growth) -> list[str]:
    """Parts each match in its middle, or all of it but one character would become a token."""

    def parted(found: re.Match[str]) -> str:
        middle = len(found[0]) // 2
        return found[0][:middle] + GAP + found[0][middle:] if middle else found[0]

    for pattern in growth.denied():
        passages = [pattern.sub(parted, passage) for passage in passages]
    return passages


def check_forced(growth: Growth) -> None:
    is_denied = denial_test(growth)
    for text in growth.tokens:
        if fault := fault_in_text(text):
            raise unfit_token(text, fault, "Choose another text")
        if is_denied and is_denied(text):
            raise unfit_token(
                text,
                "matches --deny or --ignore" if growth.ignore else "matches --deny",
                "Leave one of them out",
            )


def unfit_token(text: str, fault: str, way_out: str) -> OptionError:
    return OptionError(f"The forced token {text!r:.80} {fault}. {way_out}.")


def is_spare(value: object) -> bool:
    return isinstance(value, str) and value.startswith(_SPARE)


def with_spare_specials(
    vocabulary: Vocabulary, entries: Sequence[Entry], multiple: int
) -> list[Entry]:
    """Spare specials make up for what the corpus could not fill. They follow the other specials."""
    count = -(len(vocabulary) + len(entries)) % multiple
    at = sum(kind == "special" for kind, _ in entries)
    first = len(vocabulary) + at
    taken = {value for _, value in (*vocabulary.entries(), *entries)}
    names = (name for n in itertools.count(first) if (name := f"{_SPARE}{n}|>") not in taken)
    spare: list[Entry] = [("special", name) for name in itertools.islice(names, count)]
    moved: list[Entry] = [
        (kind, tuple(id + count if id >= first else id for id in value))
        if isinstance(value, tuple)
        else (kind, value)
        for kind, value in entries[at:]
    ]
    return [*entries[:at], *spare, *moved]
