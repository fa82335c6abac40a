"""What the tokens of `literal` write, which are valid, and how they encode."""

from functools import cached_property
from typing import Any

from tokstage.engine.codec import Codec, Offset, ids_from
from tokstage.engine.interface import Ids
from tokstage.text.chunks import CONTINUATION_BYTES
from tokstage.vocabulary import LONGEST_TOKEN, AllowedSpecials, Entry, Kind, Value, Vocabulary
from tokstage.vocabulary.validation import Validator, fault_in_text


class LiteralVocabulary(Vocabulary):
    @cached_property
    def spelled_values(self) -> tuple[Value, ...]:
        """With each composition's text in place of its recipe."""
        values: list[Any] = list(self.values)
        for id, value in enumerate(values):
            if type(value) is tuple:
                text = ""
                for part in value:  # several times as fast as `join`, for so few
                    text += values[part]
                values[id] = text
        return tuple(values)

    @cached_property
    def token_bytes(self) -> tuple[bytes, ...]:
        return tuple(
            b"" if kind == "special" else bytes([v]) if type(v) is int else str(v).encode()
            for kind, v in zip(self.kinds, self.spelled_values, strict=True)
        )

    def starts_word(self, id: int) -> bool:
        return False

    def identity(self, id: int, entry: Entry) -> object:
        """Its bytes, whatever its recipe."""
        return self.token_bytes[id] or entry


class LiteralValidator(Validator):
    """Every byte can be written, and no two tokens write the same."""

    bytes = range(128, 256)

    def __init__(self, vocabulary: Vocabulary, stages: int) -> None:
        super().__init__(vocabulary, stages)
        self._texts: list[str] = []
        self._writers: dict[str, int] = {}

    def add(self, kind: Kind, value: Value) -> None:
        self._texts.append(text := self._text_of(kind, value))
        self._writers[text] = len(self.kinds)
        super().add(kind, value)

    def fault_in(self, kind: Kind, value: Value) -> str | None:
        if (fault := super().fault_in(kind, value)) or not (text := self._text_of(kind, value)):
            return fault
        if text in self._writers:
            return f"writes the same bytes as token {self._writers[text]}"
        if len(text.encode()) > LONGEST_TOKEN:
            return f"is longer than {LONGEST_TOKEN} bytes"
        if kind == "word" and not text.startswith(" "):
            return "is a word without its space"
        return fault_in_text(text) if kind == "composition" else None

    def fault_at_end(self) -> str | None:
        needed: list[Entry] = [("char", chr(byte)) for byte in range(128)]
        missing = (n for n, entry in enumerate([*needed, ("byte", 128)]) if entry not in self.ids)
        byte = next(missing, self._byte_due())
        return None if byte is None else f"is missing: no token writes the byte {byte}"

    def fault_in_part(self, part: int, is_last: bool) -> str | None:
        return None if self._texts[part] else f"has a {self.kinds[part]} as a part"

    def _text_of(self, kind: Kind, value: Value) -> str:
        """Empty for a special or a byte."""
        if not isinstance(value, tuple):
            return "" if kind in ("special", "byte") else str(value)
        text = ""
        for part in value:
            text += self._texts[part]
        return text


class LiteralCodec(Codec):
    _overlap = LONGEST_TOKEN

    def _recode(self, ids: Ids) -> Ids:
        return self.encoder.encode_batch([self.decoder.decode(ids, False, False)], False, False)[0]

    def offsets(self, text: str | bytes, ids: list[int], allowed: AllowedSpecials) -> list[Offset]:
        steps = self._character_steps if isinstance(text, str) else self._byte_steps
        return self._engine.spans(ids, *steps)

    @cached_property
    def _byte_steps(self) -> tuple[Ids, Ids]:
        """For each ID, how far it moves the end of a text and how wide it is, in bytes."""
        strings, text = self._vocabulary.token_bytes, self._vocabulary.text
        sizes = ids_from([len(data or text(id).encode()) for id, data in enumerate(strings)])
        return sizes, sizes

    @cached_property
    def _character_steps(self) -> tuple[Ids, Ids]:
        """The same in characters. Each byte of a character spans all of it."""
        values = self._vocabulary.spelled_values
        widths = [len(value) if isinstance(value, str) else 1 for value in values]
        advances = widths.copy()
        for byte, id in self._vocabulary.byte_ids.items():
            advances[id] = 0 if byte in CONTINUATION_BYTES else 1
        return ids_from(advances), ids_from(widths)
