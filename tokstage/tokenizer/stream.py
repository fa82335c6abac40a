"""Decodes IDs as a model produces them."""

import operator

from tokstage.engine.interface import Shown
from tokstage.engine.reference.decoding import replace_escaped
from tokstage.engine.reference.engine import methods_for
from tokstage.tokenizer.inputs import require_known
from tokstage.vocabulary import Vocabulary


class DecodeStream:
    """All that `step` and `finish` return adds up to what `decode` gives for the same IDs,
    after any prompt."""

    def __init__(self, vocabulary: Vocabulary, shown: Shown, prompt: list[int]) -> None:
        self._size = len(vocabulary)
        self._writer = methods_for(vocabulary.scheme).writer(vocabulary, shown)
        require_known(prompt, self._size)
        self._writer.follow(prompt)

    def step(self, id: int) -> str:
        """The text that is now certain: nothing, for one, while a character lacks some bytes."""
        require_known([id], self._size)
        return replace_escaped(self._writer.step(operator.index(id)))

    def finish(self) -> str:
        """Whatever is still held back."""
        return replace_escaped(self._writer.finish())
