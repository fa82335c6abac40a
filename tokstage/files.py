"""A command's output files, which appear whole and together, or not at all."""

import errno
import glob
import os
import shutil
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple, Self

from tokstage.errors import OutputError

StrPath = str | os.PathLike[str]

_STOPPING = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]


class _Output(NamedTuple):
    path: Path
    """As the user named it."""
    draft: Path
    target: Path
    replace: bool


class Outputs:
    """Hidden drafts, which take their names in order if the block succeeds.

    A signal waits until all are in place, and if one fails, the others are taken back.
    """

    def __init__(self) -> None:
        self._outputs: list[_Output] = []
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._cleanup:
            if not failure:
                self._publish()

    def draft(self, path: Path, *, replace: bool = True) -> Path:
        """An empty file beside `path`. Without `replace`, a file at `path` is an `OutputError`."""
        target = _file_at(path)
        with _writing(path):
            remove_stale_drafts(target)
            if not replace and target.exists():
                raise FileExistsError
            self._outputs.append(
                _Output(path, _claim_draft(target, self._cleanup), target, replace)
            )
        return self._outputs[-1].draft

    def write(self, path: Path, data: bytes, *, replace: bool = True) -> None:
        draft = self.draft(path, replace=replace)
        with _writing(path):
            draft.write_bytes(data)

    def take(self, file: Path, path: Path) -> None:
        """For a finished file on the same disk. It holds nothing open, so there may be many."""
        self._outputs.append(_Output(path, file, path, replace=True))

    def _publish(self) -> None:
        copies: dict[Path, Path] = {}
        for path, draft, target, _ in self._outputs:
            with _writing(path):
                sync_file(draft)
                if len(self._outputs) > 1 and target.exists():
                    copies[target] = Path(shutil.copy2(target, _claim_draft(target, self._cleanup)))
        with _signals_held(), self._cleanup, ExitStack() as undo:
            for path, draft, target, replace in self._outputs:
                with _writing(path):
                    undo.callback(_take_back, target, draft.stat(), copies.get(target))
                    _move(draft, target, replace)
            undo.pop_all()
            for folder in {each.target.parent for each in self._outputs}:
                sync_folder(folder)


@contextmanager
def draft_of(path: Path, *, replace: bool = True) -> Iterator[Path]:
    """Yields an empty hidden file, which becomes `path` if the block succeeds."""
    with Outputs() as outputs:
        yield outputs.draft(path, replace=replace)


def require_writable(path: Path) -> None:
    """For a file that long work will end in."""
    with ExitStack() as cleanup, _writing(path):
        _claim_draft(_file_at(path), cleanup)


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
    with _writing(path):
        if path.exists() and (path.is_file() or any(path.iterdir())):
            raise FileExistsError


def write_together(folder: Path, files: Mapping[str, bytes]) -> None:
    """Into a folder that may not exist yet."""
    if not folder.exists():
        with draft_folder(folder) as draft:
            for name, data in files.items():
                (draft / name).write_bytes(data)
        return
    with Outputs() as outputs:
        for name, data in files.items():
            outputs.write(folder / name, data)


def remove_stale_drafts(path: Path) -> bool:
    """Whether a killed process had left any beside `path`. A live one holds its draft's lock."""
    target, were_any = Path(os.path.realpath(path)), False
    found = target.parent.glob(glob.escape(_prefix(target)) + "[0-9a-f]" * 8 + ".*")
    for draft in {each.with_suffix(".tmp") for each in found if each.suffix in (".tmp", ".lock")}:
        with suppress(OSError):
            with draft.with_suffix(".lock").open("a") as lock:
                is_stale = try_lock(lock)
            if is_stale:
                _remove(draft, draft.with_suffix(".lock"))
                were_any = True
    return were_any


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


def read_at_most(path: Path, size: int) -> bytes | None:
    """None if the file has more. Only reading tells, since a pipe or a device has no size."""
    with path.open("rb") as file:
        data = file.read(size + 1)
    return data if len(data) <= size else None


def write_whole(path: Path, data: bytes) -> None:
    with Outputs() as outputs:
        outputs.write(path, data)


def cannot_write(path: Path, error: OSError) -> OutputError:
    if isinstance(error, FileExistsError):
        return OutputError(f"{path} already exists. Choose another name, or move it away.")
    return OutputError(
        f"Cannot write {path}: {error.strerror}. "
        "Check that its folder exists, is writable and has room."
    )


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise cannot_write(path, error) from error


@contextmanager
def _signals_held() -> Iterator[None]:
    """Those that would stop the process take effect after the block."""
    held: list[int] = []
    try:
        with ExitStack() as handlers:
            is_main = threading.current_thread() is threading.main_thread()  # only it may
            for number in _STOPPING if is_main else ():
                if (usual := signal.getsignal(number)) is not None:
                    handlers.callback(signal.signal, number, usual)
                    signal.signal(number, lambda came, _: held.append(came))
            yield
    finally:
        for came in held:
            signal.raise_signal(came)


def _file_at(path: Path) -> Path:
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OutputError(f"{path} is not a regular file. Name a file to write.")
    return target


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


def _take_back(target: Path, ours: os.stat_result, earlier: Path | None) -> None:
    with suppress(OSError):
        if os.path.samestat(target.stat(), ours):
            earlier.replace(target) if earlier else target.unlink()


def _move(draft: Path, target: Path, replace: bool) -> None:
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
