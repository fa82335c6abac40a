"""Text to IDs: by units and their spellings, or by longest match."""

import json
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise

from tokstage.engine.interface import IdBuffer, Ids, Text
from tokstage.text.chunks import Bytes, Chunk
from tokstage.vocabulary import BOS, EOS, LONGEST_TOKEN, UNK, WORD_BOUND, Vocabulary


def read_chunk(text: Text) -> Chunk:
    if isinstance(text, str):
        text = text.encode()  # refuses a lone surrogate
    if not isinstance(text, Chunk):
        if not isinstance(text, bytes | bytearray | memoryview):
            raise TypeError(f"expected str or bytes, not {type(text).__name__}")
        text = Chunk(text)
    return text


def read_text(text: Text) -> tuple[str, str, str]:
    """The characters of `text`, and the classes before and after it."""
    data, before, after = read_chunk(text)
    return str(data, "utf-8", "surrogateescape"), before, after


def valid_prefix(data: Bytes) -> int:
    try:
        str(data, "utf-8")
    except UnicodeDecodeError as error:
        return error.start
    return len(data)


class Matcher:
    """
    >>> Matcher({(1, 2): 8, (1, 2, 3): 9}).apply([1, 2, 3, 1, 2, 1])
    [9, 8, 1]
    """

    def __init__(self, recipes: Mapping[tuple[int, ...], int]) -> None:
        self._recipes = recipes
        self._prefixes = {recipe[:n] for recipe in recipes for n in range(2, len(recipe) + 1)}

    @classmethod
    def from_columns(cls, parts: IdBuffer, ends: IdBuffer, ids: IdBuffer) -> "Matcher":
        flat = parts.tolist()
        recipes: dict[tuple[int, ...], int] = {}
        for (start, end), id in zip(pairwise([0, *ends.tolist()]), ids.tolist(), strict=True):
            recipes.setdefault(tuple(flat[start:end]), id)
        return cls(recipes)

    def apply(self, ids: Sequence[int]) -> list[int]:
        replaced, start = [], 0
        while start < len(ids):
            token, end = ids[start], start + 1
            for stop in range(start + 2, len(ids) + 1):
                prefix = tuple(ids[start:stop])
                if prefix not in self._prefixes:
                    break
                if prefix in self._recipes:
                    token, end = self._recipes[prefix], stop
            replaced.append(token)
            start = end
        return replaced

    def replace(self, ids: IdBuffer, /) -> Ids:
        return memoryview(array("I", self.apply(ids.tolist())))


class BatchEncoder(ABC):
    @abstractmethod
    def encode(self, text: Text, /) -> list[int]: ...

    def encode_batch(self, texts: Sequence[Text], bos: bool, eos: bool, /) -> tuple[Ids, list[int]]:
        ids, bounds = array("I"), [0]
        for text in texts:
            ids.extend([BOS] if bos else [])
            ids.extend(self.encode(text))
            ids.extend([EOS] if eos else [])
            bounds.append(len(ids))
        return memoryview(ids), bounds


class Encoder(BatchEncoder):
    """Splits text into units, and gives each its token or its spelling."""

    def __init__(self, vocabulary: Vocabulary, on_unknown: Callable[[str], None]) -> None:
        self._vocabulary = vocabulary
        self._on_unknown = on_unknown
        self._byte_ids = vocabulary.byte_ids
        if vocabulary.stages == 3:
            units = vocabulary.unit_ids.items()
            self._stage2 = Matcher({tuple(self.spell(*unit)): id for unit, id in units})
            self._stage3 = Matcher(vocabulary.composition_ids)

    def spell(self, text: str, starts_word: bool) -> list[int]:
        """A unit's Stage 1 IDs."""
        spelling = [WORD_BOUND] if starts_word else []
        for character in text:
            spelling += self.spell_character(character)
        return spelling

    def spell_character(self, character: str) -> list[int]:
        if id := self._vocabulary.char_ids.get(character):
            return [id]
        if self._byte_ids:
            return [self._byte_ids[byte] for byte in character.encode("utf-8", "surrogateescape")]
        return [UNK]

    def encode(self, text: Text, /) -> list[int]:
        vocabulary, scheme = self._vocabulary, self._vocabulary.scheme
        ids: list[int] = []
        lost: list[str] = []
        for unit, starts_word in scheme.units(*read_text(text)):
            if id := vocabulary.unit_ids.get((scheme.fold(unit), starts_word)):
                ids.append(id)
                continue
            spelling = self.spell(unit, starts_word)
            ids += self._stage2.apply(spelling) if vocabulary.stages == 3 else spelling
            if UNK in spelling:
                lost += (character for character in unit if character not in vocabulary.char_ids)
        if lost:
            self._on_unknown("".join(lost))
        return self._stage3.apply(ids) if vocabulary.stages == 3 else ids


class Finder:
    """
    >>> strings = [bytes([byte]) for byte in range(256)] + [b" of", b" of the", b" theme"]
    >>> [strings[id] for id in Finder(strings).cover(b" of theme")]
    [b' of the', b'm', b'e']
    """

    def __init__(self, strings: Sequence[bytes]) -> None:
        self._strings = strings
        self._ids = {string: id for id, string in reversed(list(enumerate(strings)))}
        self._prefixes = {string[:n] for string in strings for n in range(2, len(string) + 1)}
        if any(bytes([byte]) not in self._ids for byte in range(256)):
            raise ValueError("a byte has no string")
        if any(len(each) > LONGEST_TOKEN or (each[1:] and 255 in each) for each in strings):
            raise ValueError("a string is too long or bad")

    def longest(self, data: Bytes, /) -> Ids:
        text = bytes(data)
        return memoryview(array("I", [self._longest_at(text, at) for at in range(len(text))]))

    def cover(self, data: Bytes, /) -> Ids:
        text, at, ids = bytes(data), 0, array("I")
        while at < len(text):
            ids.append(self._longest_at(text, at))
            at += len(self._strings[ids[-1]])
        return memoryview(ids)

    def _longest_at(self, text: bytes, start: int) -> int:
        id = self._ids[text[start : start + 1]]
        for end in range(start + 2, len(text) + 1):
            if (prefix := text[start:end]) not in self._prefixes:
                break
            id = self._ids.get(prefix, id)
        return id


class LiteralEncoder(BatchEncoder):
    def __init__(self, vocabulary: Vocabulary, on_unknown: Callable[[str], None]) -> None:
        self._finder = Finder(vocabulary.token_bytes)

    def encode(self, text: Text, /) -> list[int]:
        return self._finder.cover(read_chunk(text).data).tolist()


def spans(ids: list[int], advances: IdBuffer, widths: IdBuffer, /) -> list[tuple[int, int]]:
    ends = accumulate(advances[id] for id in ids)
    return [(end - widths[id], end) for id, end in zip(ids, ends, strict=True)]


def json_texts(block: bytes, key: bytes, /) -> list[bytes] | None:
    try:
        return [json.loads(line.decode())[key.decode()].encode() for line in block.splitlines()]
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        return None
