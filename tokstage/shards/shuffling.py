"""A random order of any number of documents, in constant memory."""

import hashlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.uint64]

_ROUNDS = 12
_LEAST_BITS = 4  # of a half; with fewer, some orders would be likelier than others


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
