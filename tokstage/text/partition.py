"""Splits a stream of bytes at markers, such as allowed specials or a document separator."""

import re
from collections.abc import Collection, Iterable, Iterator

SPECIAL_MARK = b"\xfe"
"""No text holds this byte."""
COUNTED, UNCOUNTED = b"\xfd", b"\xfc"
"""Nor these. From each on, a document's IDs count towards a model's loss, or do not."""


def with_marks(special: str) -> bytes:
    """A special in a form that no text can spell."""
    return SPECIAL_MARK + special.encode() + SPECIAL_MARK


def pattern_for(markers: Collection[bytes]) -> re.Pattern[bytes]:
    """Matches the leftmost and longest, as its one group."""
    return re.compile(b"(%b)" % b"|".join(map(re.escape, sorted(markers, key=len, reverse=True))))


class Partition:
    """Yields the stretches between markers, each as blocks. Markers match leftmost and longest.

    Use a stretch up before asking for the next. `marker` is then what ended it, or is empty at
    the end of the stream.

    >>> [b"".join(stretch) for stretch in Partition([b"a-", b"-b-c"], [b"-", b"--"])]
    [b'a', b'b', b'c']
    """

    def __init__(self, blocks: Iterable[bytes], markers: Collection[bytes]) -> None:
        self._blocks = blocks
        self._markers = markers
        self.marker = b""

    def __iter__(self) -> Iterator[Iterable[bytes]]:
        if not self._markers:
            yield self._blocks
            return
        segments = self._segments()
        yield self._stretch(segments)
        while self.marker:
            yield self._stretch(segments)

    def _stretch(self, segments: Iterator[tuple[bytes, bytes]]) -> Iterator[bytes]:
        self.marker = b""
        for text, marker in segments:
            yield text
            if marker:
                self.marker = marker
                return

    def _segments(self) -> Iterator[tuple[bytes, bytes]]:
        """Some text, and the marker directly after it, if any."""
        pattern, longest = pattern_for(self._markers), max(map(len, self._markers))
        blocks, held, more = iter(self._blocks), b"", True
        while more:
            block = next(blocks, None)
            more = block is not None
            data, start = held + (block or b""), 0
            # A marker that begins past this point may go on in the next block.
            certain = len(data) - (longest - 1) if more else len(data)
            for match in pattern.finditer(data):
                if match.start() >= certain:
                    break
                yield data[start : match.start()], match[0]
                start = match.end()
            if start < certain:
                yield data[start:certain], b""
            held = data[max(start, certain) :]
