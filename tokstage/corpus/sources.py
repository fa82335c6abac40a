"""A corpus as a list of sources: files, standard input, or strings from Python."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tokstage.corpus.sniffing import HEAD_SIZE, why_not_text
from tokstage.errors import CorpusError
from tokstage.files import StrPath
from tokstage.options import Reading

STDIN = "-"
Paths = StrPath | Iterable[StrPath] | None


class Source(NamedTuple):
    name: str
    size: int | None = None
    """None for what can be read only once: standard input, a pipe, or strings."""
    texts: Iterable[str] | None = None


class Skipped(NamedTuple):
    path: str
    reason: str


@dataclass(frozen=True)
class Corpus:
    sources: tuple[Source, ...]
    reading: Reading
    skipped: tuple[Skipped, ...] = ()
    named: bool = True
    """False where no corpus was given at all, as opposed to an empty one."""

    @property
    def size(self) -> int | None:
        """In bytes, if known."""
        sizes = [source.size for source in self.sources]
        return None if None in sizes else sum(size or 0 for size in sizes)


def find_corpus(paths: Paths, reading: Reading, texts: Iterable[str] | None = None) -> Corpus:
    """Lists the sources in reading order. Only what is found in a folder is ever skipped."""
    if isinstance(texts, str | bytes):
        raise CorpusError("texts= takes an iterable of strings. Put a single one in a list.")
    names = names_of(paths)
    found: list[Source | Skipped] = []
    for name in names:
        try:
            found += _find(name, reading)
        except OSError as error:
            raise cannot_read(error.filename or name, error) from error
    if texts is not None:
        found.append(Source("<texts>", texts=texts))
    return Corpus(
        sources=tuple(item for item in found if isinstance(item, Source)),
        reading=reading,
        skipped=tuple(item for item in found if isinstance(item, Skipped)),
        named=bool(names) or texts is not None,
    )


def names_of(paths: Paths) -> list[str]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths or ()
    return [os.fspath(path) for path in listed]


def cannot_read(name: str, error: OSError) -> CorpusError:
    if isinstance(error, FileNotFoundError):
        return CorpusError(f"{name} does not exist. Check the path.")
    return CorpusError(f"Cannot read {name}: {error.strerror or error}. Fix that or leave it out.")


def _find(name: str, reading: Reading) -> Iterable[Source | Skipped]:
    if name == STDIN:
        return [Source(STDIN)]
    status = os.stat(name)  # noqa: PTH116 - a Path would take "" for "."
    if stat.S_ISDIR(status.st_mode):
        return _Walk(reading).folder(name, ancestors=(_identity(status),))
    return [Source(name, status.st_size if stat.S_ISREG(status.st_mode) else None)]


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


class _Walk:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._own_output = set()
        for descriptor in (1, 2):
            with suppress(OSError):
                self._own_output.add(_identity(os.fstat(descriptor)))

    def folder(
        self, path: str, ancestors: tuple[tuple[int, int], ...]
    ) -> Iterator[Source | Skipped]:
        with os.scandir(path) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            if entry.name.startswith("."):
                yield Skipped(entry.path, "hidden")
            elif entry.is_file():
                yield self._file(entry.path)
            elif not entry.is_dir():
                yield Skipped(entry.path, "not a regular file")
            elif (identity := _identity(Path(entry).stat())) in ancestors:
                yield Skipped(entry.path, "a link to a folder above it")
            else:
                yield from self.folder(entry.path, (*ancestors, identity))

    def _file(self, path: str) -> Source | Skipped:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path a file is slow
            status = os.fstat(file.fileno())
            reason = why_not_text(path, file.read(HEAD_SIZE), self._reading.encoding)
        if _identity(status) in self._own_output:
            reason = "this command's own output"
        return Skipped(path, reason) if reason else Source(path, status.st_size)
