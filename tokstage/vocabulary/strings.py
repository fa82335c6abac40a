"""A vocabulary in which each token has bytes of its own."""

from functools import cached_property
from typing import Any

from tokstage.vocabulary.vocabulary import Entry, Value, Vocabulary


class StringVocabulary(Vocabulary):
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
