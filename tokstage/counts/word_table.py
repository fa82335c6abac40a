"""A table of words and their counts, in place of the text that they came from."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from tokstage.corpus.reader import listed_texts
from tokstage.counts.counts import Counts
from tokstage.engine.reference.counting import pack_rows, sort_key
from tokstage.errors import CorpusError, warn
from tokstage.options import Reading
from tokstage.text.splitting import Scheme
from tokstage.vocabulary.validation import fault_in_text

Row = tuple[str, Any, Any]
"""Where it stands, its word and its count."""

_LARGEST_COUNT = 10**15
_WRITTEN = re.compile(
    r"(?P<whole>[0-9]{1,20}|[1-9][0-9]{0,2}(?:[,'\s][0-9]{3}){1,6})(?:[.,](?!0{3}$)0+)?"
    r"|(?P<float>[0-9](?:\.[0-9]+)?[eE]\+?[0-9]+)"
)


def read_table(table: str | Mapping[str, int], reading: Reading) -> Counter[str]:
    words: Counter[str] = Counter()
    total = last = 0
    for place, word, written in _rows(table, reading):
        if fault := fault_in_text(word):
            raise CorpusError(f"{place}: the word {fault}. Mend it.")
        if (count := _whole_number(written)) is None:
            raise CorpusError(
                f"{place}: {written!r} is not a count. Give a whole number to 10**15, in digits "
                "and with no dot between thousands."
            )
        words[word] += count
        total, last = total + count, count
    if len(words) > 1 and 0 < last == total - last and _may_be_a_total(word, words):
        warn(
            f"{place}: {word!r} has the sum of the rows above it, and is counted as a word. "
            "If it is a total, remove the row."
        )
    if not words.total():
        raise CorpusError("The table of counts is empty. Give words that occur at least once.")
    return +words


def _whole_number(count: Any) -> int | None:
    """As programs and spreadsheets write one. `2.000` is none, since it may be two thousand."""
    if isinstance(count, str) and (found := _WRITTEN.fullmatch(count.strip())):
        count = float(found["float"]) if found["float"] else int(re.sub(r"\D", "", found["whole"]))
    is_number = isinstance(count, float) or hasattr(count, "__index__")
    return int(count) if is_number and 0 <= count <= _LARGEST_COUNT and not count % 1 else None


def _may_be_a_total(word: str, words: Counter[str]) -> bool:
    """In a table of a few rows, the sum may be chance."""
    return len(words) > 5 or "total" in word.lower() or "sum" in word.lower()


def counts_of(words: Mapping[str, int], scheme: Scheme) -> Counts:
    """As if each word stood between spaces so many times."""
    units: Counter[tuple[str, bool]] = Counter()
    characters: Counter[str] = Counter()
    for word, count in words.items():
        found = list(scheme.units(word))
        for text, starts_word in found:
            units[scheme.fold(text), starts_word] += count
        for character in "".join(text for text, _ in found) if scheme.drops_text else word + " ":
            characters[character] += count
    rows = sorted(((text, int(starts), n) for (text, starts), n in units.items()), key=sort_key)
    blocks = [pack_rows(rows)] if rows else []
    return Counts(blocks, characters, listed=blocks)


def _rows(table: str | Mapping[str, int], reading: Reading) -> Iterable[Row]:
    if not isinstance(table, str):
        return ((f"counts[{word!r}]", word, count) for word, count in table.items())
    (text,) = listed_texts(table, reading, input_format="text")
    return _json_rows(table, text) if re.match(r'\s*\{\s*"', text) else _tsv_rows(table, text)


def _json_rows(name: str, text: str) -> list[Row]:
    try:
        entries = enumerate(json.loads(text)["counts"], 1)
        return [(f"{name}, entry {n}", each["word"], each["count"]) for n, each in entries]
    except (KeyError, RecursionError, TypeError, ValueError):
        raise CorpusError(
            f"{name} is not the JSON that `tokstage freq --out` writes. Give that, or TSV."
        ) from None


def _tsv_rows(name: str, text: str) -> Iterator[Row]:
    """A first row with no digit in its second cell is the header. It may name the columns."""
    lines = enumerate(text.split("\n"), 1)
    rows = [(number, _cells(line.rstrip())) for number, line in lines if line.strip()]
    names = [cell.strip().lower() for _, cells in rows[:1] for cell in cells]
    is_named = {"word", "count"} <= set(names)
    columns = (names.index("word"), names.index("count")) if is_named else (0, 1)
    has_header = is_named or (len(names) == 2 and not re.search(r"\d", names[1]))
    for number, cells in rows[1:] if has_header else rows:
        if len(cells) <= max(columns) or len(cells) > (len(names) if is_named else 2):
            raise CorpusError(
                f"{name}, line {number}: expected a word, a tab and a count. Save it as TSV."
            )
        word, count = (cells[column] for column in columns)
        yield f"{name}, line {number}", word.strip() or word, count


def _cells(line: str) -> list[str]:
    """Without the quotes that a spreadsheet adds. A word may be `""`, or have an open quote."""
    if not re.fullmatch(r'""\t *\d+', line):
        with suppress(csv.Error):
            return next(csv.reader([line], delimiter="\t", strict=True))
    return line.split("\t")
