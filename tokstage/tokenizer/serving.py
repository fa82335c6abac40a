"""What a server needs: padded batches, decoding as IDs come, and healing a prompt."""

import operator
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from tokstage.engine.interface import Writer, replace_escaped
from tokstage.errors import OptionError, VocabularyError
from tokstage.tokenizer.inputs import require_known
from tokstage.vocabulary import LONGEST_TOKEN, Vocabulary

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_ABOVE_ALL = b"\xff"  # only the token of that one byte holds it


class PaddedBatch(NamedTuple):
    """Two int64 arrays with a row for each text. The mask is 1 for a token and 0 for padding."""

    input_ids: "NDArray[np.int64]"
    attention_mask: "NDArray[np.int64]"


def pad_rows(
    vocabulary: Vocabulary,
    rows: "Sequence[NDArray[np.uint32]]",
    max_length: int | None,
    pad_left: bool,
    bos: bool,
    eos: bool,
) -> PaddedBatch:
    """The mask hides the padding, so where there is no special for it, the end of a text serves."""
    import numpy as np

    if max_length is not None and max_length < max(bos + eos, 1):
        raise OptionError(f"max_length must be at least {max(bos + eos, 1)}, not {max_length}.")
    width = max_length or max(map(len, rows), default=0)
    padding = vocabulary.role("eos" if vocabulary.roles.pad is None else "pad")
    ids = np.full((len(rows), width), padding, np.int64)
    mask = np.zeros_like(ids)
    for index, row in enumerate(rows):
        size = min(len(row), width)
        start = width - size if pad_left else 0
        ids[index, start : start + size] = row[:size]
        mask[index, start : start + size] = 1
        if eos:
            ids[index, start + size - 1] = vocabulary.role("eos")
    return PaddedBatch(ids, mask)


class DecodeStream:
    """All that `step` and `finish` return adds up to what `decode` gives for the same IDs,
    after any prompt."""

    def __init__(self, writer: Writer, vocab_size: int, prompt: list[int]) -> None:
        self._writer, self._size = writer, vocab_size
        require_known(prompt, self._size)
        self._writer.follow(prompt)

    def step(self, id: int) -> str:
        """The text that is now certain: nothing, for one, while a character lacks some bytes."""
        require_known([id], self._size)
        return replace_escaped(self._writer.step(operator.index(id)))

    def finish(self) -> str:
        """Whatever is still held back."""
        return replace_escaped(self._writer.finish())


class Healer:
    """Knows which tokens start alike, where tokens are fixed strings."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._by_id = vocabulary.token_bytes

    def unsettled(self, ids: Sequence[int]) -> tuple[int, bytes]:
        """How many of a text's IDs no continuation can change, and the bytes of the others."""
        if not self._vocabulary.scheme.longest_match:
            raise VocabularyError(
                "Under BPE, what follows a prompt can change any of its last word's tokens, so it "
                "cannot be healed this way. That needs --profile literal."
            )
        found, rest = (len(ids), b""), b""
        for index in reversed(range(len(ids))):
            data = self._by_id[ids[index]]
            if not data or len(rest := data + rest) >= LONGEST_TOKEN:
                break
            if any(self._sorted[n] != rest for n in self._starting_with(rest)[:2]):
                found = index, rest
        return found

    def continuations(self, rest: bytes) -> list[int]:
        longer = (self._sorted[n] for n in self._starting_with(rest))
        shorter = (rest[:size] for size in range(1, min(len(rest), LONGEST_TOKEN + 1)))
        return sorted(self._ids[each] for each in (*longer, *shorter) if each in self._ids)

    @cached_property
    def _ids(self) -> dict[bytes, int]:
        return {data: id for id, data in enumerate(self._by_id) if data}

    @cached_property
    def _sorted(self) -> list[bytes]:
        return sorted(self._ids)

    def _starting_with(self, start: bytes) -> range:
        """Their places in `_sorted`."""
        return range(
            bisect_left(self._sorted, start), bisect_left(self._sorted, start + 2 * _ABOVE_ALL)
        )
