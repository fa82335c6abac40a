"""MSE-GLM's two vocabularies: plain dictionaries that share one space of IDs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from tokstage.errors import VocabularyError
from tokstage.interop.mse_glm.splitting import folded
from tokstage.vocabulary import RESERVED, UNK, Entry

SPECIAL_TOKENS = {text: id for id, text in enumerate(RESERVED)}


@dataclass(init=False)
class CharacterVocabulary:
    """The specials and Stage 1."""

    char_to_id: dict[str, int]
    id_to_char: dict[int, str]

    def __init__(self) -> None:
        self.char_to_id = dict(SPECIAL_TOKENS)
        self.id_to_char = dict(enumerate(RESERVED))

    @property
    def vocab_size(self) -> int:
        return len(self.char_to_id)

    @property
    def max_id(self) -> int:
        return max(self.id_to_char)

    def build(self, words: Iterable[str], min_next_id: int = 0) -> None:
        """Gives unseen characters the next IDs by code point, from no lower than `min_next_id`."""
        unseen = {char for word in words for char in word} - self.char_to_id.keys()
        for id, char in enumerate(sorted(unseen), max(self.max_id + 1, min_next_id)):
            self.add(char, id)

    def add(self, char: str, id: int) -> None:
        self.char_to_id[char], self.id_to_char[id] = id, char

    def encode_char(self, char: str) -> int:
        return self.char_to_id.get(char, UNK)

    def decode_id(self, id: int) -> str:
        """Empty for a special or an unknown ID."""
        return _text_of(id, self.id_to_char)

    def is_char_id(self, id: int) -> bool:
        """True for the specials too."""
        return id in self.id_to_char

    def to_dict(self) -> dict[str, Any]:
        return {"char_to_id": dict(self.char_to_id)}

    @classmethod
    def from_dict(cls, d: Mapping[str, Any]) -> Self:
        chars = cls()
        for char, id in _field(d, "char_to_id").items():
            chars.add(char, id)
        return chars


@dataclass(init=False)
class TokenVocabulary:
    """The specials and Stage 2, whose words are spelled in the IDs of `char_vocab`."""

    token_to_id: dict[str, int]
    id_to_token: dict[int, str]
    id_to_chars: dict[int, list[int]]

    def __init__(self, char_vocab: CharacterVocabulary) -> None:
        self.char_vocab = char_vocab
        self.token_to_id = dict(SPECIAL_TOKENS)
        self.id_to_token = dict(enumerate(RESERVED))
        self.id_to_chars = {}

    @property
    def vocab_size(self) -> int:
        return len(self.token_to_id)

    def build(self, word_freq: Mapping[str, int]) -> None:
        """Appends each unknown word of two or more characters, lower-cased, by falling count."""
        counts = folded(word_freq)
        unknown = [word for word in counts if len(word) > 1 and word not in self.token_to_id]
        unknown.sort(key=lambda word: (-counts[word], word))
        for id, word in enumerate(unknown, max(self.char_vocab.max_id, *self.id_to_token) + 1):
            self.add(word, id)

    def add(self, word: str, id: int) -> None:
        self.token_to_id[word], self.id_to_token[id] = id, word
        self.id_to_chars[id] = list(map(self.char_vocab.encode_char, word))

    def decode_id(self, id: int) -> str:
        """Empty for a special or an unknown ID."""
        return _text_of(id, self.id_to_token)

    def to_dict(self) -> dict[str, Any]:
        recipes = {str(id): list(recipe) for id, recipe in self.id_to_chars.items()}
        return {"token_to_id": dict(self.token_to_id), "id_to_chars": recipes}

    @classmethod
    def from_dict(cls, d: Mapping[str, Any], char_vocab: CharacterVocabulary) -> Self:
        words = cls(char_vocab)
        words.token_to_id |= _field(d, "token_to_id")
        words.id_to_token = {id: word for word, id in words.token_to_id.items()}
        words.id_to_chars = {int(id): list(ids) for id, ids in _field(d, "id_to_chars").items()}
        return words


def entries_of(chars: CharacterVocabulary, words: TokenVocabulary) -> list[Entry]:
    """The tokens of both stages by ID, which must run on with no gap or repeat."""
    entries: list[Entry] = [("special", text) for text in RESERVED]
    tokens: list[tuple[int, Entry]] = [(id, ("char", c)) for c, id in chars.char_to_id.items()]
    tokens += [(id, ("word", word)) for word, id in words.token_to_id.items()]
    for id, (kind, text) in sorted(tokens):
        if text in SPECIAL_TOKENS:
            continue
        if id != len(entries):
            raise VocabularyError(
                f"{text!r} has ID {id}, where {len(entries)} is the next free one. Give "
                "chars.build the tokenizer's vocab_size_actual as min_next_id."
            )
        entries.append((kind, text))
    return entries


def _text_of(id: int, texts: Mapping[int, str]) -> str:
    return "" if id < len(RESERVED) else texts.get(id, "")


def _field(d: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    field = d.get(key) if isinstance(d, Mapping) else None
    if not isinstance(field, Mapping):
        raise VocabularyError(
            f"That has no dictionary {key}. Give from_dict what to_dict returned."
        )
    return field
