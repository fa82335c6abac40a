"""Checks the texts and IDs that callers pass in."""

import operator
from array import array
from collections.abc import Iterable
from typing import Any

from tokstage.engine.interface import IdBuffer
from tokstage.errors import DecodeError, EncodeError

_ONE_TEXT = "The text"


def as_utf8(text: str | bytes, subject: str = _ONE_TEXT) -> bytes:
    if isinstance(text, bytes | bytearray | memoryview):
        return bytes(text)
    if not isinstance(text, str):
        advice = " For several texts, use encode_batch." if subject == _ONE_TEXT else ""
        raise TypeError(f"{subject}: expected str or bytes, not {type(text).__name__}.{advice}")
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise EncodeError(
            f"{subject} has a lone surrogate, U+{ord(text[error.start]):04X}, at position "
            f"{error.start}. Remove it, or pass the original bytes."
        ) from None


def as_id_buffer(ids: Any, vocab_size: int) -> IdBuffer:
    """`ids` as uint32, without a copy where it can. No value wraps, but one may be unknown."""
    is_plain_array = getattr(getattr(ids, "flags", None), "carray", False)
    if is_plain_array and ids.ndim == 1 and ids.dtype.char == "I" and ids.dtype.isnative:
        return ids  # as `encode_array` gives them, so this way is kept short
    if hasattr(getattr(ids, "dtype", None), "kind"):
        return _from_numpy(ids, vocab_size)
    if hasattr(ids, "dtype"):  # a tensor
        ids = ids.tolist()
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise DecodeError(f"Expected a sequence of IDs, not {type(ids).__name__}.")
    if not isinstance(ids, list | tuple | array):
        ids = list(ids)
    try:
        return array("I", ids)
    except (OverflowError, TypeError):
        require_known(ids, vocab_size)
        raise


def require_known(ids: Iterable[Any], vocab_size: int) -> None:
    for position, id in enumerate(ids):
        if not hasattr(id, "__index__"):
            raise DecodeError(
                f"The value at position {position} is a {type(id).__name__}. "
                "IDs are whole numbers, in one flat sequence."
            )
        if not 0 <= operator.index(id) < vocab_size:
            raise DecodeError(
                f"ID {id} at position {position} is outside this vocabulary (0 to "
                f"{vocab_size - 1}). Use the vocabulary and version that made the IDs."
            )


def _from_numpy(ids: Any, vocab_size: int) -> IdBuffer:
    import numpy as np

    ids = np.asarray(ids)
    if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
        raise DecodeError(
            f"IDs are whole numbers in one flat sequence, not {ids.dtype} of shape {ids.shape}."
        )
    could_wrap = not np.can_cast(ids.dtype, np.uint32)
    if could_wrap and ids.size and not 0 <= ids.min() <= ids.max() < vocab_size:
        require_known(ids.tolist(), vocab_size)
    return np.require(ids, np.uint32, ["C_CONTIGUOUS", "ALIGNED"])
