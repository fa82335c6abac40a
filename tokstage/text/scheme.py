"""A scheme: how the engines split, encode and decode. Both know each one by its name."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple


class Span(NamedTuple):
    """A run or a unit: where it lies in its text, in characters."""

    start: int
    end: int
    starts_word: bool


@dataclass(frozen=True)
class Scheme:
    name: str
    classes: Callable[[], str]
    """Gives the class letter of each code point."""
    runs: Callable[[str], Iterator[Span]]
    """Finds the runs in a string of class letters."""
    longest_unit: int
    folds_case: bool = False
    drops_text: bool = False
    """Whether what lies between units is lost, and so is no part of the corpus."""
    own_bytes: bool = False
    """Whether a token writes the same bytes wherever it stands. Units then serve only for
    counting."""
    longest_match: bool = False
    """Whether encoding takes the longest token that matches."""
    borrowed: bool = False
    """Whether the library `tokenizers` encodes, under either engine."""

    def spans(self, text: str, before: str = "", after: str = "") -> Iterator[Span]:
        """The units of `text`, which may be a chunk between the classes `before` and `after`."""
        shift = len(before)
        for run in self.runs(before + text.translate(self.classes()) + after):
            first, end = run.start - shift, min(run.end - shift, len(text))
            for start in range(max(first, 0), end, self.longest_unit):
                stop = min(start + self.longest_unit, end)
                yield Span(start, stop, run.starts_word and start == first)

    def units(self, text: str, before: str = "", after: str = "") -> Iterator[tuple[str, bool]]:
        """Each unit as `(text, starts_word)`."""
        for start, end, starts_word in self.spans(text, before, after):
            yield text[start:end], starts_word

    def fold(self, text: str) -> str:
        """A unit's text as Stage 2 knows it."""
        return text.lower() if self.folds_case else text

    def token_text(self, text: str, starts_word: bool) -> str:
        """The text of the token for a whole unit."""
        return " " + text if starts_word and self.own_bytes else self.fold(text)
