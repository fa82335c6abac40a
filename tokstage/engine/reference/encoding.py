"""Text to IDs."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Sequence

from tokstage.engine.interface import Ids, Text
from tokstage.engine.reference.matching import Matcher
from tokstage.engine.reference.reading import read_text
from tokstage.vocabulary import BOS, EOS, UNK, WORD_BOUND, Vocabulary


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
