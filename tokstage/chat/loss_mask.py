"""Tells which IDs of a document count towards a model's loss.

Until the shards are written, an ID that counts has its highest bit set. So the mask goes wherever
the ID does, through splitting and shuffling.
"""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from tokstage.engine.codec import Codec, EncodedRecords, codec_for, losses_unreported
from tokstage.engine.interface import Ids, replace_escaped
from tokstage.text.chunks import COUNTED, SPECIAL_MARK, chat_or_blocks, split_at_switches
from tokstage.vocabulary import Vocabulary

COUNTS = np.uint32(1 << 31)
MASKED_TYPE = np.dtype("<u4")
_OPENINGS_KEPT, _LONGEST_OPENING = 64, 256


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
        self._is_special = np.zeros(len(vocabulary), bool)
        self._is_special[list(vocabulary.spellable_specials.values())] = True
        self._ids_of_opening = lru_cache(_OPENINGS_KEPT)(partial(self._ids_of, codec=codec))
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
            waiting.append(parts := split_at_switches(found))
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

    def encode_records(self, texts: Sequence[bytes]) -> EncodedRecords:
        """The same for short documents, many at a time."""
        split = list(map(split_at_switches, texts))
        plain = [b"".join(parts[::2]) for parts in split]
        found, bounds, sizes = self._codec.encode_records(plain, self._allowed, self._marked)
        ids = np.frombuffer(found, np.uint32)
        rows = [
            self._with_mask(ids[start:end], parts if len(parts) > 1 else None)
            for (start, end), parts in zip(pairwise(bounds), split, strict=True)
        ]
        masked = memoryview(b"".join([row.data for row in rows])).cast("I")
        return EncodedRecords(masked, [0, *accumulate(map(len, rows))], sizes)

    def encode_apart(self, document: bytes) -> NDArray[np.uint32]:
        """As a server encodes a prompt, and a model writes its answer: no ID spans a switch."""
        parts, before, found = [COUNTED, *split_at_switches(document)], b"", []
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

    @losses_unreported()
    def _with_mask(self, ids: NDArray[np.uint32], parts: list[bytes] | None) -> NDArray[np.uint32]:
        """`ids` end with the end of a text. A long phrase could join a prompt to its answer, so
        then they are made again."""
        if parts is None:
            return ids | COUNTS
        if self._vocabulary.is_for_answers:
            end = ids[-1:] | (COUNTS if parts[-2] == COUNTED else 0)
            return np.concatenate([self.encode_apart(b"".join(parts)), end])
        masked = ids.copy()
        for state, (first, last) in zip(
            [COUNTED, *parts[1::2]], self._runs(ids, parts), strict=True
        ):
            if state == COUNTED:
                masked[first:last] |= COUNTS
        return masked

    def _runs(self, ids: NDArray[np.uint32], parts: list[bytes]) -> Iterable[tuple[int, int]]:
        """For each text, the IDs that write any of it. `parts` are text and switches in turns."""
        leads = list(self._leads(ids, parts))
        if all(ids[at : at + len(own)].tobytes() == own.tobytes() for at, own in leads):
            return pairwise([0, *(at + len(own) for at, own in leads), len(ids)])
        widths = self._widths_of(ids)  # since an ID spans a switch
        ends = np.cumsum(widths)
        starts = ends - widths
        places = [0, *(starts[at] + self._widths_of(own).sum() for at, own in leads), ends[-1] + 1]
        firsts = np.searchsorted(np.maximum(ends, starts + 1), places[:-1], "right")
        lasts = np.where(np.diff(places) > 0, np.searchsorted(starts, places[1:]), 0)
        return zip(firsts.tolist(), lasts.tolist(), strict=True)

    def _leads(
        self, ids: NDArray[np.uint32], parts: list[bytes]
    ) -> Iterator[tuple[int, NDArray[np.uint32]]]:
        """Since a tokenizer may add to a text or lose some, each switch is found by encoding up to
        it from the last special that the template wrote. Gives where that is, and those IDs."""
        specials = self._is_special.take(ids).nonzero()[0].tolist()
        marks = [text.count(SPECIAL_MARK) for text in parts[::2]]
        # Specials that the text spells, or that stand for the unknown, would be miscounted.
        are_all_marked = len(specials) == sum(marks) // 2 + 1
        lead, passed = b"", 0
        for text, count in zip(parts[:-1:2], marks, strict=False):
            lead += text
            if count and are_all_marked:
                passed += count // 2
                lead = text[text.rindex(SPECIAL_MARK, 0, text.rindex(SPECIAL_MARK)) :]
            is_short = len(lead) <= _LONGEST_OPENING
            own = self._ids_of_opening(lead) if is_short else self._ids_of(lead, self._codec)
            yield specials[passed - 1] if passed else 0, own

    def _widths_of(self, ids: NDArray[np.uint32]) -> NDArray[np.int64]:
        if self._widths is not None:
            return self._widths.take(ids)
        texts = map(self._codec.writer(shown=True).step, ids.tolist())
        return np.array([len(replace_escaped(text).encode()) for text in texts], np.int64)
