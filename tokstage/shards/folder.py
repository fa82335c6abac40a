"""A shard folder while it is written: one run at a time, one vocabulary, the manifest last."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from tokstage.errors import OutputError
from tokstage.files import (
    cannot_write,
    remove_stale_drafts,
    sync_file,
    sync_folder,
    try_lock,
    write_whole,
)
from tokstage.shards.layouts import MANIFEST, OUR_FILES
from tokstage.shards.segments import SUMMARY

_WORK = ".tokstage-work"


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
                    is_spent = is_spent or not any([*work.glob(f"*/{SUMMARY}"), *_shards_in(out)])
        finally:
            if is_spent:  # only now, since Windows removes no file that is open
                shutil.rmtree(work, ignore_errors=True)
                if is_new and not any(out.iterdir()):
                    out.rmdir()
    except OSError as error:
        raise cannot_write(out, error) from error


def discard_work(work: Path) -> None:
    """For a run that there is no point in resuming."""
    for folder in filter(Path.is_dir, work.iterdir()):
        shutil.rmtree(folder, ignore_errors=True)


def remove_spent_work(out: Path, fingerprint: str) -> None:
    """Of a run that was stopped just after it wrote the manifest."""
    if (out / _WORK).exists():
        with suppress(OutputError), work_folder(out, fingerprint):
            remove_stale_drafts(out / MANIFEST)


def publish(staged: Path, out: Path, manifest: dict[str, Any]) -> None:
    for stale in _shards_in(out):  # of a run that was stopped just here
        stale.unlink()
    for path in _shards_in(staged):
        sync_file(path)
        path.rename(out / path.name)
    sync_folder(out)
    write_whole(out / MANIFEST, (json.dumps(manifest, indent=2) + "\n").encode())


def other_vocabulary(out: Path, fingerprint: str) -> OutputError:
    return OutputError(
        f"{out} has shards of another vocabulary, {fingerprint[:12]}. "
        f"Choose another folder, remove that one, or pass --at {fingerprint[:12]}."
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
