"""A corpus as a list of sources: files, standard input, or strings from Python."""

import os
import stat
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tokstage.callers import first_frame_outside
from tokstage.corpus.compression import SUFFIXES, is_compressed, unpacked
from tokstage.corpus.data_sets import held_out_among, no_data_among
from tokstage.corpus.sniffing import HEAD_SIZE, why_not_text
from tokstage.errors import CorpusError
from tokstage.files import StrPath
from tokstage.keywords import Texts
from tokstage.options import Reading
from tokstage.text.chunks import CHUNK_SIZE

if TYPE_CHECKING:
    from tokstage.corpus.chat import ChatFormat

STDIN = "-"
PORTION_SIZE = 32 << 20
Paths = StrPath | Iterable[StrPath] | None
_FORMATS = {
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "json": "json",
    "csv": "csv",
    "tsv": "tsv",
    "parquet": "parquet",
    "arrow": "arrow",
    "feather": "arrow",
}


class Span(NamedTuple):
    """The part of a large file that one worker reads."""

    start: int
    stop: int
    """Both in bytes, or in the row groups of Parquet."""
    first: int
    """The number of its first line, row or document."""
    chunks: tuple[tuple[int, str, str], ...] = ()
    """Within a single document: the size of each chunk, and the classes on either side."""
    whole: tuple[int, str] | None = None
    """In a file's first span: the size and the hash of the file."""


class Source(NamedTuple):
    name: str
    size: int | None = None
    """None for what can be read only once: standard input, a pipe, or strings."""
    format: str | None = None
    """What the options or its name say that it is. Otherwise its content decides."""
    texts: Texts | None = None
    span: Span | None = None

    @classmethod
    def named(cls, name: str, size: int | None, reading: Reading) -> "Source":
        return cls(name, size, named_format(name, reading))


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
    chat: "ChatFormat | None" = None
    repeat: int = 0
    """Of a portion: how many before it start with the same file."""
    roots: tuple[str, ...] = ()
    """The files and folders that were named."""

    @property
    def size(self) -> int | None:
        """In bytes, if known."""
        sizes = [source.size for source in self.sources]
        return None if None in sizes else sum(size or 0 for size in sizes)

    @property
    def is_one_large_file(self) -> bool:
        return len(self.sources) == 1 and (self.size or 0) > PORTION_SIZE

    def by_top_folder(self) -> dict[str, list[Source]]:
        """Of several things named, each is one. Otherwise, the folders directly within it are."""
        folders: dict[str, list[Source]] = {}
        for source in self.sources:
            path = Path(source.name)
            root = max(filter(path.is_relative_to, self.roots), key=len, default=source.name)
            below = path.relative_to(root).parts
            folder = below[0] if len(self.roots) == 1 and len(below) > 1 else root
            folders.setdefault(folder, []).append(source)
        return folders

    def portions(self) -> list["Corpus"]:
        """Consecutive sources, grouped into tasks that are worth sending or resuming."""
        groups: list[list[Source]] = []
        held = PORTION_SIZE
        for source in self.sources:
            size = PORTION_SIZE if source.size is None else source.size
            if max(held, size) >= PORTION_SIZE:
                groups.append([])
                held = 0
            groups[-1].append(source)
            held += size
        repeats: defaultdict[str, Iterator[int]] = defaultdict(count)
        return [
            replace(
                self,
                sources=tuple(group),
                skipped=(),
                repeat=next(repeats[absolute(group[0]).name]),
            )
            for group in groups
        ]


def find_corpus(paths: Paths, reading: Reading, texts: Texts | None = None) -> Corpus:
    """Lists the sources in reading order. Only what is found in a folder is ever skipped."""
    if isinstance(texts, str | bytes):
        raise CorpusError("texts= takes an iterable of strings. Put a single one in a list.")
    if hasattr(texts, "columns"):
        raise CorpusError("texts= takes no whole table. Give one column, as in table['text'].")
    if isinstance(texts, Mapping):
        message = "texts= reads only the keys of a mapping, each once, and ignores its counts."
        message += " To use them, pass it as counts=."
        warnings.warn(message, stacklevel=first_frame_outside())
    names = names_of(paths)
    found: list[Source | Skipped] = []
    for name in names:
        try:
            found += _find(name, reading)
        except OSError as error:
            raise cannot_read(error.filename or name, error) from error
    if texts is not None:
        found.append(Source.named("<texts>", None, reading)._replace(texts=texts))
    return Corpus(
        sources=tuple(item for item in found if isinstance(item, Source)),
        reading=reading,
        skipped=tuple(item for item in found if isinstance(item, Skipped)),
        named=bool(names) or texts is not None,
        roots=tuple(names),
    )


def named_format(name: str, reading: Reading) -> str | None:
    """The format that the options or a file's name give, if any."""
    if reading.input_format != "auto":
        return reading.input_format
    stem = name.lower()
    suffix = (stem.rpartition(".")[0] if stem.endswith(SUFFIXES) else stem).rpartition(".")[2]
    return _FORMATS.get(suffix)


def names_of(paths: Paths) -> list[str]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths or ()
    return [os.fspath(path) for path in listed]


def name_of(source: Source) -> str:
    """What a message calls a source."""
    return "Standard input" if source.name == STDIN else source.name


def absolute(source: Source) -> Source:
    """The same source, named so that any process finds it."""
    name = source.name if source.size is None else os.path.abspath(source.name)  # noqa: PTH100
    return source._replace(name=name)


def blocks_of(source: Source) -> Iterator[bytes]:
    """The bytes of a file, of its span, or of a stream."""
    name, span = source.name, source.span
    left = span.stop - span.start if span else sys.maxsize
    try:
        with nullcontext(sys.stdin.buffer) if name == STDIN else open(name, "rb") as file:  # noqa: PTH123
            if span:
                file.seek(span.start)
            while block := file.read(min(CHUNK_SIZE, left)):
                left -= len(block)
                yield block
    except OSError as error:
        raise cannot_read(name, error) from error


def empty_corpus(corpus: Corpus, drops: Sequence[str], name: str = "The corpus") -> CorpusError:
    detail = f"files read: {len(corpus.sources)}"
    if corpus.skipped:
        detail += "; skipped: {}, such as {} ({})".format(len(corpus.skipped), *corpus.skipped[0])
    if drops:
        detail += f"; dropped: {drops[0]}"
    return CorpusError(f"{name} is empty ({detail}). Give files or folders that hold text.")


def cannot_read(name: str, error: OSError) -> CorpusError:
    if isinstance(error, FileNotFoundError):
        return CorpusError(f"{name} does not exist. Check the path.")
    return CorpusError(f"Cannot read {name}: {error.strerror or error}. Fix that or leave it out.")


def _find(name: str, reading: Reading) -> Iterable[Source | Skipped]:
    if name == STDIN:
        if sys.stdin is None:
            raise CorpusError("Standard input is closed. Name a file.")
        return [Source.named(STDIN, None, reading)]
    status = os.stat(name)  # noqa: PTH116 - a Path would take "" for "."
    if stat.S_ISDIR(status.st_mode):
        found = list(_Walk(name, reading).folder(name, ancestors=(_identity(status),)))
        sources = [each for each in found if isinstance(each, Source)]
        data = [each.name for each in sources if each.format or each.name.endswith("README.md")]
        if message := held_out_among(name, data):
            warnings.warn(message, stacklevel=first_frame_outside())
        return found
    return [Source.named(name, status.st_size if stat.S_ISREG(status.st_mode) else None, reading)]


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _globs(patterns: Iterable[str], root: str) -> set[str]:
    """A pattern may start with the root, as a shell completes it, and `**/` may be nothing."""
    prefix = Path(root).as_posix().lower() + "/"
    globs = {Path(pattern).as_posix().lower() for pattern in patterns}
    globs |= {glob.removeprefix(prefix) for glob in globs}
    return globs | {glob.replace("**/", "") for glob in globs}


class _Walk:
    def __init__(self, root: str, reading: Reading) -> None:
        self._root, self._reading = root, reading
        self._include, self._exclude = _globs(reading.include, root), _globs(reading.exclude, root)
        self._own_output = set()
        for descriptor in (1, 2):
            with suppress(OSError):
                self._own_output.add(_identity(os.fstat(descriptor)))

    def folder(
        self, path: str, ancestors: tuple[tuple[int, int], ...]
    ) -> Iterator[Source | Skipped]:
        with os.scandir(path) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        no_data = no_data_among(path, [entry.name for entry in entries])
        for entry in entries:
            if entry.name.startswith("."):
                yield Skipped(entry.path, "hidden")
            elif entry.name in no_data:
                yield Skipped(entry.path, no_data[entry.name])
            elif self._matches(entry, self._exclude):
                yield Skipped(entry.path, "excluded")
            elif entry.is_file():
                yield self._file(entry)
            elif not entry.is_dir():
                yield Skipped(entry.path, "not a regular file")
            elif (identity := _identity(Path(entry).stat())) in ancestors:
                yield Skipped(entry.path, "a link to a folder above it")
            else:
                yield from self.folder(entry.path, (*ancestors, identity))

    def _matches(self, entry: os.DirEntry[str], globs: set[str]) -> bool:
        """By its name or its path below the root, in any letter case."""
        if not globs:
            return False
        names = entry.name.lower(), Path(entry).relative_to(self._root).as_posix().lower()
        return any(fnmatchcase(name, glob) for glob in globs for name in names)

    def _file(self, entry: os.DirEntry[str]) -> Source | Skipped:
        if self._include and not self._matches(entry, self._include):
            return Skipped(entry.path, "not included")
        with open(entry, "rb", buffering=0) as file:  # noqa: PTH123 - a Path a file is slow
            status, head = os.fstat(file.fileno()), file.read(HEAD_SIZE)
        if _identity(status) in self._own_output:
            return Skipped(entry.path, "this command's own output")
        source = Source.named(entry.path, status.st_size, self._reading)
        if is_compressed(entry.name, head):
            head = next(unpacked(entry.path, blocks_of(source)))[:HEAD_SIZE]
        reason = why_not_text(entry.name, head, self._reading.encoding)
        return Skipped(entry.path, reason) if reason else source
