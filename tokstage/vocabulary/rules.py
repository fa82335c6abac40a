"""What makes a token or a version's name valid. Each function returns the fault, or None."""

import re

_NOT_STORABLE = re.compile("[\0\ud800-\udfff]")


def fault_in_text(text: object) -> str | None:
    """For the text of a special or a Stage 2 token, a name or a note."""
    if not isinstance(text, str):
        return "is not text"
    if not text:
        return "is empty"
    return "holds a NUL or a lone surrogate" if _NOT_STORABLE.search(text) else None


def fault_in_name(name: object) -> str | None:
    return fault_in_text(name) or ("would read as a number" if str(name).isdecimal() else None)
