"""Gives each encoded document to a split, and puts them in a random order."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokstage.errors import OptionError
from tokstage.shards.encoding import EncodedPartition

Numbers = NDArray[np.uint64]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = 12
_LEAST_BITS = 4  # of a half; with fewer, some orders would be likelier than others


class Totals(NamedTuple):
    documents: int
    tokens: int


class SplitBlock(NamedTuple):
    """Some documents: where the first starts, their lengths, and which are for validation."""

    start: int
    lengths: NDArray[np.int64]
    is_val: NDArray[np.bool_]


@dataclass(frozen=True)
class Splitting:
    """Validation takes whole documents from all over the corpus, or else all IDs from `cut` on."""

    partitions: Sequence[EncodedPartition]
    fraction: float
    cut: int | None = None

    @classmethod
    def of(cls, partitions: Sequence[EncodedPartition], fraction: float) -> "Splitting":
        spread = cls(partitions, fraction)
        train, val = (spread.totals(split).tokens for split in ("train", "val"))
        wanted = (train + val) * fraction
        if not fraction or (train and wanted / 2 <= val <= wanted * 2):
            return spread
        if train + val < 2:
            raise OptionError("The corpus is too small to split. Leave --val out.")
        return cls(partitions, fraction, min(max(train + val - round(wanted), 1), train + val - 1))

    def __iter__(self) -> Iterator[SplitBlock]:
        documents = tokens = 0
        for partition in self.partitions:
            for lengths, _ in partition.lengths():
                if self.cut is None:
                    # Multiples of the golden ratio spread evenly, and follow no period of the data.
                    numbers = np.arange(documents, documents + len(lengths), dtype=np.uint64) + 1
                    is_val = numbers * _GOLDEN >> 32 < int(self.fraction * 2**32)
                    yield SplitBlock(tokens, lengths, is_val)
                else:
                    ends = tokens + np.cumsum(lengths)
                    if tokens < self.cut < ends[-1]:
                        ends = np.union1d(ends, [self.cut])
                    yield SplitBlock(tokens, np.diff(ends, prepend=tokens), ends > self.cut)
                documents += len(lengths)
                tokens += int(lengths.sum())

    def lengths(self, split: str) -> Iterator[NDArray[np.int64]]:
        return (block.lengths[block.is_val == (split == "val")] for block in self)

    def totals(self, split: str) -> Totals:
        blocks = [(len(block), int(block.sum())) for block in self.lengths(split)]
        return Totals(sum(count for count, _ in blocks), sum(tokens for _, tokens in blocks))

    def sizes(self, decoded_size: Callable[[int, int], int]) -> dict[str, int]:
        """Each split's bytes of text. The end of a document that is cut in two must be decoded."""
        total = val = 0
        blocks = (block for partition in self.partitions for block in partition.lengths())
        for (lengths, sizes), block in zip(blocks, self, strict=True):
            is_val, ends = block.is_val, block.start + np.cumsum(lengths)
            if self.cut is not None:
                is_val = ends - lengths >= self.cut
                for end in ends[~is_val & (ends > self.cut)].tolist():
                    val += decoded_size(self.cut, end)
            total, val = total + int(sizes.sum()), val + int(sizes[is_val].sum())
        return {"train": total - val, "val": val}

    def places(self, split: str) -> Iterator[NDArray[np.int64]]:
        """For each block, a row for each of the split's documents: its start and its end."""
        for block in self:
            ends = block.start + np.cumsum(block.lengths)
            yield np.column_stack([ends - block.lengths, ends])[block.is_val == (split == "val")]


def shuffled(count: int, seed: int, step: int) -> Iterator[Numbers]:
    """The numbers below `count`, `step` at a time. Each seed gives one order, on every machine.

    A Feistel network permutes the numbers of an even count of bits. Applying it again to each
    result that is too large permutes those below `count`.
    """
    keys = np.frombuffer(hashlib.shake_128(str(seed).encode()).digest(8 * _ROUNDS), "<u8")
    bits = max(((count - 1).bit_length() + 1) // 2, _LEAST_BITS)
    for start in range(0, count, step):
        numbers = _permuted(np.arange(start, min(start + step, count), dtype=np.uint64), keys, bits)
        while (too_large := numbers >= count).any():
            numbers[too_large] = _permuted(numbers[too_large], keys, bits)
        yield numbers


def _permuted(numbers: Numbers, keys: Numbers, bits: int) -> Numbers:
    shift, mask = np.uint64(bits), np.uint64((1 << bits) - 1)
    left, right = numbers >> shift, numbers & mask
    for key in keys:
        left, right = right, left + _mixed(right + key) & mask
    permuted: Numbers = left << shift | right
    return permuted


def _mixed(numbers: Numbers) -> Numbers:
    """The finalizer of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        numbers = (numbers ^ numbers >> np.uint64(shift)) * np.uint64(factor)
    mixed: Numbers = numbers ^ numbers >> np.uint64(31)
    return mixed
