"""A table of words and their counts, in place of the text that they came from."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tokstage.corpus.reader import whole_texts
from tokstage.counts.counts import Counts
from tokstage.engine.reference.records import pack_rows, sort_key
from tokstage.errors import CorpusError
from tokstage.text.scheme import Scheme
from tokstage.vocabulary.rules import fault_in_text

Row = tuple[str, Any, Any]
"""Where it stands, its word and its count."""

_LARGEST_COUNT = 10**15
_QUOTED = re.compile(r'"((?:[^"]|"")+)"')


def read_table(table: str | Mapping[str, int]) -> Counter[str]:
    words: Counter[str] = Counter()
    for place, word, count in _rows(table):
        if fault := fault_in_text(word):
            raise CorpusError(f"{place}: the word {fault}. Mend it.")
        if not (hasattr(count, "__index__") and 0 <= count <= _LARGEST_COUNT):
            raise CorpusError(
                f"{place}: {count!r} is not a count. Give a whole number to 10**15, in digits."
            )
        words[word] += int(count)
    if not words.total():
        raise CorpusError("The table of counts is empty. Give words that occur at least once.")
    return +words


def digest_of(words: Mapping[str, int]) -> str:
    return hashlib.sha256(json.dumps(words, sort_keys=True).encode()).hexdigest()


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


def _rows(table: str | Mapping[str, int]) -> Iterable[Row]:
    if not isinstance(table, str):
        return ((f"counts[{word!r}]", word, count) for word, count in table.items())
    (text,) = whole_texts(table, input_format="text", newlines="lf")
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
    """A first row with no digit in its count is the header."""
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    for number, line in lines:
        cells = line.rstrip().split("\t")
        if len(cells) != 2:
            raise CorpusError(
                f"{name}, line {number}: expected a word, a tab and a count. Save it as TSV."
            )
        word, count = (q[1].replace('""', '"') if (q := _QUOTED.fullmatch(c)) else c for c in cells)
        if number > lines[0][0] or re.search(r"\d", count):
            is_number = re.fullmatch(r" *[0-9]{1,20}", count)
            yield f"{name}, line {number}", word.strip() or word, int(count) if is_number else count
