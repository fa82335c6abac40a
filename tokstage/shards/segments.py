"""Encoded IDs in the work folder. They lie in small files, so that each can go once it is used."""

from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, count, groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokstage.errors import OutputError
from tokstage.files import sync_file

SEGMENT_IDS = 4 << 20
SUMMARY = "summary.json"
"""In a portion's folder. While it is there, so are all the portion's segments."""


class Segment(NamedTuple):
    path: Path
    ids: int


def write_segments(folder: Path, blocks: Iterable[NDArray[Any]]) -> list[Segment]:
    written: list[Segment] = []
    blocks, names = iter(blocks), (f"{number}.ids" for number in count())
    block = next(blocks, None)
    while block is not None:
        name, size = next(names), 0
        with (folder / name).open("wb") as file:
            while block is not None and size < SEGMENT_IDS:
                file.write(block.data)
                size, block = size + len(block), next(blocks, None)
        sync_file(folder / name)
        written.append(Segment(folder / name, size))
    return written


class Tape:
    """Segments end to end, as one array of IDs."""

    def __init__(self, segments: Sequence[Segment], dtype: np.dtype[Any]) -> None:
        self._segments, self.dtype = [each for each in segments if each.ids], dtype
        self._starts = [0, *accumulate(segment.ids for segment in self._segments)]
        self._released = 0

    def __len__(self) -> int:
        return self._starts[-1]

    def read(self, start: int, stop: int) -> NDArray[Any]:
        return np.frombuffer(self.gather([start], [stop]), self.dtype)

    def gather(self, starts: Sequence[int], stops: Sequence[int]) -> bytearray:
        """These stretches one after another. They are read in the order in which they lie."""
        width = self.dtype.itemsize
        places = [0, *accumulate(stop - start for start, stop in zip(starts, stops, strict=True))]
        gathered = bytearray(places[-1] * width)
        view = memoryview(gathered)
        pieces = self._pieces(sorted(zip(starts, stops, places, strict=False)))
        for index, group in groupby(pieces, lambda piece: piece[0]):
            path = self._segments[index].path
            with path.open("rb", buffering=0) as file:
                for _, offset, size, place in group:
                    file.seek(offset * width)
                    if file.readinto(view[place * width : (place + size) * width]) != size * width:
                        raise OutputError(f"{path} was cut short. Remove {path.parent}.")
        return gathered

    def release(self, stop: int) -> None:
        """Removes the files that hold only IDs before `stop`."""
        while self._released < len(self._segments) and self._starts[self._released + 1] <= stop:
            path = self._segments[self._released].path
            path.with_name(SUMMARY).unlink(missing_ok=True)
            path.unlink(missing_ok=True)
            self._released += 1

    def _pieces(self, stretches: Iterable[tuple[int, int, int]]) -> Iterator[tuple[int, ...]]:
        """Each within one segment: its index, the offset there, the size, and where it goes."""
        for start, stop, place in stretches:
            while start < stop:
                index = bisect(self._starts, start) - 1
                size = min(stop, self._starts[index + 1]) - start
                yield index, start - self._starts[index], size, place
                start, place = start + size, place + size
