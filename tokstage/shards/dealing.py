"""Deals the documents of the encoded portions out to the splits."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokstage.errors import OptionError
from tokstage.shards.portions import Portion

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Dealt(NamedTuple):
    """Some documents: where the first starts, their lengths, and which are for validation."""

    start: int
    lengths: NDArray[np.int64]
    is_val: NDArray[np.bool_]


@dataclass(frozen=True)
class Deal:
    """Validation takes whole documents from all over the corpus, or else all IDs from `cut` on."""

    portions: Sequence[Portion]
    fraction: float
    cut: int | None = None

    @classmethod
    def of(cls, portions: Sequence[Portion], fraction: float) -> "Deal":
        spread = cls(portions, fraction)
        train, val = (spread.totals(split)[1] for split in ("train", "val"))
        wanted = (train + val) * fraction
        if not fraction or (train and wanted / 2 <= val <= wanted * 2):
            return spread
        if train + val < 2:
            raise OptionError("The corpus is too small to split. Leave --val out.")
        return cls(portions, fraction, min(max(train + val - round(wanted), 1), train + val - 1))

    def __iter__(self) -> Iterator[Dealt]:
        documents = tokens = 0
        for portion in self.portions:
            for lengths, _ in portion.lengths():
                if self.cut is None:
                    # Multiples of the golden ratio spread evenly, and follow no period of the data.
                    numbers = np.arange(
                        documents + 1, documents + 1 + len(lengths), dtype=np.uint64
                    )
                    yield Dealt(
                        tokens, lengths, numbers * _GOLDEN >> 32 < int(self.fraction * 2**32)
                    )
                else:
                    ends = tokens + np.cumsum(lengths)
                    if tokens < self.cut < ends[-1]:
                        ends = np.union1d(ends, [self.cut])
                    yield Dealt(tokens, np.diff(ends, prepend=tokens), ends > self.cut)
                documents += len(lengths)
                tokens += int(lengths.sum())

    def lengths(self, split: str) -> Iterator[NDArray[np.int64]]:
        return (dealt.lengths[dealt.is_val == (split == "val")] for dealt in self)

    def totals(self, split: str) -> tuple[int, int]:
        """How many documents, and how many IDs."""
        blocks = [(len(block), int(block.sum())) for block in self.lengths(split)]
        return sum(count for count, _ in blocks), sum(tokens for _, tokens in blocks)

    def sizes(self, decoded_size: Callable[[int, int], int]) -> dict[str, int]:
        """Each split's bytes of text. The end of a document that is cut in two must be decoded."""
        total = val = tokens = 0
        blocks = (block for portion in self.portions for block in portion.lengths())
        for (lengths, sizes), dealt in zip(blocks, self, strict=True):
            is_val, ends = dealt.is_val, tokens + np.cumsum(lengths)
            if self.cut is not None:
                is_val = ends - lengths >= self.cut
                for end in ends[~is_val & (ends > self.cut)].tolist():
                    val += decoded_size(self.cut, end)
            total, val = total + int(sizes.sum()), val + int(sizes[is_val].sum())
            tokens = int(ends[-1])
        return {"train": total - val, "val": val}

    def places(self, split: str) -> Iterator[NDArray[np.int64]]:
        """For each block, a row for each of the split's documents: its start and its end."""
        for dealt in self:
            ends = dealt.start + np.cumsum(dealt.lengths)
            yield np.column_stack([ends - dealt.lengths, ends])[dealt.is_val == (split == "val")]
