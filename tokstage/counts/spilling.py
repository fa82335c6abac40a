"""Keeps tallies on disk, in files that have no name and so outlive no process."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator

from tokstage.errors import OutputError


class SpilledTally:
    """Can be read any number of times, by one thread at a time. It pickles as a list of blocks."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        try:
            self._file = tempfile.TemporaryFile(prefix="tokstage-")  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._sizes = [self._file.write(block) for block in blocks]
            self._file.flush()
        except OSError as error:
            raise OutputError(
                f"Cannot spill to {tempfile.gettempdir()}: {error.strerror}. "
                "Point TMPDIR to a disk with room, or raise --memory."
            ) from error

    def __iter__(self) -> Iterator[bytes]:
        offset = 0
        for size in self._sizes:
            self._file.seek(offset)
            yield self._file.read(size)
            offset += size

    def __reduce__(self) -> tuple[type[list[bytes]], tuple[list[bytes]]]:
        return list, (list(self),)
