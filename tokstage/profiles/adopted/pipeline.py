"""What a tokenizer.json does to a text before its merges, and where a phrase is proven safe in it.

A phrase goes before the original pattern, and must match only where that would cut after it. The
cuts within a phrase depend on nothing outside it, so one ending for each pattern is enough. These
endings decide encoding: never change one.
"""

from typing import Any, Literal, NamedTuple

from tokstage.errors import VocabularyError
from tokstage.formats.tokenizer_json import Json, steps_of

GPT_2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
DIGIT = r"\p{N}"

_OTHER = r"[^\s\p{L}\p{N}]"
_SIGN = r"[^\s\p{L}\p{M}\p{N}]"
_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
SPACE = "▁"
_FORMS = ("NFC", "NFD", "NFKC", "NFKD")
_MARKING = {"type": "Replace", "pattern": {"String": " "}, "content": SPACE}
_PREFIXING = {"type": "Prepend", "prepend": SPACE}


def _ending(after_letter: str, after_other: str) -> str:
    return rf"(?:(?<=\p{{L}})(?!{after_letter})|(?<={_OTHER})(?!{_OTHER}|{after_other}))"


# An apostrophe that stands alone would begin a contraction.
_GPT_2_ENDING = _ending(r"\p{L}", r"(?<=[\p{L}\s]')(?<! ')[stmdrvl]")
# Signs take the line ends after them, and one that stands alone would lead a word.
_AFTER_SIGNS = rf"[\r\n]|(?<! {_SIGN})(?<!{_SIGN}{_SIGN})\p{{L}}"
_LATER_ENDING = _ending(r"[\p{L}\p{M}]", _AFTER_SIGNS)


# `Digits` isolates these too, though the regular expressions of `tokenizers` 0.23 lack them.
_NUMBERS = "\\p{N}\U00011de0-\U00011de9\U00016ff4-\U00016ff6"
DIGITS_AND_GPT_2 = (
    rf"[{_NUMBERS}]|'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?[^\s\p{{L}}{_NUMBERS}]+"
    rf"|\s+(?![^\s{_NUMBERS}])|\s+"
)
"""Cuts as those two do in turn. A phrase that holds a digit must come before both."""


def _gpt_2_spaces(text: str) -> str:
    """A run of white space leaves its last character to the `text` after it, and a line's end then
    stands alone."""
    return rf"(?<=\s)(?!{text}|\s(?!{text}))|(?<={text}[^\S ])(?={text})"


# Line ends take all up to the last of them. A run of spaces leaves its last to what follows, and
# one space stands alone before a digit.
_LATER_SPACES = (
    r"(?<=[\r\n])(?!/|[^\S\r\n]*[\r\n])"
    r"|(?<=[^\S\r\n])(?![\S\r\n]|\s(?!\S))"
    r"|(?<=[\S\r\n] )(?=\p{N})"
)


class Family(NamedTuple):
    ending: str
    """For a phrase that ends in a letter or a sign."""
    spaces_ending: str
    """And for one that ends in white space, as only those of answers do."""
    in_llama_cpp: str
    """Its name for the pattern."""

    @property
    def any_ending(self) -> str:
        return f"(?:{self.ending}|{self.spaces_ending})"

    @property
    def ending_with_digits(self) -> str:
        """For a phrase that holds a digit, as only a forced one does."""
        return rf"(?:(?<=\p{{N}})(?!\p{{N}})|(?<!\p{{N}}'){self.ending})"


def _by_letters(letters: str, digits: str, signs: str) -> str:
    return rf"{_CONTRACTION}|{_LEAD}{letters}+|{digits}| ?{signs}+[\r\n]*|{_SPACES}"


def _by_case(tail: str, digits: str) -> str:
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{tail}|{_LEAD}{_UPPER}+{_LOWER}*{tail}"
    return rf"{words}|{digits}| ?{_OTHER}+[\r\n/]*|{_SPACES}"


FAMILIES = {
    (GPT_2,): Family(_GPT_2_ENDING, _gpt_2_spaces(r"\S"), "gpt-2"),
    (DIGIT, GPT_2): Family(_GPT_2_ENDING, _gpt_2_spaces(rf"[^\s{_NUMBERS}]"), "smollm"),
    (_by_letters(r"\p{L}", r"\p{N}{1,3}", _OTHER),): Family(
        _LATER_ENDING, _LATER_SPACES, "llama-bpe"
    ),
    (_by_letters(r"\p{L}", DIGIT, _OTHER),): Family(_LATER_ENDING, _LATER_SPACES, "qwen2"),
    (_by_letters(r"[\p{L}\p{M}]", DIGIT, _SIGN),): Family(_LATER_ENDING, _LATER_SPACES, "qwen35"),
    (_by_case("", DIGIT),): Family(_LATER_ENDING, _LATER_SPACES, "tekken"),
    (_by_case(f"{_CONTRACTION}?", r"\p{N}{1,3}"),): Family(
        _ending(r"[\p{L}\p{M}']", _AFTER_SIGNS), _LATER_SPACES, "gpt-4o"
    ),
}
"""By the patterns that split a text, one after another."""


class UnfitError(VocabularyError):
    """Its message goes on from the name of the tokenizer."""


class Pipeline(NamedTuple):
    """It is the same however the JSON is laid out."""

    is_byte_level: bool
    """Otherwise it is SentencePiece's, with `▁` for a space."""
    forms: tuple[str, ...]
    """Of Unicode, to which text is normalized."""
    patterns: tuple[str, ...]
    """Each isolates its matches within what the one before it left."""
    prefix: Literal["never", "first", "always", "unless_spaced"]
    """Which stretches between added tokens get a space in front."""
    splits_words: bool
    ignores_merges: bool
    has_byte_fallback: bool
    unknown: str | None
    fuses_unknown: bool

    @property
    def family(self) -> Family | None:
        return FAMILIES.get(self.patterns)

    @property
    def in_llama_cpp(self) -> str | None:
        """Its name for the patterns. It reads no phrase, so a grown model has its original's."""
        if self.family:
            return self.family.in_llama_cpp
        known = FAMILIES | {(DIGITS_AND_GPT_2,): FAMILIES[DIGIT, GPT_2]}
        for patterns, family in known.items():
            endings = (family.ending, family.any_ending, family.ending_with_digits)
            tails = tuple(f"{ending}|{patterns[-1]}" for ending in endings)
            if self.patterns[:-1] == patterns[:-1] and "".join(self.patterns).endswith(tails):
                return family.in_llama_cpp
        return None


def pipeline_of(tokenizer: Json) -> Pipeline:
    model = tokenizer["model"]
    for key in ("dropout", "continuing_subword_prefix", "end_of_word_suffix"):
        if model.get(key):
            raise _unfit(f"the {key} {model[key]!r}")
    normalizers, splitters = (steps_of(tokenizer.get(k)) for k in ("normalizer", "pre_tokenizer"))
    pipeline = Pipeline(
        is_byte_level=bool(splitters) and splitters[-1]["type"] == "ByteLevel",
        forms=tuple(step["type"] for step in normalizers if step["type"] in _FORMS),
        patterns=(),
        prefix="never",
        splits_words=True,
        ignores_merges=bool(model.get("ignore_merges")),
        has_byte_fallback=bool(model.get("byte_fallback")),
        unknown=model.get("unk_token"),
        fuses_unknown=bool(model.get("fuse_unk")),
    )
    others = [step for step in normalizers if step["type"] not in _FORMS]
    known = () if pipeline.is_byte_level else (_MARKING, _PREFIXING)
    if strange := [step["type"] for step in others if step not in known]:
        raise _unfit(f"the normalizer {strange[0]}")
    if pipeline.is_byte_level:
        return pipeline._replace(patterns=tuple(filter(None, map(_pattern_of, splitters))))
    return _of_sentencepiece(pipeline, others, splitters)


def without_prefix(tokenizer: Json) -> Json:
    """For text that has its spaces already."""
    if pipeline_of(tokenizer).prefix == "never":
        return tokenizer
    splitters = [
        step | {"prepend_scheme": "never", "add_prefix_space": False}
        for step in steps_of(tokenizer.get("pre_tokenizer"))
        if step["type"] == "Metaspace"
    ]
    if splitters:
        return tokenizer | {"normalizer": None, "pre_tokenizer": splitters[0]}
    return tokenizer | {"normalizer": _MARKING, "pre_tokenizer": None}


def _pattern_of(step: Json) -> str | None:
    if step["type"] == "ByteLevel":
        if step.get("add_prefix_space"):
            raise _unfit("a ByteLevel step with add_prefix_space")
        return GPT_2 if step.get("use_regex", True) else None
    if step["type"] == "Digits":
        return DIGIT if step["individual_digits"] else DIGIT + "+"
    regex: str | None = step.get("pattern", {}).get("Regex")
    if not regex or (step["behavior"], step["invert"]) not in [
        ("Isolated", False),
        ("Removed", True),
    ]:
        raise _unfit(f"the pre-tokenizer {step['type']} in this form")
    if step["invert"] and (regex,) not in FAMILIES:  # those match all, and so remove nothing
        raise _unfit("a pre-tokenizer that removes text")
    return regex


def _of_sentencepiece(
    pipeline: Pipeline, normalizers: list[Json], splitters: list[Json]
) -> Pipeline:
    is_marked = _MARKING in normalizers
    if is_marked and all(step.get("pattern") == {"String": " "} for step in splitters):
        is_prefixed = _PREFIXING in normalizers  # and no space is left to split at
        return pipeline._replace(prefix="always" if is_prefixed else "never", splits_words=False)
    if normalizers or [step.get("replacement") for step in splitters] != [SPACE]:
        steps = ", ".join(step["type"] for step in splitters) or "none"
        raise _unfit(f"neither bytes nor {SPACE} for its spaces (pre-tokenizer: {steps})")
    (step,) = splitters
    scheme = step.get("prepend_scheme", "always") if step.get("add_prefix_space", True) else "never"
    prefix: Any = "unless_spaced" if scheme == "always" else scheme
    return pipeline._replace(prefix=prefix, splits_words=step.get("split", True))


def _unfit(what: str) -> UnfitError:
    return UnfitError(
        f"has {what}, which tokstage cannot reproduce. It adopts byte-level BPE, and "
        "SentencePiece's BPE."
    )
