"""Reads the engine's input. A byte that is not UTF-8 becomes a surrogate, whose class is O."""

from tokstage.engine.interface import Text
from tokstage.text.chunks import Bytes, Chunk


def read_chunk(text: Text) -> Chunk:
    if isinstance(text, str):
        text = text.encode()  # refuses a lone surrogate
    if not isinstance(text, Chunk):
        if not isinstance(text, bytes | bytearray | memoryview):
            raise TypeError(f"expected str or bytes, not {type(text).__name__}")
        text = Chunk(text)
    return text


def read_text(text: Text) -> tuple[str, str, str]:
    """The characters of `text`, and the classes before and after it."""
    data, before, after = read_chunk(text)
    return str(data, "utf-8", "surrogateescape"), before, after


def valid_prefix(data: Bytes) -> int:
    try:
        str(data, "utf-8")
    except UnicodeDecodeError as error:
        return error.start
    return len(data)
