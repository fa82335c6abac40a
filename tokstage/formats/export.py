"""What a format offers to `db export`."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tokstage.vocabulary import Vocabulary


class Saved(NamedTuple):
    vocabulary: Vocabulary
    word_limit: int | None = None
    """MSE-GLM's `vocab_size`, which limits Stage 2 alone."""


class Export(NamedTuple):
    serialize: Callable[[Saved], bytes]
    is_earlier: Callable[[Path, Vocabulary], bool] | None = None
    """For a format that tokstage cannot read back: whether a file holds an earlier version."""
