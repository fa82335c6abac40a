"""What can be known of tokens that are fixed strings: their sizes, and which start alike."""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

from tokstage.errors import EncodeError, VocabularyError
from tokstage.text.literal import LONGEST_TOKEN
from tokstage.vocabulary import Vocabulary

_CONTINUATION_BYTES = range(0x80, 0xC0)
_ABOVE_ALL = b"\xff"  # only the token of that one byte holds it


class Strings:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self.by_id = vocabulary.token_bytes

    def unsettled(self, ids: Sequence[int]) -> tuple[int, bytes]:
        """How many of a text's IDs no continuation can change, and the bytes of the others."""
        if not self._vocabulary.scheme.longest_match:
            raise VocabularyError(
                "Under BPE, what follows a prompt can change any of its last word's tokens, so it "
                "cannot be healed this way. That needs --profile literal."
            )
        found, rest = (len(ids), b""), b""
        for index in reversed(range(len(ids))):
            data = self.by_id[ids[index]]
            if not data or len(rest := data + rest) >= LONGEST_TOKEN:
                break
            if any(self._sorted[n] != rest for n in self._starting_with(rest)[:2]):
                found = index, rest
        return found

    def continuations(self, rest: bytes) -> list[int]:
        longer = (self._sorted[n] for n in self._starting_with(rest))
        shorter = (rest[:size] for size in range(1, min(len(rest), LONGEST_TOKEN + 1)))
        return sorted(self._ids[each] for each in (*longer, *shorter) if each in self._ids)

    def aligned(self, text: str | bytes, ids: Sequence[int]) -> list[tuple[int, int]]:
        """Where each token lies in a text, if the tokenizer at most put spaces before stretches."""
        data, at, spans = text.encode() if isinstance(text, str) else text, 0, []
        for id in ids:
            written = self.by_id[id] or self._vocabulary.text(id).encode()
            if not data.startswith(written, at):
                written = written.removeprefix(b" ")
            if not data.startswith(written, at):
                raise EncodeError(
                    f"The tokenizer changes or drops text at byte {at}, so there are no offsets."
                )
            spans.append((at, at := at + len(written)))
        if not isinstance(text, str) or text.isascii():
            return spans
        begun = [0, *accumulate(byte not in _CONTINUATION_BYTES for byte in data)]
        return [(begun[min(start + 1, end)] - (end > start), begun[end]) for start, end in spans]

    @cached_property
    def byte_steps(self) -> tuple["array[int]", "array[int]"]:
        """For each ID, how far it moves the end of a text and how wide it is, in bytes."""
        text = self._vocabulary.text
        sizes = array("I", [len(data or text(id).encode()) for id, data in enumerate(self.by_id)])
        return sizes, sizes

    @cached_property
    def character_steps(self) -> tuple["array[int]", "array[int]"]:
        """The same in characters. Each byte of a character spans all of it."""
        values = self._vocabulary.spelled_values
        widths = [len(value) if isinstance(value, str) else 1 for value in values]
        advances = widths.copy()
        for byte, id in self._vocabulary.byte_ids.items():
            advances[id] = 0 if byte in _CONTINUATION_BYTES else 1
        return array("I", advances), array("I", widths)

    @cached_property
    def _ids(self) -> dict[bytes, int]:
        return {data: id for id, data in enumerate(self.by_id) if data}

    @cached_property
    def _sorted(self) -> list[bytes]:
        return sorted(self._ids)

    def _starting_with(self, start: bytes) -> range:
        """Their places in `_sorted`."""
        return range(
            bisect_left(self._sorted, start), bisect_left(self._sorted, start + 2 * _ABOVE_ALL)
        )
