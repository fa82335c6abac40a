"""An adopted vocabulary: the original's tokens, then merges and phrases that stand for runs of
them."""

import re
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from tokstage.text.adopted import GPT_2
from tokstage.text.byte_level import BYTE_LEVEL
from tokstage.text.profile import ADOPTED
from tokstage.text.trie_regex import split_on, tries_of
from tokstage.vocabulary.original import Original
from tokstage.vocabulary.pipeline import TWIN, Json, replacing, steps_of, without_prefix
from tokstage.vocabulary.vocabulary import STAGE_OF, Entry, Recipe, Roles, Value, Vocabulary

_UNSTORABLE = re.compile("[\0\udc80-\udcff]")
PLAIN_SPECIAL = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
PLAIN_SPECIAL["special"] = True


class AdoptedVocabulary(Vocabulary):
    """An original token's value is its name, and a later one's is its recipe."""

    original: Original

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

    def runs_below(self, size: int) -> list[Recipe]:
        """For each ID from `size` on, the lower IDs that it stands for; none for a special."""
        runs: list[Recipe] = []
        for value in self.values[size:]:
            parts = value if isinstance(value, tuple) else ()
            runs.append(sum((runs[id - size] if id >= size else (id,) for id in parts), ()))
        return runs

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
        """The original's, then the later ones. Under SentencePiece, a phrase is a merge too."""
        last_stage = 2 if self.original.pipeline.is_byte_level else 3
        first = self.own_start
        later = [
            each for id, each in enumerate(self.entries(first), first) if id not in self.retired
        ]
        return self.original.merges + [v for kind, v in later if 0 < STAGE_OF[kind] <= last_stage]

    @cached_property
    def phrases(self) -> list[str]:
        ids = set(self.composition_ids.values()) - self.retired
        return sorted(self.written[id].decode() for id in ids)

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
        split = split_on(
            f"(?:{'|'.join(tries_of(self.phrases))}){pipeline.family.ending}|{pattern}"
        )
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
