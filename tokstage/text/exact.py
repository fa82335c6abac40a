"""The scheme of `exact/1`, which splits any text without loss and writes it back.

>>> list(SCHEME.units("Use os.path, ok?"))  # doctest: +NORMALIZE_WHITESPACE
[('Use', True), ('os', True), ('.', False), ('path', False), (',', False), ('ok', True),
 ('?', False)]
"""

import re
from collections.abc import Iterator

from tokstage.text.classes import unicode_classes
from tokstage.text.scheme import Scheme, Span

_RUN = re.compile(r"(?P<word>W[WM]*(?:'W[WM]*)*)|U[UM]*|0|[COM' ]+")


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


SCHEME = Scheme("exact", unicode_classes, _runs, longest_unit=64)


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
