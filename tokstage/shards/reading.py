"""Maps a folder of shards back into memory, as arrays, documents or a data set."""

import operator
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tokstage.corpus.file_types import is_own
from tokstage.corpus.reader import Dropped
from tokstage.corpus.sources import Corpus, Skipped
from tokstage.errors import OptionError, ShardError
from tokstage.files import StrPath
from tokstage.shards.layouts import (
    MANIFEST,
    OUR_FILES,
    read_manifest,
    require_checksums,
    require_content,
    require_side_files,
    require_sizes,
    type_of,
)
from tokstage.tokenizer import Tokenizer, vocabulary_of
from tokstage.vocabulary import OWN_ROLES, Vocabulary
from tokstage.vocabulary.ancestry import ancestor

IGNORED = -100
"""The label that torch's and transformers' losses pass over."""
_SCANNED_AT_ONCE = 1 << 22
_OPEN_FILES = 16


class MappedFiles(Sequence[NDArray[Any]]):
    """Each is mapped as it is asked for, since a map keeps its file open."""

    def __init__(self, files: list[tuple[Path, int]], dtype: np.dtype[Any]) -> None:
        self._files, self._dtype = files, dtype

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return MappedFiles(self._files[index], self._dtype)
        path, offset = self._files[index]
        return np.memmap(path, self._dtype, "r", offset)


class Windows:
    """The IDs end to end, cut every `length`. A shorter last window is left out.

    The labels are the IDs, unshifted, as transformers' models take them.
    """

    def __init__(self, shards: "Shards", length: int, split: str) -> None:
        self._length, self._arrays = length, shards.arrays(split)
        self._masks = shards.masks(split) if shards.has_masks else None
        self._starts = [0, *accumulate(map(len, self._arrays))]
        if not (hasattr(length, "__index__") and 1 <= length <= self._starts[-1]):
            raise OptionError(
                f"A window's length must be from 1 to the {self._starts[-1]:,} IDs of the split "
                f"{split}, not {length!r}."
            )

    def __getstate__(self) -> dict[str, Any]:
        """Each process maps the files for itself."""
        return {name: value for name, value in vars(self).items() if name != "_mapped"}

    @cached_property
    def _mapped(self) -> Callable[[Sequence[NDArray[Any]], int], NDArray[Any]]:
        """To map a file takes ten times as long as to read a window, so a few stay open."""
        return lru_cache(_OPEN_FILES)(lambda files, number: files[number])

    def __len__(self) -> int:
        return self._starts[-1] // self._length

    def __getitem__(self, index: int) -> dict[str, NDArray[np.int64]]:
        start = range(len(self))[operator.index(index)] * self._length
        ids = self._read(self._arrays, start).astype(np.int64)
        counts = self._read(self._masks, start) if self._masks else True
        return {"input_ids": ids, "labels": np.where(counts, ids, IGNORED)}

    def _read(self, arrays: Sequence[NDArray[Any]], start: int) -> NDArray[Any]:
        stop, starts = start + self._length, self._starts
        files = range(bisect(starts, start) - 1, bisect(starts, stop - 1))
        parts = (
            self._mapped(arrays, n)[max(start - starts[n], 0) : stop - starts[n]] for n in files
        )
        return np.concatenate(list(map(np.array, parts)))  # copies, so that each file can close


@dataclass(frozen=True)
class Shards:
    """A finished folder of shards, in any of the formats."""

    folder: Path
    manifest: dict[str, Any] = field(repr=False)
    skipped: tuple[Skipped, ...] = ()
    dropped: Dropped = field(default_factory=Dropped)
    """With `skipped`, what the call that wrote the shards left out."""

    @classmethod
    def open(cls, folder: StrPath, tokenizer: Tokenizer) -> Self:
        """Checks that `tokenizer` wrote them or is a later version, and that no file is short."""
        shards = cls(Path(folder), whole_shards(Path(folder)).manifest)
        writer_of(shards, tokenizer)
        return shards

    def verify(self) -> None:
        """Reads every file, and raises a `ShardError` if one is not as it was written."""
        require_side_files(self.folder, self.manifest)
        require_content(self.folder, self.manifest)

    def arrays(self, split: str = "train") -> Sequence[NDArray[Any]]:
        """Each file's IDs, mapped read-only. A file is open only while its array is held."""
        files = [(self.folder / each["name"], each["offset"]) for each in self._files(split)]
        return MappedFiles(files, type_of(self.manifest))

    @property
    def has_masks(self) -> bool:
        return all("mask" in entry for entry in self._files("train"))

    def masks(self, split: str = "train") -> Sequence[NDArray[np.uint8]]:
        """Beside each of `arrays`: 1 where an ID counts towards the loss, and else 0."""
        if not self.has_masks:
            raise ShardError(f"{self.folder} has no masks. Write the shards with --loss-mask.")
        files = [(self.folder / each["mask"], 0) for each in self._files(split)]
        return MappedFiles(files, np.dtype(np.uint8))

    def windows(self, length: int, *, split: str = "train") -> Windows:
        """A data set of `input_ids` and `labels`, for a DataLoader or a Trainer."""
        return Windows(self, length, split)

    def documents(self, split: str = "train") -> Iterator[NDArray[Any]]:
        """The IDs between one `<EOS>` and the next, across files, each checked as it comes."""
        pending: list[NDArray[Any]] = []
        for entry, ids in zip(self._files(split), self.arrays(split), strict=True):
            require_checksums(self.folder, self.manifest, entry)
            for at in range(0, len(ids), _SCANNED_AT_ONCE):
                block = np.asarray(ids[at : at + _SCANNED_AT_ONCE])
                *ended, rest = np.split(block, np.flatnonzero(block == self._eos) + 1)
                for tail in ended:
                    yield np.concatenate([*pending, tail[:-1]])
                    pending = []
                pending.append(rest.copy())  # a view would keep its file open
        if any(map(len, pending)):
            yield np.concatenate(pending)

    @property
    def _eos(self) -> object:
        """Only a manifest of another numbering than ours names it."""
        return self.manifest.get("eos_id", OWN_ROLES.eos)

    def _files(self, split: str) -> list[dict[str, Any]]:
        if split not in self.manifest["splits"]:
            raise ShardError(f"{self.folder} has no split {split!r}. Write it with --val.")
        return list(self.manifest["splits"][split]["files"])


def shard_folders(corpus: Corpus) -> list[str]:
    """Of those named. A manifest may be too damaged to be known by its start."""

    def holds_shards(folder: Path) -> bool:
        is_ours = (OUR_FILES.fullmatch(path.name) for path in folder.glob("train*"))
        manifest = folder / MANIFEST
        return is_own(manifest, "tokstage") or (manifest.exists() and any(is_ours))

    return [name for name in corpus.roots if holds_shards(Path(name))]


def is_only_shards(corpus: Corpus) -> bool:
    """Shards are the corpus only where there is no text."""
    manifests = {Path(name, MANIFEST) for name in shard_folders(corpus)}
    return bool(manifests) and all(Path(source.name) in manifests for source in corpus.sources)


def whole_shards(folder: Path) -> Shards:
    """Of whatever vocabulary."""
    shards = Shards(folder, read_manifest(folder))
    require_sizes(folder, shards.manifest)
    return shards


def writer_of(shards: Shards, tokenizer: Tokenizer) -> Vocabulary:
    """The version of the tokenizer's vocabulary that encoded the shards."""
    fingerprint = shards.manifest["fingerprint"]
    if found := ancestor(vocabulary_of(tokenizer), fingerprint, shards.manifest["vocab_size"]):
        if shards._eos != found.roles.eos:
            raise ShardError(
                f"{shards.folder} ends its documents with ID {shards._eos}, and this store with "
                f"{found.roles.eos}. Use a store that adopted the same model."
            )
        return found
    raise ShardError(
        f"{shards.folder} was encoded with the vocabulary {fingerprint[:12]}, and "
        f"{tokenizer.fingerprint[:12]} is neither that nor a later version of it. Load one that is."
        " After a rebase, convert them with `tokstage shard --remap`."
    )
