"""What the readers of records share. Each yields plain values, many at a time."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

LARGEST_RECORD = 256 << 20
_FIELDS_LISTED = 20
_FIRST_LINE = re.compile(rb"[^\r\n]*(\r\n|.)", re.DOTALL)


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


def whole_lines(blocks: Iterable[bytes]) -> Iterator[bytes | None]:
    """The lines that each block completes, together. They end in LF, CRLF or CR.

    None stands for a line that is past the limit. It is never held whole.
    """
    held, is_too_long = bytearray(), False
    for block in blocks:
        # A CR at the very end may yet be followed by its LF.
        if cut := block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1:
            lines = b"".join([held, memoryview(block)[:cut]])
            yield _FIRST_LINE.sub(b"", lines, 1) if is_too_long else lines
            held, is_too_long = bytearray(), False
        held += block[cut:]
        if not is_too_long and (is_too_long := len(held) > LARGEST_RECORD):
            yield None
        if is_too_long:
            del held[:-1]
    yield b"" if is_too_long else bytes(held)
