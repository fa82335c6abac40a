"""Batches as rectangles."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokstage.errors import OptionError
from tokstage.vocabulary import Vocabulary


class PaddedBatch(NamedTuple):
    """Two int64 arrays with a row for each text. The mask is 1 for a token and 0 for padding."""

    input_ids: NDArray[np.int64]
    attention_mask: NDArray[np.int64]


def pad_rows(
    vocabulary: Vocabulary,
    rows: Sequence[NDArray[np.uint32]],
    max_length: int | None,
    pad_left: bool,
    bos: bool,
    eos: bool,
) -> PaddedBatch:
    """The mask hides the padding, so where there is no special for it, the end of a text serves."""
    if max_length is not None and max_length < max(bos + eos, 1):
        raise OptionError(f"max_length must be at least {max(bos + eos, 1)}, not {max_length}.")
    width = max_length or max(map(len, rows), default=0)
    ids = np.full(
        (len(rows), width),
        vocabulary.role("pad" if vocabulary.roles.pad is not None else "eos"),
        np.int64,
    )
    mask = np.zeros_like(ids)
    for index, row in enumerate(rows):
        size = min(len(row), width)
        start = width - size if pad_left else 0
        ids[index, start : start + size] = row[:size]
        mask[index, start : start + size] = 1
        if eos:
            ids[index, start + size - 1] = vocabulary.role("eos")
    return PaddedBatch(ids, mask)
