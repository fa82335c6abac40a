"""CSV and TSV with a header row. The delimiter is whichever one puts the field in the header."""

import csv
import re
from collections.abc import Iterator
from itertools import chain

from tokstage.corpus.records.record import (
    LARGEST_RECORD,
    BadRecord,
    Record,
    key_for,
    lines_of,
    missing_field,
)
from tokstage.errors import CorpusError

_DELIMITERS = ",\t;|"
_QUOTE_ADVICE = "Mend it, or pass --errors skip or --input-format tsv-unquoted."
_EXCEL_HINT = re.compile(r"sep=.\s*$")


def csv_records(name: str, blocks: Iterator[bytes], field: str, format: str) -> Iterator[Record]:
    """`format` is csv, tsv, or tsv-unquoted, in which a quote is a character like any other."""
    rows = _rows(name, lines_of(name, blocks), field, format)
    line, header = next(rows, (1, [field]))
    if isinstance(header, BadRecord):
        raise CorpusError(f"{name}, line {line}: {header.fault}. Mend the header.")
    column = _column(f"{name}, line {line}", header, field)
    for line, row in rows:
        if isinstance(row, BadRecord):
            yield line, row
        elif not "".join(row).strip() and len(row) * len(header) != 1:
            continue  # a blank line, or a spreadsheet's empty row
        elif len(row) != len(header):
            yield line, BadRecord(f"it has {len(row)} cells, and the header has {len(header)}")
        elif len(row) == 1 or [row[0].removeprefix("\ufeff"), *row[1:]] != header:  # joined files
            yield line, row[column]


def is_header(head: bytes, field: str) -> bool:
    """Whether a file's first line names several columns, and `field` among them."""
    cells = re.split(f"[{_DELIMITERS}]", head.partition(b"\n")[0].decode(errors="replace"))
    return len(cells) > 1 and key_for(field, [cell.strip('" \r') for cell in cells]) is not None


def _rows(
    name: str, lines: Iterator[str], field: str, format: str
) -> Iterator[tuple[int, list[str] | BadRecord]]:
    """From the header on, each with the line where it begins."""
    csv.field_size_limit(max(csv.field_size_limit(), LARGEST_RECORD))
    start = 1
    while (first := next(lines, "")).isspace() or _EXCEL_HINT.match(first):
        start += 1
    if not first:
        return
    delimiter = _delimiter(first, field, usual="," if format == "csv" else "\t")
    is_spaced = first.count(delimiter + " ") == first.count(delimiter) > 0  # as in `id, text`
    lines = chain([first], lines)
    if format == "tsv-unquoted":
        rows = csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)
    else:
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
    while True:
        line = start + rows.line_num
        try:
            yield line, next(rows)
        except csv.Error as error:
            if (last := start + rows.line_num - 1) > line:  # no telling how many rows it swallowed
                raise CorpusError(
                    f"{name}, line {line}: a quote is still open or out of place at line {last}. "
                    "Mend it, or pass --input-format tsv-unquoted."
                ) from None
            yield line, BadRecord(f"its quotes are not valid CSV ({error})", _QUOTE_ADVICE)
        except StopIteration:
            return


def _delimiter(header: str, field: str, usual: str) -> str:
    """`usual` wins where the header has only one column."""

    def fit(delimiter: str) -> tuple[bool, int]:
        cells = next(csv.reader([header], delimiter=delimiter))
        return key_for(field, cells) is not None, len(cells)

    return max(usual + _DELIMITERS, key=fit)


def _column(place: str, header: list[str], field: str) -> int:
    key = key_for(field, header)
    if key is None:
        bad = missing_field(field, header)
        raise CorpusError(f"{place}: {bad.fault}. {bad.way_out} The first row must be the header.")
    if header.count(key) > 1:
        raise CorpusError(f"{place}: two columns are named {key!r}. Rename one.")
    return header.index(key)
