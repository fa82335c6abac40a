"""JSON Lines, a JSON array, or objects one after another, told apart by how they begin."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from tokstage.corpus import records
from tokstage.corpus.records import TOO_LARGE, BadRecord, Records, whole_lines
from tokstage.engine import current_engine
from tokstage.errors import CorpusError, LimitError

_DECODER = json.JSONDecoder(strict=False)  # a raw tab in a string is plain enough
_SPREAD_OVER_LINES = re.compile(rb"\s*(?:\[|\{[ \t]*[\r\n])")
# A first line that begins with a bracket, and that the next line does not carry on.
_ARRAY_A_LINE = re.compile(rb"\s*\[[^\r\n]*[^\s\[{,][ \t]*[\r\n]\s*[^\s\],]")
_NOT_SPACE = re.compile(r"\S")
# An error this close to the end of what has been read may only mean that more is to come.
_LONGEST_LITERAL = 16


def json_records(
    name: str, blocks: Iterator[bytes], format: str = "json", key: str | None = None
) -> Iterator[Records]:
    first = next(blocks, b"")
    blocks = chain([first], blocks)
    if has_a_record_a_line(first, format):
        return json_lines(blocks, key=key)
    return (Records([line], [value]) for line, value in _ValueStream(name, blocks).values())


def has_a_record_a_line(head: bytes, format: str) -> bool:
    return not _SPREAD_OVER_LINES.match(head) or bool(
        format == "jsonl" and _ARRAY_A_LINE.match(head)
    )


def json_lines(
    blocks: Iterator[bytes], first_line: int = 1, key: str | None = None
) -> Iterator[Records]:
    """Given a `key`, it takes only that from a block in which every record has it as text."""
    for block in whole_lines(blocks):
        if block is None:
            yield Records([first_line], [TOO_LARGE])
            first_line += 1
            continue
        texts = key and current_engine().json_texts(block, key.encode(errors="surrogatepass"))
        if found := texts or _values_in(block):
            yield Records(range(first_line, first_line + len(found)), found, are_texts=bool(texts))
            first_line += len(found)
        else:
            lines = dict(enumerate(block.splitlines(), first_line))
            yield _line_by_line(lines)
            first_line += len(lines)


def _values_in(block: bytes) -> list[Any]:
    """One for each line, or else none."""
    import msgspec

    try:
        values = msgspec.json.Decoder().decode_lines(block)
    except (msgspec.DecodeError, ValueError, RecursionError):  # no ValueError in msgspec 0.19
        return []
    return values if len(values) == _count_lines(block) else []


def _count_lines(block: bytes) -> int:
    """Where there is no CR, `replace` is four times as fast as `count`."""
    if b"\r" in block:
        return len(block.splitlines())
    return len(block) - len(block.replace(b"\n", b""))


def _line_by_line(lines: dict[int, bytes]) -> Records:
    """Tells which is at fault. It also takes blank lines, and what Python writes, such as NaN."""
    values = {}
    for number, line in lines.items():
        if (text := line.decode(errors="surrogateescape")).strip():
            try:
                values[number] = _DECODER.decode(text.removeprefix("\ufeff"))  # of a joined file
            except (ValueError, RecursionError) as error:
                values[number] = BadRecord(_invalid(error))
    return Records(list(values), list(values.values()))


def _invalid(error: Exception) -> str:
    return f"not valid JSON ({getattr(error, 'msg', 'too deep or too long').removesuffix(' at')})"


class _ValueStream:
    """Parses one value at a time. After a syntax error, no later one can be found."""

    def __init__(self, name: str, blocks: Iterator[bytes]) -> None:
        self._name, self._blocks = name, blocks
        self._text, self._at, self._line = "", 0, 1

    def values(self) -> Iterator[tuple[int, Any]]:
        while self._peek():
            if not self._take("["):
                yield self._value()
            elif not self._take("]"):
                yield self._value()
                while not self._take("]"):
                    if not self._take(","):
                        raise self._error("the array is cut off or lacks a comma")
                    yield self._value()

    def _value(self) -> tuple[int, Any]:
        self._peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except (ValueError, RecursionError) as error:
                position = getattr(error, "pos", self._at)
                is_open = (
                    "Unterminated" in str(error) or position > len(self._text) - _LONGEST_LITERAL
                )
                if not (is_open and self._read_more()):
                    self._move_to(position)
                    raise self._error(_invalid(error)) from None
            else:
                if end < len(self._text) or not self._read_more():
                    line = self._line
                    self._move_to(end)
                    return line, value

    def _peek(self) -> str:
        """Moves to the next character that is not white space; empty at the end."""
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            self._move_to(len(self._text))
            if not self._read_more():
                return ""
        self._move_to(found.start())
        return found[0]

    def _take(self, character: str) -> bool:
        if is_there := self._peek() == character:
            self._at += 1
        return is_there

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._at, position)
        self._at = position

    def _read_more(self) -> bool:
        """At least doubles what is held, so that a large value is parsed only a few times."""
        held, more = len(self._text) - self._at, bytearray()
        if held > records.LARGEST_RECORD:
            raise LimitError(
                f"{self._name}, line {self._line}: {TOO_LARGE.fault}. Save it as a text file."
            )
        while len(more) <= held and (block := next(self._blocks, None)) is not None:
            more += block
        if more:
            self._text, self._at = self._text[self._at :] + more.decode(errors="surrogateescape"), 0
        return bool(more)

    def _error(self, fault: str) -> CorpusError:
        return CorpusError(f"{self._name}, line {self._line}: {fault}. Mend it, or fetch it again.")
