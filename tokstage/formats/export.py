"""What a format offers to `db export`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from tokstage.files import write_whole
from tokstage.options import Exporting
from tokstage.vocabulary import Vocabulary


class Saved(NamedTuple):
    vocabulary: Vocabulary
    word_limit: int | None = None
    """MSE-GLM's `vocab_size`, which limits Stage 2 alone."""


class Export(NamedTuple):
    write: Callable[[Saved, Path, Exporting], Sequence[str]]
    """Writes all or nothing, and returns what a person should know about the result."""
    is_earlier: Callable[[Path, Vocabulary], bool] | None = None
    """For a format that tokstage cannot read back: whether this would replace only an earlier
    export of the same vocabulary."""
    options: tuple[str, ...] = ()
    """Those of `Exporting` that it honours."""


def plain_export(serialize: Callable[[Saved], bytes]) -> Export:
    def write(saved: Saved, path: Path, exporting: Exporting) -> Sequence[str]:
        write_whole(path, serialize(saved))
        return ()

    return Export(write)
