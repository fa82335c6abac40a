"""A split of shards as a map-style data set, which needs no torch."""

import operator
from bisect import bisect
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tokstage.errors import OptionError

if TYPE_CHECKING:
    from tokstage.shards.reading import Shards

IGNORED = -100
"""The label that torch's and transformers' losses pass over."""


class Windows:
    """The IDs end to end, cut every `length`. A shorter last window is left out.

    The labels are the IDs, unshifted, as transformers' models take them. Each process maps the
    files for itself.
    """

    def __init__(self, shards: "Shards", length: int, split: str) -> None:
        self._shards, self._length, self._split = shards, length, split
        self._starts = [0, *accumulate(map(len, shards.arrays(split)))]
        if not (hasattr(length, "__index__") and 1 <= length <= self._starts[-1]):
            raise OptionError(
                f"A window's length must be from 1 to the {self._starts[-1]:,} IDs of the split "
                f"{split}, not {length!r}."
            )

    def __reduce__(self) -> tuple[type["Windows"], tuple[object, ...]]:
        return Windows, (self._shards, self._length, self._split)

    def __len__(self) -> int:
        return self._starts[-1] // self._length

    def __getitem__(self, index: int) -> dict[str, NDArray[np.int64]]:
        start = range(len(self))[operator.index(index)] * self._length
        ids = self._read(self._arrays, start).astype(np.int64)
        counts = self._read(self._masks, start) if self._masks else True
        return {"input_ids": ids, "labels": np.where(counts, ids, IGNORED)}

    def _read(self, arrays: list[NDArray[Any]], start: int) -> NDArray[Any]:
        stop, starts = start + self._length, self._starts
        files = range(bisect(starts, start) - 1, bisect(starts, stop - 1))
        parts = [arrays[n][max(start - starts[n], 0) : stop - starts[n]] for n in files]
        return np.concatenate(list(map(np.asarray, parts)))

    @cached_property
    def _arrays(self) -> list[NDArray[Any]]:
        return self._shards.arrays(self._split)

    @cached_property
    def _masks(self) -> list[NDArray[Any]]:
        return self._shards.masks(self._split) if self._shards.has_masks else []
