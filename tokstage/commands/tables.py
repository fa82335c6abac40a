"""Rows as an aligned table or as CSV. In both, text from a corpus stays text."""

import csv
import io
import sys
from collections.abc import Collection, Sequence

from tokstage.commands.terminal import put, quoted, visible

Cells = Sequence[Sequence[object]]

_WIDEST_COLUMN = 24  # a wider cell pushes only its own row out of line
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def print_table(columns: Sequence[str], rows: Cells, plain: Collection[str] = ()) -> None:
    """Numbers go to the right. Text is quoted where unclear, but not in the `plain` columns."""
    from rich.cells import cell_len

    padded = []
    for index, name in enumerate(columns):
        cells = [row[index] for row in rows]
        show = visible if name in plain else quoted
        texts = [visible(name), *("" if cell is None else show(str(cell)) for cell in cells)]
        width = min(max(map(cell_len, texts)), _WIDEST_COLUMN)
        is_number = all(cell is None or isinstance(cell, int | float) for cell in cells)
        gaps = [(text, " " * (width - cell_len(text))) for text in texts]
        padded.append([gap + text if is_number else text + gap for text, gap in gaps])
    for line in zip(*padded, strict=True):
        put("  ".join(line).rstrip())


def print_csv(columns: Sequence[str], rows: Cells) -> None:
    """UTF-8. Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def inert(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        text = visible(cell) if sys.stdout.isatty() else cell
        return "'" + text if cell.lstrip(" \n").startswith(_FORMULA_STARTS) else text

    file = io.StringIO()
    csv.writer(file).writerows(map(inert, row) for row in (columns, *rows))
    sys.stdout.buffer.write(file.getvalue().encode())
