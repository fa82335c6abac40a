"""A shard folder while it is written: one run at a time, one vocabulary, the manifest last."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from tokstage.errors import OutputError
from tokstage.files import cannot_write, write_whole
from tokstage.shards.layouts import MANIFEST, OUR_FILES

_WORK = ".tokstage-work"


@contextmanager
def work_folder(out: Path, fingerprint: str) -> Iterator[Path]:
    """A hidden folder in `out`, which stays after a failure only if it has work to resume."""
    work, is_new = out / _WORK, not out.exists()
    try:
        if not work.exists() and (found := _shards_in(out)):
            raise OutputError(f"{out} already holds {found[0].name}. Choose an empty folder.")
        work.mkdir(parents=True, exist_ok=True)
        with (work / "fingerprint").open("a+") as claim:
            _claim(claim, out, fingerprint)
            try:
                yield work
            except BaseException:
                if not any(work.glob("*.json")):
                    shutil.rmtree(work, ignore_errors=True)
                    with suppress(OSError):
                        if is_new:
                            out.rmdir()
                raise
        shutil.rmtree(work, ignore_errors=True)
    except OSError as error:
        raise cannot_write(out, error) from error


def publish(staged: Path, out: Path, manifest: dict[str, Any]) -> None:
    for stale in _shards_in(out):  # of a run that was stopped just here
        stale.unlink()
    for path in _shards_in(staged):
        with path.open("rb+") as file:
            os.fsync(file.fileno())
        path.rename(out / path.name)
    write_whole(out / MANIFEST, (json.dumps(manifest, indent=2) + "\n").encode())


def other_vocabulary(out: Path, fingerprint: str) -> OutputError:
    return OutputError(
        f"{out} has shards of another vocabulary, {fingerprint[:12]}. "
        f"Choose another folder, remove that one, or pass --at {fingerprint[:12]}."
    )


def _shards_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if OUR_FILES.fullmatch(path.name))


def _claim(file: IO[str], out: Path, fingerprint: str) -> None:
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OutputError(f"Another run is writing to {out}. Wait for it to end.") from None
        except OSError:
            pass  # some shared file systems have no locks
    file.seek(0)
    if (claimed := file.read()) not in ("", fingerprint):
        raise other_vocabulary(out, claimed)
    file.write("" if claimed else fingerprint)
    file.flush()
