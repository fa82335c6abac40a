"""CSV and TSV. The header is the first row that has the fields, under whichever delimiter."""

import csv
import re
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from itertools import chain, islice
from typing import Any, cast

from tokstage.corpus.records import (
    LARGEST_RECORD,
    TOO_LARGE,
    BadRecord,
    Records,
    key_for,
    missing_field,
    whole_lines,
)
from tokstage.errors import CorpusError

Row = list[str] | BadRecord

_DELIMITERS = ",\t;|"
_QUOTE_ADVICE = "Mend it, or pass --errors skip or --input-format tsv-unquoted."
_EXCEL_HINT = re.compile(r"sep=.\s*$")
_MOST_LINES_ABOVE = 20
_UNITS = BadRecord("its text is empty, as in a row of units", way_out="")
_TOO_LONG_LINE = "\ud800"  # stands for a line past the limit; no decoded line holds it


def csv_records(
    name: str, blocks: Iterator[bytes], fields: Sequence[str], format: str
) -> Iterator[Records]:
    """`format` is csv, tsv, or tsv-unquoted, in which a quote is a character like any other."""
    lines, usual = _lines(blocks), "," if format == "csv" else "\t"
    head = list(islice(lines, _MOST_LINES_ABOVE + 1))
    filled = [n for n, line in enumerate(head) if line.strip() and not _EXCEL_HINT.match(line)]
    if not filled and not next(lines, ""):
        return
    headers = (n for n in filled if _fit(head[n], fields, _delimiter(head[n], fields, usual))[0])
    top = next(headers, filled[0] if filled else 0)
    delimiter = _delimiter(head[top], fields, usual)
    rows = _rows(name, chain(head[top:], lines), top + 1, _dialect(head[top], delimiter, format))
    line, header = next(rows)
    if isinstance(header, BadRecord):
        raise CorpusError(f"{name}, line {line}: {header.fault}. Mend the header.")
    columns = {field: _column(f"{name}, line {line}", header, field) for field in fields}
    above = {n + 1: _cells(head[n], delimiter) for n in filled if n < top}
    yield from _not_titles(above, top + 1, len(header), fields[0])
    filled_rows = (
        (line, row)
        for line, row in rows
        if isinstance(row, BadRecord) or "".join(row).strip() or len(row) * len(header) == 1
    )
    for number, (line, row) in enumerate(filled_rows):
        record = _record(row, header, columns)
        yield Records([line], [_UNITS if not number and _is_units(row, record) else record])


def is_header(head: bytes, field: str) -> bool:
    """Whether a file's first line names several columns, and `field` among them."""
    line = re.split(rb"[\r\n]", head)[0].decode(errors="replace")
    has_field, count = _fit(line, [field], _delimiter(line, [field], ","))
    return has_field and count > 1


def _not_titles(above: dict[int, list[str]], top: int, width: int, field: str) -> Iterator[Records]:
    """Of the rows above the header, by line. A title fills one cell, and more may have been data.

    Where such rows run on into the header, that may itself be data which spells the field.
    """
    filled = {line: sum(map(bool, map(str.strip, cells))) for line, cells in above.items()}
    start = top
    while len(above.get(start - 1, ())) == width and filled[start - 1] >= min(width, 2):
        start -= 1
    for line, cells in above.items():
        if line >= start and (top - start) * width > 1:
            way_out = f"Name one with --field; if line {top} is the header, pass --errors skip."
            yield Records([line], [missing_field(field, cells)._replace(way_out=way_out)])
        elif filled[line] > 1:
            yield Records([line], [BadRecord("it stands above the header", way_out="")])


def _record(row: Row, header: list[str], columns: dict[str, int]) -> dict[str, str] | BadRecord:
    if isinstance(row, BadRecord):
        return row
    if row == [_TOO_LONG_LINE]:
        return TOO_LARGE
    if len(row) != len(header):
        return BadRecord(f"it has {len(row)} cells, and the header has {len(header)}")
    if len(row) > 1 and [row[0].removeprefix("\ufeff"), *row[1:]] == header:  # joined files
        return BadRecord("it repeats the header", way_out="")
    return {field: row[column] for field, column in columns.items()}


def _is_units(row: Row, record: dict[str, str] | BadRecord) -> bool:
    """Of the row under the header: it has no text, and its other cells are no numbers."""
    if isinstance(row, BadRecord) or isinstance(record, BadRecord) or len(row) == 1:
        return False
    return not any(record.values()) and not any(cell.strip()[:1].isdigit() for cell in row)


def _lines(blocks: Iterator[bytes]) -> Iterator[str]:
    for lines in whole_lines(blocks):
        if lines is None:
            yield _TOO_LONG_LINE
        else:
            yield from (line.decode(errors="surrogateescape") for line in lines.splitlines(True))


def _dialect(header: str, delimiter: str, format: str) -> dict[str, Any]:
    if format == "tsv-unquoted":
        return {"delimiter": "\t", "quoting": csv.QUOTE_NONE}
    is_spaced = header.count(delimiter + " ") == header.count(delimiter) > 0  # as in `id, text`
    return {"delimiter": delimiter, "skipinitialspace": is_spaced, "strict": True}


def _rows(
    name: str, lines: Iterator[str], start: int, dialect: dict[str, Any]
) -> Iterator[tuple[int, Row]]:
    """Each with the line where it begins."""
    rows = _own_csv().reader(lines, **dialect)
    while True:
        line = start + rows.line_num
        try:
            yield line, next(rows)
        except _own_csv().Error as error:
            if (last := start + rows.line_num - 1) > line:  # no telling how many rows it swallowed
                raise CorpusError(
                    f"{name}, line {line}: a quote is still open or out of place at line {last}. "
                    "Mend it, or pass --input-format tsv-unquoted."
                ) from None
            yield line, BadRecord(f"its quotes are not valid CSV ({error})", _QUOTE_ADVICE)
        except StopIteration:
            return


@cache
def _own_csv() -> Any:
    """A second instance of the standard reader, since its limit on a cell is one for a module."""
    spec = cast(ModuleSpec, find_spec("_csv"))
    module = module_from_spec(spec)
    assert spec.loader is not None
    spec.loader.exec_module(module)
    module.field_size_limit(LARGEST_RECORD)
    return module


def _cells(line: str, delimiter: str) -> list[str]:
    return list(next(_own_csv().reader([line], delimiter=delimiter, skipinitialspace=True)))


def _fit(line: str, fields: Sequence[str], delimiter: str) -> tuple[bool, int]:
    cells = _cells(line, delimiter)
    return all(key_for(field, cells) is not None for field in fields), len(cells)


def _delimiter(header: str, fields: Sequence[str], usual: str) -> str:
    """`usual` wins where the header has only one column."""
    return max(usual + _DELIMITERS, key=lambda each: _fit(header, fields, each))


def _column(place: str, header: list[str], field: str) -> int:
    key = key_for(field, header)
    if key is None:
        bad = missing_field(field, header)
        raise CorpusError(f"{place}: {bad.fault}. {bad.way_out} The table needs a header row.")
    if header.count(key) > 1:
        raise CorpusError(f"{place}: two columns are named {key!r}. Rename one.")
    return header.index(key)
