"""What a format offers to `db export`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from tokstage.files import write_whole
from tokstage.options import Exporting
from tokstage.vocabulary import Vocabulary

OWN_FORMAT = "tokstage"


class Saved(NamedTuple):
    vocabulary: Vocabulary
    word_limit: int | None = None
    """The `--words` that was asked for, which a format may hold."""
    format: str = OWN_FORMAT
    """Of the file that it was read from."""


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
