"""Tells which IDs of a document count towards a model's loss.

Until the shards are written, an ID that counts has its highest bit set. So the mask goes wherever
the ID does, through splitting and shuffling.
"""

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tokstage.engine.codec import Codec, codec_for
from tokstage.engine.interface import Ids, replace_escaped
from tokstage.text.chunks import COUNTED, SPECIAL_MARK, SWITCH, chat_or_blocks
from tokstage.vocabulary import Vocabulary

COUNTS = np.uint32(1 << 31)
MASKED_TYPE = np.dtype("<u4")


class MaskingEncoder:
    """Encodes documents that may hold switches, each with the end of a text after it."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        codec: Codec,
        allowed: Collection[str],
        marked: Collection[str],
    ) -> None:
        self._vocabulary, self._codec = vocabulary, codec
        self._allowed, self._marked = allowed, marked
        self._widths = None
        if vocabulary.scheme.own_bytes:
            self._widths = np.array([len(data) or 1 for data in vocabulary.token_bytes])

    def encode(
        self, documents: Iterable[Iterable[bytes]], threads: int
    ) -> Iterator[tuple[Ids, int | None]]:
        waiting: deque[list[bytes] | None] = deque()

        def without_switches(document: Iterable[bytes]) -> Iterable[bytes]:
            if not isinstance(found := chat_or_blocks(document), bytes):
                waiting.append(None)
                return found
            waiting.append(parts := SWITCH.split(found))
            return [b"".join(parts[::2])]

        held: list[Ids] = []
        plain = map(without_switches, documents)
        for ids, size in self._codec.encode(
            plain, eos=True, threads=threads, allowed=self._allowed, marked=self._marked
        ):
            held.append(ids)
            if (parts := waiting[0]) is None or size is not None:
                whole = np.frombuffer(b"".join(held), np.uint32)
                yield memoryview(self._with_mask(whole, parts).tobytes()).cast("I"), size
                held.clear()
            if size is not None:
                waiting.popleft()

    def encode_apart(self, document: bytes) -> NDArray[np.uint32]:
        """As a server encodes a prompt, and a model writes its answer: no ID spans a switch."""
        parts, before, found = [COUNTED, *SWITCH.split(document)], b"", []
        for state, text in zip(parts[::2], parts[1::2], strict=True):
            found.append(self._ids_after(before, text) | (COUNTS if state == COUNTED else 0))
            before = text or before
        return np.concatenate(found)

    def _ids_after(self, before: bytes, text: bytes) -> NDArray[np.uint32]:
        """SentencePiece may put a space at the start and after a special, but never elsewhere."""
        if not (before and text):
            return self._ids_of(text, self._codec)
        if before.endswith(SPECIAL_MARK):
            special = before[before.rindex(SPECIAL_MARK, 0, -1) :]
            return self._ids_of(special + text, self._codec)[1:]
        head, mark, rest = text.partition(SPECIAL_MARK)
        return np.append(
            self._ids_of(head, self._unprefixed), self._ids_of(mark + rest, self._codec)
        )

    def _ids_of(self, text: bytes, codec: Codec) -> NDArray[np.uint32]:
        encoded = codec.encode([[text]], allowed=self._allowed, marked=self._marked) if text else ()
        return np.frombuffer(b"".join(ids for ids, _ in encoded), np.uint32)

    @cached_property
    def _unprefixed(self) -> Codec:
        vocabulary = self._vocabulary.without_prefix()
        return self._codec if vocabulary is self._vocabulary else codec_for(vocabulary)

    def _with_mask(self, ids: NDArray[np.uint32], parts: list[bytes] | None) -> NDArray[np.uint32]:
        """`ids` end with the end of a text. A long phrase could join a prompt to its answer, so
        then they are made again."""
        if parts is None:
            return ids | COUNTS
        if not self._vocabulary.is_for_answers:
            return ids | self._mask(ids, parts) * COUNTS
        end = ids[-1:] | (COUNTS if parts[-2] == COUNTED else 0)
        return np.concatenate([self.encode_apart(b"".join(parts)), end])

    def _mask(self, ids: NDArray[np.uint32], parts: list[bytes]) -> NDArray[np.bool_]:
        """An ID counts if any of its text does. `parts` are text and switches in turns."""
        widths = self._widths_of(ids)
        ends = np.cumsum(widths)
        starts = ends - widths
        places = self._places(parts, ids, starts)
        mask = np.zeros(len(ids), bool)
        for state, start, end in zip(
            [COUNTED, *parts[1::2]], [0, *places], [*places, ends[-1] + 1], strict=True
        ):
            if state == COUNTED and start < end:
                mask |= (starts < end) & (np.maximum(ends, starts + 1) > start)
        return mask

    def _places(
        self, parts: list[bytes], ids: NDArray[np.uint32], starts: NDArray[np.int64]
    ) -> list[int]:
        """Of each switch, in what the IDs write. Since a tokenizer may add to a text or lose some,
        each is found by encoding up to it from the last special that the template wrote."""
        is_special = np.isin(ids, list(self._vocabulary.spellable_specials.values()))
        # Specials that the text spells, or that stand for the unknown, would be miscounted.
        are_all_marked = is_special.sum() == b"".join(parts).count(SPECIAL_MARK) // 2 + 1
        text, places = b"", []
        for part in parts[:-1:2]:
            text += part
            pieces = text.split(SPECIAL_MARK)
            passed = len(pieces) // 2
            if passed and are_all_marked:
                base = int(starts[is_special][passed - 1])
                rest = SPECIAL_MARK + SPECIAL_MARK.join(pieces[-2:])
            else:
                base, rest = 0, text
            places.append(base + int(self._widths_of(self._ids_of(rest, self._codec)).sum()))
        return places

    def _widths_of(self, ids: NDArray[np.uint32]) -> NDArray[np.int64]:
        if self._widths is not None:
            return self._widths.take(ids)
        texts = map(self._codec.writer(shown=True).step, ids.tolist())
        return np.array([len(replace_escaped(text).encode()) for text in texts], np.int64)
