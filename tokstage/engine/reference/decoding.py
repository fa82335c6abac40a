"""IDs to text, one ID at a time."""

import codecs
import re

from tokstage.engine.interface import IdBuffer
from tokstage.text.exact import Spacing
from tokstage.vocabulary import UNK, WORD_BOUND, Vocabulary

_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")


def replace_escaped(text: str) -> str:
    """Puts one U+FFFD for each byte that was not UTF-8."""
    return _ESCAPED_BYTE.sub("\ufffd", text)


class ExactWriter:
    """Each step returns the text that is now certain. Invalid bytes come out as surrogates."""

    def __init__(self, vocabulary: Vocabulary, show_specials: bool) -> None:
        self._vocabulary = vocabulary
        self._show_specials = show_specials
        self._spacing = Spacing()
        self._bytes = codecs.getincrementaldecoder("utf-8")("surrogateescape")

    def step(self, id: int) -> str:
        if self._vocabulary.kinds[id] == "byte":
            return self._spacing.write(self._bytes.decode(bytes([self._vocabulary.values[id]])))
        return self.finish() + self._write(id)

    def finish(self) -> str:
        """Gives up on the bytes of a character that is not whole."""
        return self._spacing.write(self._bytes.decode(b"", final=True))

    def _write(self, id: int) -> str:
        kind, value = self._vocabulary.kinds[id], self._vocabulary.values[id]
        spacing = self._spacing
        if kind == "composition":
            return "".join(map(self._write, value))
        if id == WORD_BOUND:
            return spacing.start_word()
        if id == UNK:
            spacing.expects_space = True
            return "\ufffd"
        if kind == "special":
            if not self._show_specials:
                return ""
            spacing.expects_space = False
            return str(value)
        return (spacing.start_word() if kind == "word" else "") + spacing.write(value)


def writer_for(vocabulary: Vocabulary, show_specials: bool) -> ExactWriter:
    return ExactWriter(vocabulary, show_specials)


class Decoder:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary

    def decode(self, ids: IdBuffer, show_specials: bool, replace_invalid: bool, /) -> bytes:
        writer = writer_for(self._vocabulary, show_specials)
        text = "".join(map(writer.step, ids.tolist())) + writer.finish()
        if replace_invalid:
            text = replace_escaped(text)
        return text.encode("utf-8", "surrogateescape")
