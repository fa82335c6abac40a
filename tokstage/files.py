"""Output files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tokstage.errors import OutputError

StrPath = str | os.PathLike[str]


@contextmanager
def draft_of(path: Path, *, replace: bool = True) -> Iterator[Path]:
    """Yields an empty hidden file beside `path`, which becomes `path` if the block succeeds.

    Without `replace`, a file that is there by then is kept, and `OutputError` is raised.
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:64]}.{os.urandom(4).hex()}.tmp")
    try:
        if target.exists() and not target.is_file():
            raise OutputError(f"{path} is not a regular file. Name a file to write.")
        try:
            if not replace and target.exists():
                raise FileExistsError
            draft.touch(exist_ok=False)
        except OSError as error:
            raise cannot_write(path, error) from error
        yield draft
        try:
            _publish(draft, target, replace)
        except OSError as error:
            raise cannot_write(path, error) from error
    finally:
        with suppress(OSError):
            draft.unlink()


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


def _publish(draft: Path, target: Path, replace: bool) -> None:
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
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
