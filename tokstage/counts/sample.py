"""A bounded sample of a corpus's text, chosen by content in the pass that counts it."""

import zlib
from collections import Counter
from collections.abc import Iterable

from tokstage.text.chunks import Bytes

SAMPLE_SIZE = 16 << 20
PASSAGE_SIZE = 8 << 10
_HASHED = 512
_PASSAGE_OVERHEAD = 32  # so that the size also bounds the number of tiny passages


class Sample:
    """Keeps the passages with the lowest hashes, so neither order nor sharing out matters."""

    def __init__(self) -> None:
        self._size = SAMPLE_SIZE
        self._passages: Counter[tuple[int, bytes]] = Counter()
        self._held = 0
        self._highest = 1 << 32

    def offer(self, data: Bytes) -> None:
        """Takes a chunk, whose borders must depend on its document alone."""
        for start in range(0, len(data), PASSAGE_SIZE):
            passage = data[start : start + PASSAGE_SIZE]
            middle = max(len(passage) - _HASHED, 0) // 2  # documents often begin alike
            rank = zlib.crc32(passage[middle : middle + _HASHED])
            if rank <= self._highest:
                self._keep((rank, bytes(passage)), 1)

    @classmethod
    def merged(cls, samples: Iterable["Sample"]) -> "Sample":
        merged = cls()
        for sample in samples:
            for key, copies in sample._passages.items():
                merged._keep(key, copies)
        return merged

    def passages(self) -> list[str]:
        """In an order that depends on content alone. Repeats are kept as far as they fit."""
        self._trim()
        kept = sorted(self._passages.items())
        most = max(self._passages.values(), default=1)
        while most > 1 and sum(_cost(data) * min(n, most) for (_, data), n in kept) > self._size:
            most //= 2
        # A passage may begin or end within a character.
        return [data.decode(errors="ignore") for (_, data), n in kept for _ in range(min(n, most))]

    def _keep(self, key: tuple[int, bytes], copies: int) -> None:
        if key not in self._passages:
            self._held += _cost(key[1])
        self._passages[key] += copies
        if self._held > self._size * 1.25:
            self._trim()

    def _trim(self) -> None:
        """Keeps the lowest passages up to the first that reaches the size."""
        self._held = 0
        for key in sorted(self._passages):
            if self._held >= self._size:
                del self._passages[key]
            elif (held := self._held + _cost(key[1])) >= self._size:
                self._held, self._highest = held, key[0]
            else:
                self._held = held


def _cost(passage: bytes) -> int:
    return len(passage) + _PASSAGE_OVERHEAD
