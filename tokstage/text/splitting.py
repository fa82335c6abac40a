"""Splits text into units, by the classes of its characters.

Each class is one letter, so that the rules read as patterns:

W  a letter or number of a script with spaces     O  anything else, but for these three:
U  one of a script without                           a space, which is its own letter
M  a mark or joiner                               '  an apostrophe
C  a closer                                       0  U+0000

>>> list(WORD_SCHEME.units("Use os.path, ok?"))  # doctest: +NORMALIZE_WHITESPACE
[('Use', True), ('os', True), ('.', False), ('path', False), (',', False), ('ok', True),
 ('?', False)]
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from tokstage.text.unicode_17 import RANGES

CODE_POINTS = 0x110000
_RUN = re.compile(r"(?P<word>W[WM]*(?:'W[WM]*)*)|U[UM]*|0|[COM' ]+")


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


def class_ranges() -> list[tuple[range, str]]:
    """Every code point, in ranges of one class, as of Unicode 17.0."""
    entries = RANGES.split()
    starts = [int(entry[:-2], 16) for entry in entries]
    stops = [*starts[1:], CODE_POINTS]
    letters = (entry[-1].replace("_", " ") for entry in entries)
    return list(zip(map(range, starts, stops), letters, strict=True))


@cache
def unicode_classes() -> str:
    """The class of each code point, as a table for `str.translate`.

    >>> "It’s 東京, é".translate(unicode_classes())
    "WW'W UUC W"
    """
    return "".join([letter * len(points) for points, letter in class_ranges()])


def _expects_space(classes: str, point: int) -> bool:
    while point and classes[point - 1] == "M":
        point -= 1
    return point > 0 and classes[point - 1] in "WC"


def _runs(classes: str) -> Iterator[Span]:
    for run in _RUN.finditer(classes):
        start, end = run.span()
        if run["word"]:
            yield Span(start, end, starts_word=not _expects_space(classes, start))
            continue
        if classes.startswith(" W", end - 1) and _expects_space(classes, end - 1):
            end -= 1  # the space is implied
        if end > start:
            yield Span(start, end, starts_word=False)


WORD_SCHEME = Scheme("exact", unicode_classes, _runs, longest_unit=64)
"""Splits any text without loss, at words. Most profiles count by it."""


class Spacing:
    """Puts implied spaces back. Each method returns the text to write."""

    def __init__(self) -> None:
        self.expects_space = False

    def start_word(self) -> str:
        space = " " if self.expects_space else ""
        self.expects_space = True
        return space

    def write(self, text: str) -> str:
        if classes := text.translate(unicode_classes()).rstrip("M"):
            self.expects_space = classes[-1] in "WC"
        return text
