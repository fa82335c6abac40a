"""Prints for people and for programs. Results go to stdout, and all else to stderr."""

import codecs
import csv
import json
import os
import sys
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from numbers import Number
from typing import Any

import typer

from tokstage.corpus.reader import Progress
from tokstage.engine import current_engine
from tokstage.operations.results import as_plain

Cells = Sequence[Sequence[object]]

FIRST_LINE_AFTER, _LONGEST_SILENCE = 20.0, 60.0  # seconds

_STAGE_COLOURS = ("magenta", "yellow", "cyan", "green")
_LISTED = 10
_PLAIN_DRAWING = str.maketrans("█├└─│▁", "#|`-|_")
_WIDEST_COLUMN = 24  # a wider cell pushes only its own row out of line
_WIDEST_PLAIN = 48
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def visible(text: str) -> str:
    r"""Escapes whatever a terminal would act on instead of showing.

    >>> print(visible("a\n\x1b[2J"))
    a\n\x1b[2J
    """
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def quoted(text: str) -> str:
    """A token's text, in quotes if its edges or its escapes would be unclear without."""
    if text and text.isprintable() and text == text.strip() and not {'"', "\\"} & set(text):
        return text
    return '"' + visible(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def coloured(text: str, stage: int) -> str:
    if os.environ.get("NO_COLOR") or not sys.stdout.isatty():
        return text
    return typer.style(text, fg=_STAGE_COLOURS[stage])


def put(line: str = "") -> None:
    """Prints a result, with stand-ins and escapes for what the terminal's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    if not encoding.lower().startswith("utf"):
        line = line.translate(_PLAIN_DRAWING)
    print(line.encode(encoding, "backslashreplace").decode(encoding))


def say(message: str) -> None:
    print(visible(message), file=sys.stderr)


def say_list(heading: str, lines: Sequence[str]) -> None:
    if lines:
        say(heading)
    for line in lines[:_LISTED]:
        say(f"  {line}")
    if len(lines) > _LISTED:
        say(f"  and {len(lines) - _LISTED:,} more")


def say_if_slow(quiet: bool) -> None:
    if not quiet and current_engine().name == "Python":
        chosen = "TOKSTAGE_ENGINE" in os.environ
        way_out = "unset TOKSTAGE_ENGINE" if chosen else "install tokstage with a C compiler"
        say(f"Using the slow Python engine. For the C engine, {way_out}.")


def print_json(value: Any) -> None:
    print(json.dumps(as_plain(value), indent=2))


def print_fields(rows: Iterable[tuple[str, object]]) -> None:
    for label, value in rows:
        put(f"{label:<13}{visible(str(value))}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def progress_bar(task: str, quiet: bool, in_bytes: bool = True) -> Iterator[Progress | None]:
    """Yields a callback for the work done and its total, or None if it is to be quiet."""
    if quiet or not sys.stderr.isatty():
        with progress_lines(task, quiet, in_bytes) as report:
            yield report
        return
    from rich import progress
    from rich.console import Console

    amounts: list[progress.ProgressColumn] = [
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
    ]
    if in_bytes:
        amounts = [progress.DownloadColumn(), progress.TransferSpeedColumn()]
    columns: tuple[str | progress.ProgressColumn, ...] = (
        progress.SpinnerColumn(finished_text=" "),
        task,
        progress.BarColumn(),
        *amounts,
        progress.TimeElapsedColumn(),
    )
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        line = bar.add_task(task, total=None)
        # The total is never quite reached, so the clock runs on through the work after reading.
        yield lambda done, total: bar.update(line, completed=done, total=total and total + 1)


@contextmanager
def progress_lines(task: str, quiet: bool, in_bytes: bool = True) -> Iterator[Progress | None]:
    """A line now and then, for a log. A thread writes them, since some work reports nothing."""
    if quiet:
        yield None
        return
    latest: list[tuple[int, int | None]] = [(0, None)]
    started, ended = time.monotonic(), threading.Event()

    def write_lines() -> None:
        pause = FIRST_LINE_AFTER
        while not ended.wait(pause):
            minutes, seconds = divmod(round(time.monotonic() - started), 60)
            say(f"{task}: {_work_done(*latest[0], in_bytes)}{minutes} min {seconds:02} s so far")
            pause = min(2 * pause, _LONGEST_SILENCE)

    def report(done: int, total: int | None) -> None:
        latest[0] = done, total

    writer = threading.Thread(target=write_lines, daemon=True)
    writer.start()
    try:
        yield report
    finally:
        ended.set()
        writer.join()


def _work_done(done: int, total: int | None, in_bytes: bool) -> str:
    from rich.filesize import decimal

    if done and in_bytes:
        return f"read {decimal(done)}{f' of {decimal(total)}' if total else ''}, "
    return f"{done / total:.0%}, " if done and total else ""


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
