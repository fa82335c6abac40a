"""What the readers of records share. Each yields plain values, many at a time."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

LARGEST_RECORD = 256 << 20
_FIELDS_LISTED = 20


class BadRecord(NamedTuple):
    fault: str
    way_out: str = "Mend it, or pass --errors skip to drop such records."
    """Empty if it is plain that the record is no document. It is then dropped, and reported."""


TOO_LARGE = BadRecord(
    "the record is over the limit of 256 MiB", "Save it as a text file, or pass --errors skip."
)


class Records(NamedTuple):
    numbers: Sequence[int]
    """The line or row where each begins."""
    values: Sequence[Any]
    """As JSON would give them. A `BadRecord` stands for one that could not be read."""
    are_texts: bool = False
    """Whether each is already the UTF-8 of its document."""


class Columns(NamedTuple):
    """Those to read from a table."""

    fields: Sequence[str]
    extra: str | None = None
    """Is read if it is there. Then any one of the fields is enough."""
    are_chats: bool = False


def key_for(field: str, keys: Collection[str]) -> str | None:
    """The field as it is, or else the one key that differs only in case or outer spaces."""
    if field in keys:
        return field
    alike = [key for key in keys if key.strip().casefold() == field.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def missing_field(field: str, keys: Collection[str]) -> BadRecord:
    listed = ", ".join(repr(key[:40]) for key in list(keys)[:_FIELDS_LISTED]) or "none"
    return BadRecord(
        f"there is no field {field!r}; the fields are {listed}",
        "Name one with --field, leave the file out with --exclude, or pass --input-format text.",
    )


def lines_of(blocks: Iterable[bytes], *, ends: bool) -> Iterator[list[bytes] | None]:
    """The lines that each block completes. They end in LF, CRLF or CR and nothing else.

    None stands for a line that is past the limit. It is never held whole.
    """
    unfinished: list[bytes] = []
    is_too_long = False
    for block in _with_whole_ends(blocks):
        lines = block.splitlines(ends) if ends or b"\r" in block else _split_at_lf(block)
        rest = [] if block.endswith((b"\n", b"\r")) else [lines.pop()]
        if lines:
            yield lines[1:] if is_too_long else [b"".join([*unfinished, lines[0]]), *lines[1:]]
            unfinished, is_too_long = [], False
        if not is_too_long:
            unfinished += rest
            if is_too_long := sum(map(len, unfinished)) > LARGEST_RECORD:
                unfinished = []
                yield None
    if unfinished:
        yield [b"".join(unfinished)]


def _split_at_lf(block: bytes) -> list[bytes]:
    """Several times as fast as `splitlines`."""
    lines = block.split(b"\n")
    return lines if lines[-1] else lines[:-1]


def _with_whole_ends(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """No block is empty, or parts a CR from its LF."""
    held = b""
    for block in blocks:
        data = held + block
        data, held = (data[:-1], b"\r") if data.endswith(b"\r") else (data, b"")
        if data:
            yield data
    if held:
        yield held
