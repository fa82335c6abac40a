"""A shard folder while it is written: one run at a time, one vocabulary, the manifest last.

Until then the IDs are spooled in small files, so that each can go once it is used.
"""

import json
import shutil
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokstage.errors import OutputError
from tokstage.files import (
    Outputs,
    cannot_write,
    remove_stale_drafts,
    sync_file,
    try_lock,
)
from tokstage.shards.layouts import MANIFEST, OUR_FILES

_WORK = ".tokstage-work"
SEGMENT_IDS = 4 << 20
SUMMARY = "summary.json"
"""In a partition's folder. While it is there, so are all the partition's segments."""


@contextmanager
def work_folder(out: Path, fingerprint: str) -> Iterator[Path]:
    """A hidden folder in `out`, which stays after a failure only if it has work to resume."""
    work, is_new = out / _WORK, not out.exists()
    try:
        if not work.exists() and (found := _shards_in(out)):
            raise OutputError(f"{out} already holds {found[0].name}. Choose an empty folder.")
        work.mkdir(parents=True, exist_ok=True)
        is_spent = False
        try:
            with (work / "fingerprint").open("a+") as claim:
                _claim(claim, out, fingerprint)
                try:
                    yield work
                    is_spent = True
                finally:
                    _discard_unfinished(work)
                    is_spent = is_spent or not any([*work.glob(f"*/{SUMMARY}"), *_shards_in(out)])
        finally:
            if is_spent:  # only now, since Windows removes no file that is open
                shutil.rmtree(work, ignore_errors=True)
                if is_new and not any(out.iterdir()):
                    out.rmdir()
    except OSError as error:
        kept = f" The same command resumes from {work}; else remove that." if work.exists() else ""
        raise OutputError(f"{cannot_write(out, error)}{kept}") from error


def discard_work(work: Path) -> None:
    """For a run that there is no point in resuming."""
    for folder in filter(Path.is_dir, work.iterdir()):
        shutil.rmtree(folder, ignore_errors=True)


def _discard_unfinished(work: Path) -> None:
    """No run resumes from these, and they may be what has filled the disk."""
    for folder in filter(Path.is_dir, work.iterdir()):
        if not (folder / SUMMARY).exists():
            shutil.rmtree(folder, ignore_errors=True)


def remove_spent_work(out: Path, fingerprint: str) -> None:
    """Of a run that was stopped just after it wrote the manifest."""
    if (out / _WORK).exists():
        with suppress(OutputError), work_folder(out, fingerprint):
            remove_stale_drafts(out / MANIFEST)


def publish(staged: Path, out: Path, manifest: dict[str, Any]) -> None:
    for stale in _shards_in(out):  # of a run that was stopped just here
        stale.unlink()
    (staged / MANIFEST).write_bytes((json.dumps(manifest, indent=2) + "\n").encode())
    with Outputs() as outputs:
        for path in [*_shards_in(staged), staged / MANIFEST]:
            outputs.take(path, out / path.name)


def other_vocabulary(out: Path, fingerprint: str) -> OutputError:
    return OutputError(
        f"{out} has shards of another vocabulary, {fingerprint[:12]}. "
        "Choose another folder, or remove that one. If it is an older version of this store, "
        f"--at {fingerprint[:12]} also works."
    )


def _shards_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if OUR_FILES.fullmatch(path.name))


def _claim(file: IO[str], out: Path, fingerprint: str) -> None:
    file.seek(0)
    if try_lock(file) is False:
        raise OutputError(f"Another run is writing to {out}. Wait for it to end.")
    if (claimed := file.read()) not in ("", fingerprint):
        raise other_vocabulary(out, claimed)
    file.write("" if claimed else fingerprint)
    file.flush()


class Segment(NamedTuple):
    path: Path
    ids: int


def write_segments(folder: Path, blocks: Iterable[NDArray[Any]]) -> list[Segment]:
    written: list[Segment] = []
    blocks = iter(blocks)
    block = next(blocks, None)
    while block is not None:
        path, size = folder / f"{len(written)}.ids", 0
        with path.open("wb") as file:
            while block is not None and size < SEGMENT_IDS:
                file.write(block.data)
                size, block = size + len(block), next(blocks, None)
        sync_file(path)
        written.append(Segment(path, size))
    return written


class Spool:
    """Segments end to end, as one array of IDs."""

    def __init__(self, segments: Sequence[Segment], dtype: np.dtype[Any]) -> None:
        self._segments, self.dtype = [each for each in segments if each.ids], dtype
        self._starts = [0, *accumulate(segment.ids for segment in self._segments)]
        self._released = 0

    def __len__(self) -> int:
        return self._starts[-1]

    def read(self, start: int, stop: int) -> NDArray[Any]:
        return self.gather([range(start, stop)])

    def gather(self, stretches: Sequence[range]) -> NDArray[Any]:
        """These one after another. They are read in the order in which they lie."""
        places = [0, *accumulate(map(len, stretches))]
        gathered = np.empty(places[-1], self.dtype)
        view, width = gathered.data, gathered.itemsize
        for index, reads in sorted(self._reads_by_segment(stretches, places).items()):
            path = self._segments[index].path
            with path.open("rb", buffering=0) as file:
                for offset, size, place in sorted(reads):
                    file.seek(offset * width)
                    if file.readinto(view[place : place + size]) != size * width:
                        raise OutputError(f"{path} was cut short. Remove {path.parent}.")
        return gathered

    def release(self, stop: int) -> None:
        """Removes the files that hold only IDs before `stop`."""
        while self._released < len(self._segments) and self._starts[self._released + 1] <= stop:
            path = self._segments[self._released].path
            path.with_name(SUMMARY).unlink(missing_ok=True)
            path.unlink(missing_ok=True)
            self._released += 1

    def _reads_by_segment(
        self, stretches: Sequence[range], places: list[int]
    ) -> dict[int, list[tuple[int, int, int]]]:
        """Each read's offset in its segment, its size, and its place in the result."""
        reads = defaultdict(list)
        for stretch, place in zip(stretches, places, strict=False):
            start = stretch.start
            while start < stretch.stop:
                index = bisect(self._starts, start) - 1
                size = min(stretch.stop, self._starts[index + 1]) - start
                reads[index].append((start - self._starts[index], size, place))
                start, place = start + size, place + size
        return reads
