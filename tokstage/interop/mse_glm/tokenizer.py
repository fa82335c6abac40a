"""MSE-GLM's tokenizer. Its two stages hold the tokens, and tokstage's engine follows them."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from tokstage.counts.counts import Counts
from tokstage.errors import VocabularyError
from tokstage.files import StrPath, write_whole
from tokstage.formats.export import Saved
from tokstage.interop.mse_glm.stages import (
    CharacterVocabulary,
    TokenVocabulary,
    blocks_of,
    count_text,
    counts_of,
    entries_of,
    utf8,
)
from tokstage.learn.learner import learn
from tokstage.options import Growth
from tokstage.profiles.mse_glm import MSE_GLM, json_file
from tokstage.store.loading import read_saved
from tokstage.text.chunks import CHUNK_SIZE
from tokstage.tokenizer import Tokenizer, vocabulary_of
from tokstage.tokenizer.unknown_characters import WarnOnce
from tokstage.vocabulary import BOS, EOS, RESERVED, WORD_BOUND, Entry, VersionRef, Vocabulary
from tokstage.vocabulary.validation import first_fault

_EMPTY = Vocabulary(MSE_GLM)
_UNTRAINED = _EMPTY.extended([("special", text) for text in RESERVED], 2)
_DERIVED = ("chars", "words", "_tokenizer", "_followed", "_warn")


class _Load:
    """`load` gives a new tokenizer when called on the class, and fills an instance in place."""

    def __get__(
        self, instance: "CharWordTokenizer | None", owner: "type[CharWordTokenizer]"
    ) -> "Callable[[StrPath], CharWordTokenizer]":
        return lambda path: (instance or owner())._adopt(read_saved(Path(path)))


class CharWordTokenizer:
    """Works in memory. `vocab_size` limits Stage 2 alone; `vocab_size_actual` counts every ID."""

    chars: CharacterVocabulary
    words: TokenVocabulary
    load = _Load()

    def __init__(self, vocab_size: int = 2000) -> None:
        self._adopt(Saved(_UNTRAINED, vocab_size))

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if name not in _DERIVED}
        return kept | {"_vocabulary": self._vocabulary}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._adopt(Saved(vars(self).pop("_vocabulary"), self.vocab_size))

    def train(self, corpus: str) -> None:
        """Appends new characters, then the unknown among the corpus's top `vocab_size` words."""
        self._train(count_text([corpus]))

    def train_from_file(self, path: StrPath, chunk_size: int = CHUNK_SIZE) -> None:
        self._train(count_text(blocks_of(path, chunk_size)))

    def _train_from_word_freq(self, counter: Mapping[str, int]) -> None:
        self._train(counts_of(counter))

    def extend_vocab(
        self, corpus: str, target: int | None = None, *, target_vocab_size: int | None = None
    ) -> int:
        """Grows Stage 2 to so many words, ranked by `corpus` alone; returns how many it added."""
        sizes = [size for size in (target, target_vocab_size) if size is not None]
        if len(sizes) != 1:
            raise TypeError("extend_vocab takes either target or target_vocab_size")
        return self._extend(count_text([corpus]), sizes[0])

    def extend_vocab_from_word_freq(
        self, word_freq: Mapping[str, int], target_vocab_size: int
    ) -> int:
        return self._extend(counts_of(word_freq), target_vocab_size)

    def encode(self, text: str) -> list[int]:
        """Starts with `<BOS>`."""
        return self._engine().encode(utf8(text), bos=True)

    def encode_for_training(self, text: str) -> list[int]:
        """Starts with `<BOS>` and ends with `<EOS>`."""
        return [*self.encode(text), EOS]

    def encode_words(self, words: Iterable[str]) -> list[int]:
        """Starts with `<BOS>`. Each item is one word, whatever it holds."""
        if isinstance(words, str | bytes):
            raise TypeError("encode_words takes a list of words; for a text, use encode")
        return [BOS, *(id for word in words for id in self._ids_of(word))]

    def encode_for_training_words(self, words: Iterable[str]) -> list[int]:
        return [*self.encode_words(words), EOS]

    def decode(self, ids: Iterable[int]) -> str:
        return self._engine().decode(ids)

    def save(self, path: StrPath) -> None:
        write_whole(Path(path), json_file.serialize(self._vocabulary, self.vocab_size))

    def save_store(self, path: StrPath) -> None:
        """Creates a store, or fast-forwards one. It gets no counts."""
        from tokstage.operations.export_import_rebase import import_saved

        import_saved(Path(path), Saved(self._vocabulary, self.vocab_size), "this tokenizer")

    @classmethod
    def load_store(cls, path: StrPath, at: VersionRef = None) -> Self:
        from tokstage.operations.export_import_rebase import load_saved

        return cls()._adopt(load_saved(Path(path), at))

    @property
    def vocab_size_actual(self) -> int:
        return max(self.chars.max_id, *self.words.id_to_token) + 1

    @property
    def token_to_id(self) -> dict[str, int]:
        return self.words.token_to_id

    @property
    def id_to_token(self) -> dict[int, str]:
        return self.words.id_to_token

    def _next_free_id(self) -> int:
        """MSE-GLM's training script calls this."""
        return self.vocab_size_actual

    def _ids_of(self, word: str) -> list[int]:
        if (id := self.token_to_id.get(MSE_GLM.scheme.fold(word))) is not None:
            return [id]
        if lost := "".join(char for char in word if char not in self.chars.char_to_id):
            self._warn(lost)
        return [WORD_BOUND, *map(self.chars.encode_char, word)]

    def _train(self, counts: Counts) -> None:
        known = set(self._vocabulary.entries())
        learned = learn(_EMPTY, counts, Growth(words=self.vocab_size, **MSE_GLM.defaults)).entries
        self._append([entry for entry in learned if entry not in known])

    def _extend(self, counts: Counts, target: int) -> int:
        old = self._vocabulary
        if len(old.unit_ids) >= target or not counts.characters:
            return 0
        self._append(learn(old, counts, Growth(words=target, **MSE_GLM.defaults)).entries)
        self.vocab_size = target
        return len(self._vocabulary.unit_ids) - len(old.unit_ids)

    def _append(self, entries: list[Entry]) -> None:
        old = self._vocabulary
        new = _grown(old, old.entries() + entries)
        self._fill_stages(new, start=len(old))

    def _adopt(self, saved: Saved) -> Self:
        vocabulary, limit = saved.vocabulary, saved.word_limit
        if vocabulary.profile != MSE_GLM:
            raise VocabularyError(
                f"That vocabulary has the profile {vocabulary.profile.name}. "
                "Load it with tokstage.Tokenizer, or build one with --profile mse-glm."
            )
        self.vocab_size = len(vocabulary.unit_ids) if limit is None else limit
        self.chars = CharacterVocabulary()
        self.words = TokenVocabulary(self.chars)
        self._warn = WarnOnce(_EMPTY)
        self._fill_stages(vocabulary, start=len(RESERVED))
        return self

    def _fill_stages(self, vocabulary: Vocabulary, start: int) -> None:
        for id, (kind, text) in enumerate(vocabulary.entries(start), start):
            (self.chars if kind == "char" else self.words).add(str(text), id)
        self._tokenizer, self._followed = Tokenizer(vocabulary), self._stages()

    def _stages(self) -> tuple[object, ...]:
        """Differs once a stage is replaced or grows, with no comparing of their tokens."""
        return tuple((id(stage), stage.vocab_size, stage) for stage in (self.chars, self.words))

    def _engine(self) -> Tokenizer:
        """Catches up with whatever was built through `chars` and `words`."""
        if self._followed != self._stages():
            new = _grown(vocabulary_of(self._tokenizer), entries_of(self.chars, self.words))
            self._tokenizer, self._followed = Tokenizer(new), self._stages()
        return self._tokenizer

    @property
    def _vocabulary(self) -> Vocabulary:
        return vocabulary_of(self._engine())


def _grown(old: Vocabulary, entries: list[Entry]) -> Vocabulary:
    """The vocabulary of `entries`: the next version of `old`, if they begin with its tokens."""
    if len(old) == len(RESERVED) or entries[: len(old)] != old.entries():
        old = _EMPTY
    if found := first_fault(old, entries[len(old) :], 2):
        _, text = entries[found.id]
        raise VocabularyError(f"The token {text!r} {found.reason}. Leave it out.")
    return old.extended(entries[len(old) :], 2)
