"""Rows as an aligned table, as CSV or as JSON. In each, text from a corpus stays text."""

import codecs
import csv
import json
import sys
from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from numbers import Number

from tokstage.commands.terminal import put, quoted, visible

Cells = Sequence[Sequence[object]]

_WIDEST_COLUMN = 24  # a wider cell pushes only its own row out of line
_WIDEST_PLAIN = 48
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def print_table(columns: Sequence[str], rows: Cells, plain: Collection[str] = ()) -> None:
    """Numbers go to the right. Text is quoted where unclear, but not in the `plain` columns."""
    from rich.cells import cell_len

    padded = []
    for index, name in enumerate(columns):
        cells = [row[index] for row in rows]
        show = visible if name in plain else quoted
        texts = [visible(name), *("" if cell is None else show(str(cell)) for cell in cells)]
        width = min(max(map(cell_len, texts)), _WIDEST_PLAIN if name in plain else _WIDEST_COLUMN)
        is_number = all(cell is None or isinstance(cell, Number) for cell in cells)
        gaps = [(text, " " * (width - cell_len(text))) for text in texts]
        padded.append([gap + text if is_number else text + gap for text, gap in gaps])
    for line in zip(*padded, strict=True):
        put("  ".join(line).rstrip())


def print_csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """UTF-8. Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def inert(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        text = visible(cell) if sys.stdout.isatty() else cell
        return "'" + text if cell.lstrip(" \n").startswith(_FORMULA_STARTS) else text

    writer = csv.writer(codecs.getwriter("utf-8")(sys.stdout.buffer))
    writer.writerows(map(inert, row) for row in chain([columns], rows))


def print_objects(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A JSON array, written as the rows arrive."""
    keys = [f"{name}:{n}" if name in columns[:n] else name for n, name in enumerate(columns)]
    before = "[\n"
    for row in rows:
        sys.stdout.write(before + json.dumps([dict(zip(keys, row, strict=True))], indent=2)[2:-2])
        before = ",\n"
    print("[]" if before == "[\n" else "\n]")
