"""A `literal` vocabulary for llama.cpp, whose tokenizer `rwkv` is longest match."""

from typing import Any

from tokstage.formats.gguf.file import gguf_export
from tokstage.vocabulary import Vocabulary

_NOTE = (
    "llama.cpp reads any text that spells a special as that special, and adds no <BOS> by itself."
)


def _add_vocabulary(writer: Any, vocabulary: Vocabulary, types: Any) -> None:
    texts = [_escaped(data) for data in vocabulary.token_bytes]
    kinds = [types.NORMAL] * len(texts)
    for text, id in vocabulary.special_ids.items():
        # llama.cpp looks for a special as it is written here, and reads a backslash as an escape.
        texts[id], kinds[id] = text.replace("\\", "\\\\"), types.CONTROL
    # No text holds the byte 0xFF, so none is read as these tokens.
    for id in (vocabulary.role("word_bound"), *vocabulary.retired):
        texts[id], kinds[id] = _escaped(b"\xff") + texts[id], types.UNUSED
    writer.add_tokenizer_model("rwkv")
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    writer.add_add_bos_token(False)


def _escaped(data: bytes) -> str:
    return "".join([f"\\x{byte:02x}" for byte in data])


EXPORT = gguf_export(_add_vocabulary, _NOTE)
