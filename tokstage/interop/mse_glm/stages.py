"""MSE-GLM's functions on text, and its two vocabularies: dictionaries with one space of IDs."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from tokstage.counts.counting import CountSpec, count_documents
from tokstage.counts.counts import Counts, columns_of
from tokstage.engine.reference.counting import pack_rows
from tokstage.errors import VocabularyError
from tokstage.files import StrPath
from tokstage.options import Resources
from tokstage.profiles.mse_glm import MSE_GLM
from tokstage.text.chunks import CHUNK_SIZE
from tokstage.text.splitting import Scheme
from tokstage.vocabulary import RESERVED, UNK, Entry

_CASE_KEPT = replace(MSE_GLM.scheme, folds_case=False)
# A body and the run of stops after it, of which at least one is not blank.
_SENTENCE = re.compile(r"(?=\S)([^.!?\n]*)([.!?\n]*)")
SPECIAL_TOKENS = {text: id for id, text in enumerate(RESERVED)}


def segment(text: str) -> list[str]:
    """
    >>> segment("The dog's bowl!")
    ['The', "dog's", 'bowl', '!']
    """
    return [word for word, _ in MSE_GLM.scheme.units(text)]


def normalize(text: str) -> str:
    return " ".join(segment(text.lower()))


def split_sentences(text: str) -> list[str]:
    """
    >>> split_sentences("Wait... what?\\nYes")
    ['Wait ...', 'what ?', 'Yes']
    """
    pairs = ((body.strip(), stops.replace("\n", "")) for body, stops in _SENTENCE.findall(text))
    return [f"{body} {marks}".strip() for body, marks in pairs]


def stream_word_freq(
    path: StrPath, counter: MutableMapping[str, int], chunk_size: int = CHUNK_SIZE
) -> int:
    """Adds a file's words, in their own case, to `counter`; returns its number of sentences."""
    sentences = 0

    def blocks() -> Iterator[str]:
        nonlocal sentences
        unfinished = ""  # stands in for a sentence that the next block may go on with
        for block in blocks_of(path, chunk_size):
            rest, found = _SENTENCE.subn("\0", unfinished + block)
            sentences += found - len(unfinished)
            unfinished = ("." if block[-1] in ".!?\n" else "x") * rest.endswith("\0")
            yield block

    for words, _, counts in columns_of(count_text(blocks(), _CASE_KEPT).units):
        for word, count in zip(words, counts, strict=True):
            counter[word] = counter.get(word, 0) + count
    return sentences


def utf8(text: str) -> bytes:
    """A lone surrogate is only one more character that acts as a space."""
    return text.encode("utf-8", "surrogatepass")


def blocks_of(path: StrPath, chunk_size: int) -> Iterator[str]:
    with Path(path).open(encoding="utf-8", errors="ignore") as file:
        while block := file.read(chunk_size):
            yield block


def count_text(blocks: Iterable[str], scheme: Scheme = MSE_GLM.scheme) -> Counts:
    return count_documents([map(utf8, blocks)], CountSpec(scheme), Resources())


def counts_of(word_freq: Mapping[str, int]) -> Counts:
    """Each key is one word, whatever it holds."""
    words = folded(word_freq)
    rows = sorted((word, 1, count) for word, count in (+words).items() if word)
    return Counts([pack_rows(rows)], Counter("".join([*word_freq, *words])))


def folded(word_freq: Mapping[str, int]) -> Counter[str]:
    """Adds up the counts of words that differ only in case."""
    words: Counter[str] = Counter()
    for word, count in word_freq.items():
        words[MSE_GLM.scheme.fold(word)] += count
    return words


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
