"""IDs to text, one ID at a time."""

import codecs
from collections.abc import Callable, Iterable

from tokstage.engine.interface import IdBuffer, Shown, Writer, replace_escaped
from tokstage.text.splitting import Spacing
from tokstage.vocabulary import UNK, WORD_BOUND, Vocabulary


def _shows(shown: Shown, id: int) -> bool:
    return any(shown[id : id + 1]) if isinstance(shown, bytes) else shown


class ExactWriter(Writer):
    """Puts implied spaces back."""

    def __init__(self, vocabulary: Vocabulary, shown: Shown) -> None:
        self._vocabulary = vocabulary
        self._shown = shown
        self._spacing = Spacing()
        self._bytes = codecs.getincrementaldecoder("utf-8")("surrogateescape")

    def step(self, id: int) -> str:
        if isinstance(byte := self._vocabulary.values[id], int):
            return self._spacing.write(self._bytes.decode(bytes([byte])))
        return self.finish() + self._write(id)

    def finish(self) -> str:
        """Gives up on the bytes of a character that is not whole."""
        return self._spacing.write(self._bytes.decode(b"", final=True))

    def _write(self, id: int) -> str:
        kind, value = self._vocabulary.kinds[id], self._vocabulary.values[id]
        spacing = self._spacing
        if isinstance(value, tuple):
            return "".join(map(self._write, value))
        if id == WORD_BOUND:
            return spacing.start_word()
        if id == UNK:
            spacing.expects_space = True
            return "\ufffd"
        if kind == "special":
            if not _shows(self._shown, id):
                return ""
            spacing.expects_space = False
            return str(value)
        return (spacing.start_word() if kind == "word" else "") + spacing.write(str(value))


class LiteralWriter(Writer):
    """Joins the tokens' bytes, and reads them as any other program would."""

    def __init__(self, vocabulary: Vocabulary, shown: Shown) -> None:
        self._vocabulary = vocabulary
        self._shown = shown
        self._bytes = codecs.getincrementaldecoder("utf-8")("replace")

    def bytes_of(self, id: int) -> bytes:
        is_shown = _shows(self._shown, id) and self._vocabulary.kinds[id] == "special"
        return self._vocabulary.text(id).encode() if is_shown else self._vocabulary.token_bytes[id]

    def step(self, id: int) -> str:
        return self._bytes.decode(self.bytes_of(id))

    def finish(self) -> str:
        return self._bytes.decode(b"", final=True)


class MseGlmWriter(Writer):
    """Joins words with spaces. A spelled word waits for as long as it is only closing marks."""

    def __init__(self, vocabulary: Vocabulary, shown: Shown) -> None:
        self._vocabulary = vocabulary
        self._shown = shown
        self._has_written = False
        self._in_word = False
        self._marks = ""

    def step(self, id: int) -> str:
        kind, text = self._vocabulary.kinds[id], self._vocabulary.text(id)
        if kind == "char":
            return self._add(text)
        if id == WORD_BOUND:
            return self.finish()
        if kind == "special" and not _shows(self._shown, id):
            return ""
        return self.finish() + self._add(text) + self.finish()

    def finish(self) -> str:
        """Ends the word."""
        marks, self._marks, self._in_word = self._marks, "", False
        self._has_written |= bool(marks)
        return marks

    def follow(self, prompt: Iterable[int]) -> None:
        super().follow(prompt)
        if self._marks:
            self._marks, self._has_written, self._in_word = "", True, True

    def _add(self, text: str) -> str:
        if self._in_word:
            return text
        if "(" not in text and not text.translate(self._vocabulary.scheme.classes()).strip("C'"):
            self._marks += text
            return ""
        text = (" " if self._has_written else "") + self._marks + text
        self._has_written, self._in_word, self._marks = True, True, ""
        return text


class ReferenceDecoder:
    def __init__(
        self, vocabulary: Vocabulary, writer: Callable[[Vocabulary, Shown], Writer]
    ) -> None:
        self._vocabulary = vocabulary
        self._writer = writer

    def decode(self, ids: IdBuffer, shown: Shown, replace_invalid: bool, /) -> bytes:
        writer = self._writer(self._vocabulary, shown)
        if isinstance(writer, LiteralWriter):
            return b"".join(map(writer.bytes_of, ids.tolist()))
        text = "".join(map(writer.step, ids.tolist())) + writer.finish()
        if replace_invalid:
            text = replace_escaped(text)
        return text.encode("utf-8", "surrogateescape")
