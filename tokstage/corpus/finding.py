"""Finds the sources of a corpus, and tells which files in a folder are no part of it."""

import json
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from tokstage.corpus.compression import is_compressed, unpacked
from tokstage.corpus.file_types import HEAD_SIZE, OWN_OUTPUT, is_own, why_not_text
from tokstage.corpus.sources import (
    STDIN,
    Corpus,
    Paths,
    Skipped,
    Source,
    blocks_of,
    cannot_read,
    names_of,
)
from tokstage.errors import CorpusError, warn
from tokstage.option_keywords import Texts
from tokstage.options import Reading

# What marks a folder as the work of `datasets`, or of Spark or Dask; and what is then no data.
_BOOKKEEPING = {
    r"dataset_dict\.json": r"dataset_dict\.json",
    r".*\.arrow": r"state\.json|dataset_info\.json|cache-.*\.arrow",
    r"dataset_infos\.json": r"dataset_infos\.json",
    r"part[-.]\d.*|.*\.parquet|\w+=.*": (
        r"_(SUCCESS|(common_|spark_)?metadata|temporary|(started|committed)_\w+)"
    ),
}
_HELD_OUT = re.compile(
    r"(?:.*[-_/])?(test|validation|valid|val|dev)(?:-\d+-of-\d+|/|\.(?:parquet|arrow|jsonl?|csv)).*"
)
_TRAIN = re.compile(r"(?:.*[-_/])?train(?:-\d+-of-\d+|/|\.).*")
_SAVED = re.compile(r"data-\d+-of-\d+\.arrow")

_MODEL_RECORD = "tokstage.json"
# An export for transformers is known by the stamp in this file.
_CONFIG = "tokenizer_config.json"
_EXPORTED = re.compile(r"(tokenizer|(tokenizer_|generation_)?config)\.json|chat_template\.jinja")


def find_corpus(paths: Paths, reading: Reading, texts: Texts | None = None) -> Corpus:
    """Lists the sources in reading order. Only what is found in a folder is ever skipped."""
    if isinstance(texts, str | bytes):
        raise CorpusError("texts= takes an iterable of strings. Put a single one in a list.")
    if hasattr(texts, "columns"):
        raise CorpusError("texts= takes no whole table. Give one column, as in table['text'].")
    if isinstance(texts, Mapping):
        warn(
            "texts= reads only the keys of a mapping, each once, and ignores its counts. "
            "To use them, pass it as counts=."
        )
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
        if message := _held_out_warning(name, data):
            warn(message)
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
        no_data = _no_data_among(path, [entry.name for entry in entries])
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
            head = next(unpacked(entry.path, blocks_of(source)), b"")[:HEAD_SIZE]
        reason = why_not_text(entry.name, head, source.format, self._reading.encoding)
        return Skipped(entry.path, reason) if reason else source


def _no_data_among(folder: str, names: list[str]) -> dict[str, str]:
    """Those of a folder's entries, each with what it is."""
    found: dict[str, str] = {}
    for sign, own in _BOOKKEEPING.items():
        if any(map(re.compile(sign).fullmatch, names)):
            bookkeeping = filter(re.compile(own).fullmatch, names)
            found |= dict.fromkeys(bookkeeping, "a data set's own bookkeeping")
    locks = (name for name in names if name.endswith(".lock") and _is_empty(Path(folder, name)))
    found |= dict.fromkeys(locks, "a cache's lock")
    if _CONFIG in names and _is_stamped(Path(folder, _CONFIG)):
        found |= dict.fromkeys(filter(_EXPORTED.fullmatch, names), OWN_OUTPUT)
    if _MODEL_RECORD in names and is_own(Path(folder, _MODEL_RECORD), "model"):
        found |= dict.fromkeys(names, OWN_OUTPUT)
    if "state.json" in names and (saved := set(filter(_SAVED.fullmatch, names))):
        stale = saved - _listed_in(Path(folder, "state.json"))
        found |= dict.fromkeys(stale, "left by an earlier save")
    return found


def _held_out_warning(root: str, paths: list[str]) -> str | None:
    """A warning, if the files below `root` are a data set's splits and not only its `train`."""
    names = [Path(path).relative_to(root).as_posix() for path in paths]
    training = [name for name in names if _TRAIN.fullmatch(name.lower())]
    splits = {found[1] for name in names if (found := _HELD_OUT.fullmatch(name.lower()))}
    others = [f"the held-out split {split}" for split in sorted(splits)]
    others += ["the card README.md"] if "README.md" in names else []
    if not (training and others):
        return None
    return (
        f"{root} looks like a data set, and all of it is read, with {' and '.join(others)}. "
        "To read only its training split, pass --include '*train*'."
    )


def _is_stamped(config: Path) -> bool:
    return config.is_file() and b'"tokstage_fingerprint"' in config.read_bytes()


def _is_empty(path: Path) -> bool:
    return path.is_file() and not path.stat().st_size


def _listed_in(state: Path) -> set[str]:
    """`save_to_disk` does not remove the files that it no longer lists."""
    try:
        return {each["filename"] for each in json.loads(state.read_bytes())["_data_files"]}
    except (LookupError, TypeError, ValueError):
        raise CorpusError(
            f"{state} does not list the data set's files. Save it again, or name its .arrow files."
        ) from None
