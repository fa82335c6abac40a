"""Which specials a caller has named."""

from collections.abc import Collection, Iterator

from tokstage.errors import OptionError

AllowedSpecials = Collection[str]
"""Texts of specials, or the string "all"."""


def named_specials(
    known: Collection[str], named: AllowedSpecials, use: str = "allowed"
) -> list[str]:
    if isinstance(named, Iterator):  # it would be used up by the first text
        raise TypeError("allowed_special takes a collection, not an iterator")
    usable = list(known)
    texts = [named] if isinstance(named, str) else list(named)
    if "all" in texts and "all" not in usable:
        return usable
    for text in texts:
        if text not in usable:
            raise OptionError(
                f"{text!r} is no special that can be {use}. Choose from {', '.join(usable)}, "
                "or add it to the store with --special."
            )
    return texts
