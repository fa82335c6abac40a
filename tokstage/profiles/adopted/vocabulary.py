"""The original's tokens, then merges and phrases for runs of them; and which are valid."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import filterfalse
from typing import Any, Self

from tokstage.formats.tokenizer_json import (
    BYTE_LEVEL,
    PLAIN_SPECIAL,
    TWIN,
    Json,
    replacing,
    split_on,
    steps_of,
    tries_of,
)
from tokstage.profiles.adopted import ADOPTED
from tokstage.profiles.adopted.original import Original, checked_original
from tokstage.profiles.adopted.pipeline import DIGIT, DIGITS_AND_GPT_2, GPT_2, without_prefix
from tokstage.vocabulary import (
    LONGEST_TOKEN,
    STAGE_OF,
    Entry,
    Kind,
    Recipe,
    Roles,
    Value,
    Vocabulary,
)
from tokstage.vocabulary.profile import Profile
from tokstage.vocabulary.validation import Validator, fault_in_text

_UNSTORABLE = re.compile("[\0\udc80-\udcff]")
LINE_END = re.compile(r"[\r\n]")
_LONG_PHRASE = re.compile(r"[\r\n]|\s\Z")
# No ending is proven for these. Some patterns take a slash in with the line's end before it.
_UNPROVEN = re.compile(r"\A\s*\Z|\A.\Z|[\r\n]/")


@dataclass(frozen=True, repr=False)
class AdoptedVocabulary(Vocabulary):
    """An original token's value is its name, and a later one's is its recipe."""

    original: Original = field(kw_only=True)

    recipe_kinds = ("word", "piece", "composition")

    @classmethod
    def empty(cls, profile: Profile, original: Any, is_trusted: bool) -> Self:
        return cls(
            profile, original=Original(**original) if is_trusted else checked_original(original)
        )

    @property
    def inherited(self) -> Sequence[str]:
        return self.original.names

    @property
    def original_json(self) -> str:
        return self.original.serialize()

    @property
    def original_digest(self) -> str:
        return self.original.digest

    @property
    def chat_template(self) -> Any:
        return self.original.config.get("chat_template")

    @property
    def reserved_ids(self) -> frozenset[int | None]:
        return frozenset()

    @property
    def roles(self) -> Roles:
        return self.original.roles

    @cached_property
    def written(self) -> list[bytes]:
        """Each ID's bytes, a special's too."""
        written = self.original.written[: len(self)]
        for value in self.values[len(written) :]:
            written.append(bytes_of(value, written))
        return written

    @cached_property
    def token_bytes(self) -> tuple[bytes, ...]:
        pairs = zip(self.kinds, self.written, strict=True)
        return tuple(b"" if kind == "special" else data for kind, data in pairs)

    @cached_property
    def names(self) -> list[str]:
        """Each ID's string in tokenizer.json."""
        first, name_of = len(self.original.names), self.original.name_of
        pairs = zip(self.values[first:], self.written[first:], strict=True)
        return self.original.names + [v if isinstance(v, str) else name_of(b) for v, b in pairs]

    @cached_property
    def char_ids(self) -> dict[str, int]:
        return {self.text(id): id for id, kind in enumerate(self.kinds) if kind == "char"}

    def text(self, id: int) -> str:
        """A byte that is no whole character is written `<0xE2>`."""
        data = self.written[id]
        if self.kinds[id] == "byte":
            return f"<0x{data[0]:02X}>"
        text = data.decode(errors="surrogateescape")
        if self.kinds[id] == "char":
            return text
        return _UNSTORABLE.sub(lambda found: f"<0x{ord(found[0]) & 0xFF:02X}>", text)

    def recipe(self, id: int) -> Recipe:
        if isinstance(value := self.values[id], tuple):
            return value
        return self.original.recipe(id) if STAGE_OF[self.kinds[id]] == 2 else ()

    def starts_word(self, id: int) -> bool:
        return False

    def identity(self, id: int, entry: Entry) -> object:
        return self.names[id]

    def is_start_of(self, other: Vocabulary) -> bool:
        """Whether `other` adopted the same tokenizer, with the same roles and template."""
        is_same = other.versions[0].fingerprint == self.version.fingerprint
        return is_same and (other.roles, other.chat_template) == (self.roles, self.chat_template)

    def runs_below(self, size: int) -> list[Recipe]:
        runs: list[Recipe] = []
        for value in self.values[size:]:
            parts = value if isinstance(value, tuple) else ()
            runs.append(sum((runs[id - size] if id >= size else (id,) for id in parts), ()))
        return runs

    def without_paths(self, is_unwanted: Callable[[object], bool]) -> Self:
        config = self.original.config
        gone = [k for k in config if k.endswith(("_path", "_file")) and is_unwanted(config[k])]
        kept = {key: value for key, value in config.items() if key not in gone}
        return replace(self, original=replace(self.original, config=kept)) if gone else self

    def for_encoding(self) -> Self:
        """Its tokenizer.json leaves the retired tokens out already."""
        return self

    def without_prefix(self) -> Self:
        tokenizer = without_prefix(self.original.tokenizer)
        if tokenizer is self.original.tokenizer:
            return self
        return replace(self, original=replace(self.original, tokenizer=tokenizer))

    @cached_property
    def merges(self) -> list[Any]:
        """The original's, then the later ones.

        Under SentencePiece a phrase is a merge too, and a character is none: once it is among the
        tokens, it is no longer spelled in bytes.
        """
        last_stage = 2 if self.original.pipeline.is_byte_level else 3
        return self.original.merges + [
            self.recipe(id)
            for id in range(self.own_start, len(self))
            if 0 < STAGE_OF[self.kinds[id]] <= last_stage
            and id not in self.retired
            and self.recipe(id)[0] not in self.original.spelling_bytes
        ]

    @cached_property
    def phrases(self) -> list[str]:
        ids = set(self.composition_ids.values()) - self.retired
        return sorted(self.written[id].decode() for id in ids)

    @cached_property
    def has_long_phrases(self) -> bool:
        return any(map(is_long_phrase, self.phrases))

    @property
    def is_for_answers(self) -> bool:
        return self.has_long_phrases or super().is_for_answers

    def format_for(self, ids: Iterable[int]) -> int:
        """Format 4 brought long phrases, those with digits, and IDs for spelled characters."""

        def is_of_format_4(id: int) -> bool:
            if self.kinds[id] == "composition":
                return is_long_phrase(self.text(id)) or holds_digit(self.text(id))
            return self.kinds[id] == "piece" and self.recipe(id)[0] in self.original.spelling_bytes

        own = (id for id in ids if id >= self.own_start)
        return 4 if any(map(is_of_format_4, own)) else self.profile.file_format

    def tokenizer_json(self, names: list[str] | None = None) -> Json:
        """The original's, patched no more than this version needs.

        With other `names` for the specials, it has no merge that would spell one.
        """
        original, merges, outside = self.original, self.merges, set(self.original.outside)
        first = len(original.names)
        if names or len(self) > first:
            outside = set()  # or they would move as the model grows
        if names:
            spelled = self.special_ids.keys() | self.special_ids.values()
            own = self.names
            merges = [(a, b) for a, b in merges if spelled.isdisjoint((a, b, own[a] + own[b]))]
        names = (names or self.names).copy()
        for id in self.retired:  # so that no pre-token is looked up as one
            names[id] += "" if self.is_blank(id) else TWIN
        added = list(original.added.values())
        new = (id for id in self.spellable_specials.values() if id >= first)
        added += [{"id": id, "content": "", **PLAIN_SPECIAL} for id in new]
        model = original.tokenizer["model"] | {
            "vocab": {name: id for id, name in enumerate(names) if id not in outside},
            "merges": [(names[left], names[right]) for left, right in merges],
        }
        if (unknown := model.get("unk_token")) in original.ids:
            model["unk_token"] = names[original.ids[unknown]]
        added = [token | {"content": names[token["id"]]} for token in added]
        content: Json = original.tokenizer | {"added_tokens": added, "model": model}
        if self.retired:
            decoders = [replacing("", String=TWIN), *steps_of(content.get("decoder"))]
            content["decoder"] = {"type": "Sequence", "decoders": decoders}
        if original.pipeline.is_byte_level and self.phrases:
            model["ignore_merges"] = True
            content["pre_tokenizer"] = self._phrases_first()
        return content

    def _phrases_first(self) -> Json:
        pipeline = self.original.pipeline
        assert pipeline.family
        *steps, byte_level = steps_of(self.original.tokenizer["pre_tokenizer"])
        pattern = GPT_2 if byte_level.get("use_regex", True) else steps.pop()["pattern"]["Regex"]
        with_digits = list(filter(holds_digit, self.phrases))
        if with_digits and pipeline.patterns == (DIGIT, GPT_2):
            steps, pattern = [], DIGITS_AND_GPT_2
        ending = pipeline.family.any_ending if self.has_long_phrases else pipeline.family.ending
        # Where two match, the one with a digit is the longer.
        groups = (
            (with_digits, pipeline.family.ending_with_digits),
            (list(filterfalse(holds_digit, self.phrases)), ending),
        )
        first = [f"(?:{'|'.join(tries_of(texts))}){ending}" for texts, ending in groups if texts]
        split = split_on("|".join([*first, pattern]))
        last = BYTE_LEVEL | byte_level | {"use_regex": False}
        return {"type": "Sequence", "pretokenizers": [*steps, split, last]}


def bytes_of(value: Value, written: list[bytes]) -> bytes:
    """Of a later token, from those of the lower IDs."""
    if isinstance(value, tuple):
        return b"".join([written[part] for part in value])
    return str(value).encode()


def adopt(original: Original, name: str | None = None) -> AdoptedVocabulary:
    """As version 1."""
    return AdoptedVocabulary(ADOPTED, original=original).extended(original.entries, 2, name)


def as_adopted(vocabulary: Vocabulary) -> AdoptedVocabulary:
    """For the code that the profile names."""
    assert isinstance(vocabulary, AdoptedVocabulary)
    return vocabulary


def holds_digit(text: str) -> bool:
    return any(unicodedata.category(character)[0] == "N" for character in text)


def can_be_phrase(data: bytes) -> bool:
    text = data.decode(errors="surrogateescape")
    return not (_UNSTORABLE.search(text) or _UNPROVEN.search(text))


def is_long_phrase(text: str) -> bool:
    """Only answers give such a one: it holds a line's end, or ends in white space."""
    return bool(_LONG_PHRASE.search(text))


class AdoptedValidator(Validator):
    """The original's tokens come first. Then no name is given twice."""

    def __init__(self, vocabulary: Vocabulary, stages: int) -> None:
        super().__init__(vocabulary, stages)
        self._original = as_adopted(vocabulary).original
        self._written = self._original.written.copy()
        self._names = self._original.ids.copy()

    def add(self, kind: Kind, value: Value) -> None:
        if len(self.kinds) == len(self._written):
            self._names[self._name_of(value)] = len(self.kinds)
            self._written.append(bytes_of(value, self._written))
        self.kinds.append(kind)

    def fault_in(self, kind: Kind, value: Value) -> str | None:
        id, own = len(self.kinds), self._original.entries
        if id < len(own):
            return None if (kind, value) == own[id] else "is not the original's"
        if kind == "special":
            fault = fault_in_text(value)
        elif STAGE_OF[kind] == 1 or not isinstance(value, tuple):
            fault = "is neither a special, a merge nor a phrase"
        else:
            fault = self._fault_in_run(kind, value)
        twin = None if fault else self._names.get(self._name_of(value))
        return fault if twin is None else f"repeats token {twin}"

    def fault_at_end(self) -> str | None:
        return "is missing" if len(self.kinds) < len(self._original.names) else None

    def _fault_in_run(self, kind: Kind, parts: Recipe) -> str | None:
        is_byte_level = self._original.pipeline.is_byte_level
        if any(type(part) is not int or not 0 <= part < len(self.kinds) for part in parts):
            return "has a part that is not a lower ID"
        if kind == "piece" and self._spells_character(parts):
            return None
        barred = ("special", "composition") if is_byte_level else ("special", "byte")
        if unfit := [self.kinds[part] for part in parts if self.kinds[part] in barred]:
            return f"has a {unfit[0]} as a part"
        if len(parts) < 2 or (len(parts) > 2 and not (is_byte_level and kind == "composition")):
            return "has the wrong number of parts"
        if len(data := bytes_of(parts, self._written)) > LONGEST_TOKEN:
            return f"is longer than {LONGEST_TOKEN} bytes"
        if kind != "composition":
            return None
        if self.stages == 2 or self._original.why_no_phrases:
            return "is a phrase, where there can be none"
        return None if can_be_phrase(data) else "has a form that no phrase may have"

    def _spells_character(self, parts: Recipe) -> bool:
        """Whether they are the bytes that the original falls back on for one character."""
        if not all(part in self._original.spelling_bytes for part in parts):
            return False
        text = bytes_of(parts, self._written).decode(errors="ignore")
        return len(text) == 1 and self._original.spelling_of(text) == parts

    def _name_of(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        return self._original.name_of(bytes_of(value, self._written))
