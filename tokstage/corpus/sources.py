"""A corpus as a list of sources: files, standard input, or strings from Python."""

import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from tokstage.corpus.compression import SUFFIXES
from tokstage.errors import CorpusError
from tokstage.files import StrPath
from tokstage.option_keywords import Texts
from tokstage.options import Reading
from tokstage.text.chunks import CHUNK_SIZE

STDIN = "-"
PARTITION_SIZE = 32 << 20
_FEW = 32  # partitions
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
OnDrop = Callable[[str], None]


class ChunkShape(NamedTuple):
    """A chunk without its bytes: their number, and the classes on either side."""

    size: int
    before: str
    after: str


class WholeFile(NamedTuple):
    size: int
    sha256: str


class Extent(NamedTuple):
    """The part of a large file that one worker reads."""

    start: int
    stop: int
    """Both in bytes, or in the row groups of Parquet."""
    first: int
    """The number of its first line, row or document."""
    chunks: tuple[ChunkShape, ...] = ()
    """Only where it lies within a single document."""
    whole: WholeFile | None = None
    """Only in a file's first extent."""


class Source(NamedTuple):
    name: str
    size: int | None = None
    """None for what can be read only once: standard input, a pipe, or strings."""
    format: str | None = None
    """What the options or its name say that it is. Otherwise its content decides."""
    texts: Texts | None = None
    extent: Extent | None = None
    copy: str | None = None
    """The file in which a stream is kept, so that it can be read again."""

    @classmethod
    def named(cls, name: str, size: int | None, reading: Reading) -> "Source":
        return cls(name, size, named_format(name, reading))


class Skipped(NamedTuple):
    path: str
    reason: str


class ChatWriter(Protocol):
    """Writes records of messages through a template. `tokstage.chat` has the one that does."""

    @property
    def specials(self) -> Sequence[str]: ...

    @property
    def sources(self) -> Mapping[str, str]:
        """Of its templates, by their names in a manifest."""

    def __call__(
        self, record: Any, fields: Sequence[str], join: str
    ) -> Iterable[tuple[str, bytes]]:
        """Each stretch of plain text, and any marker after it. May raise `BadRecordError`."""


@dataclass(frozen=True)
class Corpus:
    sources: tuple[Source, ...]
    reading: Reading
    skipped: tuple[Skipped, ...] = ()
    named: bool = True
    """False where no corpus was given at all, as opposed to an empty one."""
    chat: ChatWriter | None = None
    repeat: int = 0
    """Of a partition: how many before it start with the same file."""
    roots: tuple[str, ...] = ()
    """The files and folders that were named."""

    @property
    def size(self) -> int | None:
        """In bytes, if known."""
        sizes = [source.size for source in self.sources]
        return None if None in sizes else sum(size or 0 for size in sizes)

    @property
    def marked_specials(self) -> Sequence[str]:
        """Those that its chats' template writes, between marks."""
        return self.chat.specials if self.chat else ()

    @property
    def is_one_large_file(self) -> bool:
        return len(self.sources) == 1 and (self.size or 0) > PARTITION_SIZE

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

    def partitions(self) -> list["Corpus"]:
        """Consecutive sources, grouped into tasks that are worth sending or resuming. A small
        corpus has smaller ones, so that its workers end together."""
        groups: list[list[Source]] = []
        held = full = min(max((self.size or 0) // _FEW, PARTITION_SIZE // 4), PARTITION_SIZE)
        for source in self.sources:
            size = full if source.size is None else source.size
            if max(held, size) >= full:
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
    """The bytes of a file, of its extent, or of a stream."""
    name, extent = source.copy or source.name, source.extent
    left = extent.stop - extent.start if extent else sys.maxsize
    try:
        with nullcontext(sys.stdin.buffer) if name == STDIN else open(name, "rb") as file:  # noqa: PTH123
            if extent:
                file.seek(extent.start)
            while block := file.read(min(CHUNK_SIZE, left)):
                left -= len(block)
                yield block
    except OSError as error:
        raise cannot_read(name, error) from error


def with_streams_kept(corpus: Corpus, folder: str) -> Corpus:
    """Reads standard input and any pipe now, into `folder`."""

    def kept(source: Source) -> Source:
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            file.writelines(blocks_of(source))
        return source._replace(copy=file.name)

    sources = (kept(each) if each.size is None else each for each in corpus.sources)
    return replace(corpus, sources=tuple(sources))


def empty_corpus(corpus: Corpus, drops: Sequence[str], name: str = "The corpus") -> CorpusError:
    detail = f"files read: {len(corpus.sources)}"
    if corpus.skipped:
        first = corpus.skipped[0]
        detail += f"; skipped: {len(corpus.skipped)}, such as {first.path} ({first.reason})"
    if drops:
        detail += f"; dropped: {drops[0]}"
    return CorpusError(f"{name} is empty ({detail}). Give files or folders that hold text.")


def cannot_read(name: str, error: OSError) -> CorpusError:
    if isinstance(error, FileNotFoundError):
        return CorpusError(f"{name} does not exist. Check the path.")
    return CorpusError(f"Cannot read {name}: {error.strerror or error}. Fix that or leave it out.")


def encoded_texts(texts: Texts, on_drop: OnDrop | None) -> Iterator[bytes]:
    """Without `on_drop`, what is no text is an error."""
    for place, text in _placed(texts):
        try:
            yield str.encode(text)
            continue
        except TypeError:
            fault, way_out = f"is {type(text).__name__}", "Give strings only, or batches of them"
        except UnicodeEncodeError as error:
            fault, way_out = f"has a lone surrogate at position {error.start}", "Remove it"
        fault = "texts" + "".join(f"[{index}]" for index in place) + " " + fault
        if not on_drop:
            raise CorpusError(f'{fault}. {way_out}, or pass errors="skip".')
        on_drop(fault)


def _placed(texts: Texts) -> Iterator[tuple[tuple[int, ...], Any]]:
    for index, item in enumerate(texts):
        if isinstance(item, str | bytes | Mapping) or not isinstance(item, Iterable):
            yield (index,), _plain(item)
        else:
            yield from (((index, inner), _plain(text)) for inner, text in enumerate(item))


def _plain(value: Any) -> Any:
    """An Arrow array yields scalars of its own."""
    return value.as_py() if hasattr(value, "as_py") else value
