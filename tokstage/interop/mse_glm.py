"""MSE-GLM's `tokenizer` module, on tokstage: `from tokstage.interop.mse_glm import *`.

MSE-GLM, a graph language model by Clifford Chivhanga, is the origin of the two-stage design.
These are its names and its behaviour, ID for ID.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from tokstage.counts.counting import Census, count_documents
from tokstage.counts.counts import Counts, columns_of
from tokstage.engine.reference.records import pack_rows
from tokstage.errors import VocabularyError
from tokstage.files import StrPath, write_whole
from tokstage.formats import mse_glm_json
from tokstage.formats.export import Saved
from tokstage.formats.reading import read_saved
from tokstage.learn import learn
from tokstage.options import Growth, Resources
from tokstage.text.chunks import CHUNK_SIZE
from tokstage.text.profile import MSE_GLM
from tokstage.text.scheme import Scheme
from tokstage.tokenizer import Tokenizer
from tokstage.vocabulary import BOS, EOS, PAD, RESERVED, UNK, WORD_BOUND, VersionRef, Vocabulary

__all__ = [
    "BOS",
    "EOS",
    "PAD",
    "SPECIAL_TOKENS",
    "UNK",
    "WORD_BOUND",
    "CharWordTokenizer",
    "normalize",
    "segment",
    "split_sentences",
    "stream_word_freq",
]

SPECIAL_TOKENS = {text: id for id, text in enumerate(RESERVED)}

_CASE_KEPT = replace(MSE_GLM.scheme, folds_case=False)
_UNTRAINED = Vocabulary(MSE_GLM).extended([("special", text) for text in RESERVED], 2)
# A body and the run of stops after it, of which at least one is not blank.
_SENTENCE = re.compile(r"(?=\S)([^.!?\n]*)([.!?\n]*)")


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
        for block in _read(path, chunk_size):
            rest, found = _SENTENCE.subn("\0", unfinished + block)
            sentences += found - len(unfinished)
            unfinished = ("." if block[-1] in ".!?\n" else "x") * rest.endswith("\0")
            yield block

    for words, _, counts in columns_of(_count(blocks(), _CASE_KEPT).units):
        for word, count in zip(words, counts, strict=True):
            counter[word] = counter.get(word, 0) + count
    return sentences


@dataclass(frozen=True)
class _Chars:
    char_to_id: dict[str, int]
    id_to_char: dict[int, str]
    vocab_size: int


@dataclass(frozen=True)
class _Words:
    token_to_id: dict[str, int]
    id_to_token: dict[int, str]
    id_to_chars: dict[int, list[int]]
    vocab_size: int


class _Load:
    """`load` gives a new tokenizer when called on the class, and fills an instance in place."""

    def __get__(
        self, instance: "CharWordTokenizer | None", owner: "type[CharWordTokenizer]"
    ) -> "Callable[[StrPath], CharWordTokenizer]":
        return lambda path: (instance or owner())._adopt(read_saved(Path(path)))


class CharWordTokenizer:
    """Works in memory. `vocab_size` limits Stage 2 alone; `vocab_size_actual` counts every ID."""

    load = _Load()

    def __init__(self, vocab_size: int = 2000) -> None:
        self.vocab_size = vocab_size
        self._set(_UNTRAINED)

    def train(self, corpus: str) -> None:
        self._train(_count([corpus]))

    def train_from_file(self, path: StrPath, chunk_size: int = CHUNK_SIZE) -> None:
        self._train(_count(_read(path, chunk_size)))

    def _train_from_word_freq(self, counter: Mapping[str, int]) -> None:
        folded: Counter[str] = Counter()
        for word, count in counter.items():
            folded[MSE_GLM.scheme.fold(word)] += count
        rows = sorted((word, 1, count) for word, count in (+folded).items() if word)
        self._train(Counts([pack_rows(rows)], Counter("".join(counter))))

    def extend_vocab(self, corpus: str, target: int) -> int:
        """Grows Stage 2 to `target` words, ranked by `corpus` alone; returns how many it added."""
        old = self._vocabulary
        if len(old.unit_ids) >= target or not (counts := _count([corpus])).characters:
            return 0
        self.vocab_size = target
        self._set(old.extended(learn(old, counts, Growth(words=target)).entries, 2))
        return len(self._vocabulary.unit_ids) - len(old.unit_ids)

    def encode(self, text: str) -> list[int]:
        """Starts with `<BOS>`."""
        return self._tokenizer.encode(_utf8(text), bos=True)

    def encode_for_training(self, text: str) -> list[int]:
        """Starts with `<BOS>` and ends with `<EOS>`."""
        return [*self.encode(text), EOS]

    def decode(self, ids: Iterable[int]) -> str:
        return self._tokenizer.decode(ids)

    def save(self, path: StrPath) -> None:
        write_whole(Path(path), mse_glm_json.serialize(self._vocabulary, self.vocab_size))

    def save_store(self, path: StrPath) -> None:
        """Creates a store, or fast-forwards one. It gets no counts."""
        from tokstage.operations.sharing import import_saved

        import_saved(Path(path), Saved(self._vocabulary, self.vocab_size), "this tokenizer")

    @classmethod
    def load_store(cls, path: StrPath, at: VersionRef = None) -> Self:
        from tokstage.operations.sharing import load_saved

        return cls()._adopt(load_saved(Path(path), at))

    @property
    def vocab_size_actual(self) -> int:
        return len(self._vocabulary)

    @property
    def token_to_id(self) -> dict[str, int]:
        return self.words.token_to_id

    @property
    def id_to_token(self) -> dict[int, str]:
        return self.words.id_to_token

    @cached_property
    def chars(self) -> _Chars:
        """The specials and Stage 1."""
        ids = SPECIAL_TOKENS | self._vocabulary.char_ids
        return _Chars(ids, {id: text for text, id in ids.items()}, len(ids))

    @cached_property
    def words(self) -> _Words:
        """The specials and Stage 2."""
        words = self._vocabulary.ids_of("word")
        recipes = {id: list(self._vocabulary.recipe(id)) for id in words.values()}
        ids = SPECIAL_TOKENS | words
        return _Words(ids, {id: text for text, id in ids.items()}, recipes, len(ids))

    def _train(self, counts: Counts) -> None:
        empty = Vocabulary(MSE_GLM)
        self._set(empty.extended(learn(empty, counts, Growth(words=self.vocab_size)).entries, 2))

    def _adopt(self, saved: Saved) -> Self:
        vocabulary, limit = saved
        if vocabulary.profile != MSE_GLM:
            raise VocabularyError(
                f"That vocabulary has the profile {vocabulary.profile.name}. "
                "Load it with tokstage.Tokenizer, or build one with --profile mse-glm."
            )
        self.vocab_size = len(vocabulary.unit_ids) if limit is None else limit
        self._set(vocabulary)
        return self

    def _set(self, vocabulary: Vocabulary) -> None:
        self._vocabulary, self._tokenizer = vocabulary, Tokenizer(vocabulary)
        for view in ("chars", "words"):
            vars(self).pop(view, None)


def _utf8(text: str) -> bytes:
    """A lone surrogate is only one more character that acts as a space."""
    return text.encode("utf-8", "surrogatepass")


def _read(path: StrPath, chunk_size: int) -> Iterator[str]:
    with Path(path).open(encoding="utf-8", errors="ignore") as file:
        while block := file.read(chunk_size):
            yield block


def _count(blocks: Iterable[str], scheme: Scheme = MSE_GLM.scheme) -> Counts:
    return count_documents([map(_utf8, blocks)], Census(scheme), Resources())
