"""A pretrained model's BPE tokenizer, which is version 1 of an adopted vocabulary."""

import hashlib
import json
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import chain
from typing import Any

import orjson

from tokstage.formats.tokenizer_json import Json, before_last_merge, bytes_named, name_of_bytes
from tokstage.profiles.adopted.pipeline import SPACE, Pipeline, pipeline_of
from tokstage.vocabulary import Entry, Kind, Recipe, Roles, templates_by_name

_ADDED_FLAGS = ("special", "single_word", "lstrip", "rstrip", "normalized")


@dataclass(frozen=True, repr=False)
class Original:
    tokenizer: Json
    """Its tokenizer.json, but for the model's tokens and merges."""
    names: list[str]
    """Each ID's string there."""
    merges: list[list[int]]
    """Pairs of IDs, in their order."""
    outside: list[int]
    """The added tokens that the model's own tokens do not include."""
    has_hidden_words: bool
    """Whether some token is a whole pre-token, and yet the merges spell that otherwise."""
    config: Json
    """Its tokenizer_config.json, with every role and the chat template."""

    def __getstate__(self) -> Json:
        """Without what is cached."""
        return {spec.name: getattr(self, spec.name) for spec in fields(self)}

    def serialize(self) -> str:
        return json.dumps(self.__getstate__(), ensure_ascii=False, separators=(",", ":"))

    @cached_property
    def pipeline(self) -> Pipeline:
        return pipeline_of(self.tokenizer)

    @cached_property
    def digest(self) -> str:
        """Of all that decides encoding, beside the names."""
        added = [[id, *(bool(self.added[id][flag]) for flag in _ADDED_FLAGS)] for id in self.added]
        content = [list(self.pipeline), sorted(added), self.merges]
        return hashlib.sha256(orjson.dumps(content)).hexdigest()

    @cached_property
    def added(self) -> dict[int, Json]:
        return {token["id"]: token for token in self.tokenizer["added_tokens"]}

    @cached_property
    def ids(self) -> dict[str, int]:
        return {name: id for id, name in enumerate(self.names)}

    @cached_property
    def roles(self) -> Roles:
        texts: list[Any] = [self.config.get(f"{role}_token") for role in Roles._fields]
        ids = (self.ids.get(text["content"] if isinstance(text, dict) else text) for text in texts)
        return Roles(*ids)

    @property
    def why_no_phrases(self) -> str | None:
        pipeline = self.pipeline
        if not pipeline.is_byte_level:
            return "it splits at every space" if pipeline.splits_words else None
        if not pipeline.family:
            return "tokstage has not proven them safe under its splitting pattern"
        return "they would change how some of its words encode" if self.has_hidden_words else None

    @cached_property
    def written(self) -> list[bytes]:
        """Each ID's bytes, a special's too."""
        if self.pipeline.is_byte_level:
            written = list(map(bytes_named, self.names))
        else:
            written = [name.replace(SPACE, " ").encode() for name in self.names]
            for byte, id in self._fallback.items():
                written[id] = bytes([byte])
        for id, token in self.added.items():
            if self.pipeline.is_byte_level or token["special"]:
                written[id] = self.names[id].encode()
        return written

    def name_of(self, data: bytes) -> str:
        """What a token with these bytes is called."""
        if self.pipeline.is_byte_level:
            return name_of_bytes(data)
        return data.decode().replace(" ", SPACE)

    @cached_property
    def entries(self) -> list[Entry]:
        characters: set[bytes] = set()
        fallback = set(self._fallback.values())

        def kind_of(id: int, data: bytes) -> Kind:
            if id in self.added and self.added[id]["special"]:
                return "special"
            if id in fallback or (len(data) == 1 and not data.isascii()):
                return "byte"
            size = len(data if self.pipeline.is_byte_level else self.names[id])
            if size > 1 or data in characters:
                return stage_2_kind(data)
            characters.add(data)
            return "char"

        return list(
            zip(map(kind_of, range(len(self.names)), self.written), self.names, strict=True)
        )

    def recipe(self, id: int) -> Recipe:
        """The last merge of a token's own text, or the parts that the merges leave it in."""
        if len(last := self._merges_by_result.get(id, [])) == 1:
            return (*last[0],)
        name = self.name_of(self.written[id]) if id in self.added else self.names[id]
        try:
            parts = list(map(self.ids.__getitem__, name))
        except KeyError:
            parts = [part for letter in name for part in self._spelled(letter)]
        parts = before_last_merge(parts, self._ranks, self._results)
        return () if id in parts else tuple(parts)

    def lost_in(self, text: str) -> str:
        """The characters for which it has no tokens."""
        if not text.encode().translate(None, self._sure_bytes):
            return ""
        lost = {each for each in set(text) if not self._can_spell(each)}
        return "".join(filter(lost.__contains__, text)) if lost else ""

    @cached_property
    def has_every_byte(self) -> bool:
        if self.pipeline.is_byte_level:
            return all(name_of_bytes(bytes([byte])) in self.ids for byte in range(0xF5))
        return len(self._fallback) == 256

    @cached_property
    def spelling_bytes(self) -> dict[int, int]:
        """By ID, the bytes beyond ASCII in which SentencePiece spells a character that it lacks.

        There are none if a merge takes one, since a character would then not be a run of IDs.
        """
        found = {id: byte for byte, id in self._fallback.items() if byte >= 0x80}
        return found if found.keys().isdisjoint(chain.from_iterable(self.merges)) else {}

    def spelling_of(self, character: str) -> Recipe:
        """Under SentencePiece: its own ID, or else those of its bytes."""
        return tuple(self._spelled(character))

    @cached_property
    def _sure_bytes(self) -> bytes:
        """It can spell any text of these."""
        if self.pipeline.is_byte_level:
            return bytes(byte for byte in range(256) if self._spelled(name_of_bytes(bytes([byte]))))
        return bytes(point for point in range(128) if self._can_spell(chr(point)))

    def _can_spell(self, character: str) -> bool:
        return all(map(self._spelled, self.name_of(character.encode())))

    def _spelled(self, letter: str) -> list[int]:
        if letter in self.ids:
            return [self.ids[letter]]
        return [self._fallback[byte] for byte in letter.encode() if byte in self._fallback]

    @cached_property
    def _fallback(self) -> dict[int, int]:
        """The ID of each byte that SentencePiece falls back on."""
        names = (f"<0x{byte:02X}>" for byte in range(256 if self.pipeline.has_byte_fallback else 0))
        return {byte: self.ids[name] for byte, name in enumerate(names) if name in self.ids}

    @cached_property
    def _results(self) -> list[int]:
        names, ids = self.names, self.ids
        return [ids[names[left] + names[right]] for left, right in self.merges]

    @cached_property
    def _ranks(self) -> dict[tuple[int, int], int]:
        return {(left, right): rank for rank, (left, right) in enumerate(self.merges)}

    @cached_property
    def _merges_by_result(self) -> dict[int, list[list[int]]]:
        merges: dict[int, list[list[int]]] = {}
        for pair, result in zip(self.merges, self._results, strict=True):
            merges.setdefault(result, []).append(pair)
        return merges


def stage_2_kind(data: bytes) -> Kind:
    """A word is a space and then letters, as far as its first byte tells."""
    is_letter = data[1:2].isalpha() or data[1:2] >= b"\xc3"
    return "word" if data.startswith(b" ") and is_letter else "piece"


def checked_original(content: Json) -> Original:
    """Raises `ValueError`, `TypeError`, `LookupError` or `AttributeError` for what is none."""
    original = Original(**content)
    size = len(original.names)
    ids = [*original.added, *original.outside, *(id for pair in original.merges for id in pair)]
    if (
        len(original.ids) != size
        or "" in original.ids
        or {type(id) for id in ids} - {int}
        or (ids and not 0 <= min(ids) <= max(ids) < size)
        or type(original.has_hidden_words) is not bool
    ):
        raise ValueError("its IDs do not fit its tokens")
    json.dumps([original.tokenizer, original.names, original.config], ensure_ascii=False).encode()
    _ = (
        original.digest,
        original.entries,
        original.roles,
        templates_by_name(original.config.get("chat_template")),
        original._results,
    )
    return original
