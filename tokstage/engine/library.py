"""The library `tokenizers`, whose versions 0.23 and 1.x have different interfaces."""

from collections.abc import Sequence
from typing import Any

import orjson

from tokstage.errors import VocabularyError
from tokstage.extras import optional_module


class LibraryTokenizer:
    """Adds no specials, and neither cuts nor pads."""

    def __init__(self, content: dict[str, Any], extra: str = "adopt") -> None:
        library = optional_module("tokenizers", extra)
        plain = content | {"truncation": None, "padding": None, "post_processor": None}
        try:
            loaded = library.Tokenizer.from_str(orjson.dumps(plain).decode())
            self._loaded = loaded.compile() if hasattr(loaded, "compile") else loaded
        except BaseException as error:  # it raises no class of its own, and may panic
            if isinstance(error, KeyboardInterrupt | MemoryError):
                raise
            raise VocabularyError(
                f"tokenizers cannot load it ({error}). Check the file."
            ) from error
        self._encode = getattr(self._loaded, "encode_batch_fast", self._loaded.encode_batch)

    def ids_by_name(self) -> dict[str, int]:
        return dict(self._loaded.get_vocab(with_added_tokens=True))

    def encode(self, text: str) -> list[int]:
        """On the calling thread, and without the GIL."""
        ids: list[int] = self._encode([text], add_special_tokens=False)[0].ids
        return ids

    def encode_batch(self, texts: Sequence[str]) -> list[list[int]]:
        """On the library's own threads."""
        return [each.ids for each in self._encode(texts, add_special_tokens=False)]
