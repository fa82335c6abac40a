"""MSE-GLM's tokens: ASCII words and eleven marks, with all else read as a space.

>>> [text for text, _ in SCHEME.units("Don't go... café")]
["Don't", 'go', '.', '.', '.', 'caf']
"""

import re
import string
import sys
from collections.abc import Iterator
from functools import cache

from tokstage.text.splitting import CODE_POINTS, Scheme, Span
from tokstage.vocabulary.validation import Validator

_MARKS = ".,!?;:()\"'-"
_RUN = re.compile(r"W+(?:'W+)*|[C']")


@cache
def _classes() -> str:
    classes = dict.fromkeys(string.ascii_letters + string.digits, "W")
    classes |= dict.fromkeys(_MARKS, "C") | {"'": "'"}
    return "".join(classes.get(chr(point), "O") for point in range(128)).ljust(CODE_POINTS, "O")


def _runs(classes: str) -> Iterator[Span]:
    return (Span(*run.span(), starts_word=True) for run in _RUN.finditer(classes))


SCHEME = Scheme("mse-glm", _classes, _runs, sys.maxsize, folds_case=True, drops_text=True)


class MseGlmValidator(Validator):
    allowed_kinds = ("char", "word")

    def fault_in_spelling(self, text: str) -> str | None:
        """A word's recipe holds `<UNK>` for a character that has no lower ID."""
        return None
