"""Output files that appear whole or not at all, and results in a form that JSON can hold."""

import errno
import glob
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from tokstage.errors import OutputError

StrPath = str | os.PathLike[str]


@contextmanager
def draft_of(path: Path, *, replace: bool = True) -> Iterator[Path]:
    """Yields an empty hidden file beside `path`, which becomes `path` if the block succeeds.

    Without `replace`, a file that is there by then is kept, and `OutputError` is raised.
    """
    target = Path(os.path.realpath(path))
    with ExitStack() as cleanup:
        if target.exists() and not target.is_file():
            raise OutputError(f"{path} is not a regular file. Name a file to write.")
        try:
            remove_stale_drafts(target)
            if not replace and target.exists():
                raise FileExistsError
            draft = _claim_draft(target, cleanup)
        except OSError as error:
            raise cannot_write(path, error) from error
        yield draft
        try:
            _publish(draft, target, replace)
            sync_folder(target.parent)
        except OSError as error:
            raise cannot_write(path, error) from error


@contextmanager
def draft_folder(path: Path) -> Iterator[Path]:
    """Yields a hidden folder beside `path`, which becomes `path` if the block succeeds.

    A folder that holds anything by then is kept, and `OutputError` is raised.
    """
    target = Path(os.path.realpath(path))
    with ExitStack() as cleanup:
        try:
            require_vacant(path)
            target.parent.mkdir(parents=True, exist_ok=True)
            remove_stale_drafts(target)
            draft = _claim_draft(target, cleanup)
            draft.unlink()
            draft.mkdir()
            yield draft
            for file in filter(Path.is_file, draft.rglob("*")):
                sync_file(file)
            with suppress(FileNotFoundError):
                target.rmdir()
            draft.rename(target)
            sync_folder(target.parent)
        except OSError as error:
            is_taken = error.errno == errno.ENOTEMPTY
            raise cannot_write(path, FileExistsError() if is_taken else error) from error


def require_vacant(path: Path) -> None:
    """For a new folder, which may take the place of an empty one."""
    try:
        if path.exists() and (path.is_file() or any(path.iterdir())):
            raise FileExistsError
    except OSError as error:
        raise cannot_write(path, error) from error


def write_together(folder: Path, files: Mapping[str, bytes]) -> None:
    """A new folder appears whole. In another, all are written before the first takes its place."""
    if not folder.exists():
        with draft_folder(folder) as draft:
            for name, data in files.items():
                (draft / name).write_bytes(data)
        return
    with ExitStack() as drafts:
        for name in reversed(list(files)):
            write_draft(drafts.enter_context(draft_of(folder / name)), files[name], folder / name)


def remove_stale_drafts(path: Path) -> None:
    """Those that a killed process left beside `path`. A live one holds its draft's lock."""
    target = Path(os.path.realpath(path))
    found = target.parent.glob(glob.escape(_prefix(target)) + "[0-9a-f]" * 8 + ".*")
    for draft in {each.with_suffix(".tmp") for each in found if each.suffix in (".tmp", ".lock")}:
        with suppress(OSError):
            with draft.with_suffix(".lock").open("a") as lock:
                is_stale = try_lock(lock)
            if is_stale:
                _remove(draft, draft.with_suffix(".lock"))


def try_lock(file: IO[str]) -> bool | None:
    """Whether this process now holds `file` until it is closed; None where there are no locks."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    except OSError:
        return None
    return True


def sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Makes a new name outlast a power cut. Windows and some file systems cannot."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def is_blank(path: Path) -> bool:
    """Whether there is no file at `path` that a new one would take anything from."""
    return not path.is_file() or not path.stat().st_size


def write_whole(path: Path, data: bytes) -> None:
    with draft_of(path) as draft:
        write_draft(draft, data, path)


def write_draft(draft: Path, data: bytes, path: Path) -> None:
    try:
        draft.write_bytes(data)
    except OSError as error:
        raise cannot_write(path, error) from error


def cannot_write(path: Path, error: OSError) -> OutputError:
    if isinstance(error, FileExistsError):
        return OutputError(f"{path} already exists. Choose another name, or move it away.")
    return OutputError(
        f"Cannot write {path}: {error.strerror}. "
        "Check that its folder exists, is writable and has room."
    )


def _prefix(target: Path) -> str:
    return f".{target.name[:56]}."


def _claim_draft(target: Path, cleanup: ExitStack) -> Path:
    """The lock is on a file of its own, since on some systems it would clash with SQLite's."""
    draft = target.with_name(f"{_prefix(target)}{os.urandom(4).hex()}.tmp")
    cleanup.callback(_remove, draft, draft.with_suffix(".lock"))
    try_lock(cleanup.enter_context(draft.with_suffix(".lock").open("x")))
    draft.touch(exist_ok=False)
    return draft


def _remove(*paths: Path) -> None:
    for path in paths:
        with suppress(OSError):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _publish(draft: Path, target: Path, replace: bool) -> None:
    sync_file(draft)
    if replace:
        with suppress(FileNotFoundError):
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
        return
    try:
        os.link(draft, target)
    except OSError:  # the target exists, or this file system has no hard links
        if target.exists():
            raise FileExistsError from None
        draft.rename(target)
