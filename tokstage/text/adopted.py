"""The scheme of `adopted/1`, and the splitting patterns before which a phrase is proven safe.

A phrase goes before the original pattern, and must match only where that would cut after it. The
cuts within a phrase depend on nothing outside it, so one ending for each pattern is enough. These
endings decide encoding: never change one.
"""

from dataclasses import replace
from typing import NamedTuple

from tokstage.text import exact

SCHEME = replace(exact.SCHEME, own_bytes=True, borrowed=True)

GPT_2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
DIGIT = r"\p{N}"

_OTHER = r"[^\s\p{L}\p{N}]"
_SIGN = r"[^\s\p{L}\p{M}\p{N}]"
_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"


def _ending(after_letter: str, after_other: str) -> str:
    return rf"(?:(?<=\p{{L}})(?!{after_letter})|(?<={_OTHER})(?!{_OTHER}|{after_other}))"


# An apostrophe that stands alone would begin a contraction.
_GPT_2_ENDING = _ending(r"\p{L}", r"(?<=[\p{L}\s]')(?<! ')[stmdrvl]")
# Signs take the line ends after them, and one that stands alone would lead a word.
_AFTER_SIGNS = rf"[\r\n]|(?<! {_SIGN})(?<!{_SIGN}{_SIGN})\p{{L}}"
_LATER_ENDING = _ending(r"[\p{L}\p{M}]", _AFTER_SIGNS)


class Family(NamedTuple):
    ending: str
    in_llama_cpp: str
    """Its name for the pattern."""


def _by_letters(letters: str, digits: str, signs: str) -> str:
    return rf"{_CONTRACTION}|{_LEAD}{letters}+|{digits}| ?{signs}+[\r\n]*|{_SPACES}"


def _by_case(tail: str, digits: str) -> str:
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{tail}|{_LEAD}{_UPPER}+{_LOWER}*{tail}"
    return rf"{words}|{digits}| ?{_OTHER}+[\r\n/]*|{_SPACES}"


FAMILIES = {
    (GPT_2,): Family(_GPT_2_ENDING, "gpt-2"),
    (DIGIT, GPT_2): Family(_GPT_2_ENDING, "smollm"),
    (_by_letters(r"\p{L}", r"\p{N}{1,3}", _OTHER),): Family(_LATER_ENDING, "llama-bpe"),
    (_by_letters(r"\p{L}", DIGIT, _OTHER),): Family(_LATER_ENDING, "qwen2"),
    (_by_letters(r"[\p{L}\p{M}]", DIGIT, _SIGN),): Family(_LATER_ENDING, "qwen35"),
    (_by_case("", DIGIT),): Family(_LATER_ENDING, "tekken"),
    (_by_case(f"{_CONTRACTION}?", r"\p{N}{1,3}"),): Family(
        _ending(r"[\p{L}\p{M}']", _AFTER_SIGNS), "gpt-4o"
    ),
}
"""By the patterns that split a text, one after another."""
