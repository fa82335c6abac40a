"""The scheme of `mse-glm/1`: ASCII words and eleven marks, with all else read as a space.

>>> [text for text, _ in SCHEME.units("Don't go... café")]
["Don't", 'go', '.', '.', '.', 'caf']
"""

import re
import string
import sys
from collections.abc import Iterator
from functools import cache

from tokstage.text.classes import CODE_POINTS
from tokstage.text.scheme import Scheme, Span

MARKS = ".,!?;:()\"'-"
_RUN = re.compile(r"W+(?:'W+)*|[C']")


@cache
def _classes() -> str:
    classes = dict.fromkeys(string.ascii_letters + string.digits, "W")
    classes |= dict.fromkeys(MARKS, "C") | {"'": "'"}
    return "".join(classes.get(chr(point), "O") for point in range(128)).ljust(CODE_POINTS, "O")


def _runs(classes: str) -> Iterator[Span]:
    return (Span(*run.span(), starts_word=True) for run in _RUN.finditer(classes))


SCHEME = Scheme("mse-glm", _classes, _runs, sys.maxsize, folds_case=True, drops_text=True)


def takes_no_space(word: str) -> bool:
    """Whether a decoded word is written directly after the one before it."""
    return not word.strip(MARKS.replace("(", ""))
