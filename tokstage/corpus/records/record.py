"""What the readers of records share. Each yields a text for a good record, and a `BadRecord` for
any other."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from tokstage.errors import LimitError

LARGEST_RECORD = 256 << 20
_FIELDS_LISTED = 20


class BadRecord(NamedTuple):
    fault: str
    way_out: str = "Mend it, or pass --errors skip to drop such records."


Record = tuple[int, "str | BadRecord"]
"""The line or row where a record begins, and its text."""


def text_in(record: Any, field: str) -> str | BadRecord:
    """A string is its own text. In an object, `a.b` can name a field within a field."""
    value, rest = record, field
    while rest and isinstance(value, dict):
        key, _, inner = (rest, "", "") if key_for(rest, value) is not None else rest.partition(".")
        if (found := key_for(key, value)) is None:
            return missing_field(field, value)
        value, rest = value[found], inner
    if isinstance(value, str) and (not rest or value is record):
        return value
    kind = "null" if value is None else f"of type {type(value).__name__}"
    return BadRecord(
        f"{'the record' if value is record else f'the field {field!r}'} is {kind}, not text"
    )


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


def lines_of(name: str, blocks: Iterable[bytes]) -> Iterator[str]:
    """Lines with their ends, which are LF, CRLF or CR and nothing else."""
    unfinished: list[bytes] = []
    for block in blocks:
        unfinished.append(block)
        if b"\n" in block or b"\r" in block:
            *lines, last = b"".join(unfinished).splitlines(keepends=True)
            unfinished = [last]  # it may go on, if only with the LF after its CR
            yield from (line.decode(errors="surrogateescape") for line in lines)
        elif sum(map(len, unfinished)) > LARGEST_RECORD:
            raise too_large(name)
    for line in b"".join(unfinished).splitlines(keepends=True):
        yield line.decode(errors="surrogateescape")


def too_large(name: str) -> LimitError:
    return LimitError(
        f"{name} has a record over the limit of 256 MiB. Save that one as a text file."
    )
