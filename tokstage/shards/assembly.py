"""Deals the documents of the encoded portions out to the splits, and writes each split's files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokstage.errors import OptionError, OutputError
from tokstage.options import Sharding
from tokstage.shards.layouts import files_for, write_megatron_index
from tokstage.shards.portions import Portion
from tokstage.tokenizer import Tokenizer

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_COPIED_AT_ONCE = 4 << 20
_CONTEXT = 16  # IDs, to tell whether a space is implied


class Dealt(NamedTuple):
    """Some documents of one portion: their lengths, and which of them are for validation."""

    portion: Portion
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
                        portion, lengths, numbers * _GOLDEN >> 32 < int(self.fraction * 2**32)
                    )
                else:
                    ends = tokens + np.cumsum(lengths)
                    if tokens < self.cut < ends[-1]:
                        ends = np.union1d(ends, [self.cut])
                    yield Dealt(portion, np.diff(ends, prepend=tokens), ends > self.cut)
                documents += len(lengths)
                tokens += int(lengths.sum())

    def lengths(self, split: str) -> Iterator[NDArray[np.int64]]:
        return (dealt.lengths[dealt.is_val == (split == "val")] for dealt in self)

    def totals(self, split: str) -> tuple[int, int]:
        """How many documents, and how many IDs."""
        blocks = [(len(block), int(block.sum())) for block in self.lengths(split)]
        return sum(count for count, _ in blocks), sum(tokens for _, tokens in blocks)

    def sizes(self, decoded_size: Callable[[Portion, int, int], int]) -> dict[str, int]:
        """Each split's bytes of text. The end of a document that is cut in two must be decoded."""
        whole = {"train": 0, "val": 0}
        dealt, tokens = iter(self), 0
        for portion in self.portions:
            offset = 0
            for lengths, sizes in portion.lengths():
                is_val, ends = next(dealt).is_val, tokens + np.cumsum(lengths)
                if self.cut is not None:
                    is_val = ends - lengths >= self.cut
                    for end in ends[~is_val & (ends > self.cut)].tolist():
                        size = decoded_size(
                            portion, offset + self.cut - tokens, offset + end - tokens
                        )
                        whole["val"] += size
                        whole["train"] -= size
                whole["val"] += int(sizes[is_val].sum())
                whole["train"] += int(sizes[~is_val].sum())
                tokens, offset = int(ends[-1]), offset + int(lengths.sum())
        return whole

    def stretches(self, split: str) -> Iterator[tuple[Portion, int, int]]:
        """Where the split's IDs lie: a portion, a start and an end."""
        portion, offset = None, 0
        for dealt in self:
            portion, offset = dealt.portion, offset if dealt.portion is portion else 0
            bounds = offset + np.concatenate([[0], np.cumsum(dealt.lengths)])
            turns = np.diff(dealt.is_val == (split == "val"), prepend=False, append=False)
            for start, end in bounds[turns].reshape(-1, 2).tolist():
                yield portion, start, end
            offset = int(bounds[-1])


def write_split(
    folder: Path, deal: Deal, split: str, sharding: Sharding, dtype: np.dtype[Any]
) -> dict[str, Any]:
    """Returns the split's entry in the manifest."""
    documents, tokens = deal.totals(split)
    files = files_for(sharding, split, tokens, dtype)
    blocks, held = _bytes_of(deal, split, dtype.itemsize), memoryview(b"")
    for name, header, count in files:
        with (folder / name).open("wb") as file:
            file.write(header)
            room = count * dtype.itemsize
            while room:
                held = held or memoryview(next(blocks))
                written = file.write(held[:room])
                held, room = held[written:], room - written
    if sharding.format == "megatron":
        write_megatron_index(folder / f"{split}.idx", lambda: deal.lengths(split), dtype)
    listed = [{"name": name, "offset": len(header), "tokens": n} for name, header, n in files]
    return {"documents": documents, "tokens": tokens, "files": listed}


def _bytes_of(deal: Deal, split: str, width: int) -> Iterator[bytes]:
    for stem, stretches in groupby(deal.stretches(split), lambda stretch: stretch[0].stem):
        with stem.with_suffix(".ids").open("rb") as file:
            for _, start, end in stretches:
                file.seek(start * width)
                for at in range(start * width, end * width, _COPIED_AT_ONCE):
                    size = min(_COPIED_AT_ONCE, end * width - at)
                    if len(data := file.read(size)) < size:
                        raise OutputError(f"{file.name} was cut short. Remove {stem.parent}.")
                    yield data


def decoded_size(
    tokenizer: Tokenizer, dtype: np.dtype[Any], portion: Portion, start: int, end: int
) -> int:
    """The bytes that these IDs of a portion add to those before them."""
    ids, size = np.memmap(portion.stem.with_suffix(".ids"), dtype, "r"), 0
    for at in range(start, end, _COPIED_AT_ONCE):
        context = max(at - _CONTEXT, 0)
        size += len(tokenizer.decode_bytes(ids[context : min(at + _COPIED_AT_ONCE, end)]))
        size -= len(tokenizer.decode_bytes(ids[context:at]))
    return size
