"""Turns records of any format into documents, and treats the bad ones as `--errors` says."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tokstage.corpus.charsets import is_tidied, tidied
from tokstage.corpus.sources import ChatWriter, OnDrop
from tokstage.errors import CorpusError, OptionError
from tokstage.options import DEFAULT_FIELD, Reading

LARGEST_RECORD = 256 << 20
_FIELDS_LISTED = 20
_FIRST_LINE = re.compile(rb"[^\r\n]*(\r\n|.)", re.DOTALL)
CHAT_FIELDS = ("messages", "conversations", DEFAULT_FIELD)
TOOLS, CALLS = "tools", "tool_calls"
_SHAREGPT_KEYS = {"from": "role", "value": "content"}
_TEXT_PARTS = (None, "text", "input_text", "output_text")
_SURROGATE = re.compile("[\ud800-\udfff]")
ROLES = ("system", "developer", "user", "assistant", "tool", "function", "ipython", "observation")


class BadRecord(NamedTuple):
    fault: str
    way_out: str = "Mend it, or pass --errors skip to drop such records."
    """Empty if it is plain that the record is no document. It is then dropped, and reported."""


class BadRecordError(Exception):
    def __init__(self, bad: BadRecord) -> None:
        self.bad = bad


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
    are_chats: bool
    """Then any one of the fields is enough, and the tools are read too."""
    only_key: str | None = None


class Message(NamedTuple):
    fields: dict[str, Any]
    """As a template expects them, with at least a `role`."""
    text: str
    """Its content, with any parts joined."""


class Chat(NamedTuple):
    messages: list[Message]
    tools: Any


class RecordReader:
    def __init__(self, reading: Reading, chat: ChatWriter | None, on_drop: OnDrop) -> None:
        self._reading, self._chat, self._on_drop = reading, chat, on_drop
        self._list, self._named = list_and_fields(reading.field)
        self.fields = self._named or (DEFAULT_FIELD,)
        wanted = (*(self._named or CHAT_FIELDS), DEFAULT_FIELD) if chat else self.fields
        self._is_plain = len(self.fields) == 1 and not (chat or is_tidied(reading) or self._list)
        self.only_key = self.fields[0] if self._is_plain and reading.errors != "skip" else None
        """Where nothing else is wanted of a record, and its bytes are known to be UTF-8."""
        self.columns = Columns([self._list] if self._list else wanted, bool(chat), self.only_key)

    def texts(self, place: str, records: Records) -> list[bytes]:
        """`place` is the file and the word for its numbers, as in `a.csv, line`."""
        if records.are_texts:
            return list(records.values)
        if self._is_plain:
            (field,) = self.fields
            with suppress(AttributeError, KeyError, TypeError, UnicodeEncodeError):
                return [value[field].encode() for value in records.values]
        return list(self._one_by_one(place, records))

    def _one_by_one(self, place: str, records: Records) -> Iterator[bytes]:
        for number, record in zip(records.numbers, records.values, strict=True):
            for value in items_of(record, self._list) if self._list else [record]:
                try:
                    yield self._text(value)
                except BadRecordError as error:
                    fault, way_out = error.bad
                    if way_out and self._reading.errors != "skip":
                        raise CorpusError(f"{place} {number}: {fault}. {way_out}") from None
                    self._on_drop(f"{place} {number}: {fault}")

    def _text(self, value: Any) -> bytes:
        if isinstance(value, BadRecord):
            raise BadRecordError(value)
        if not self._chat:
            return self._encoded(text_in(value, self.fields, self._reading.join))
        stretches = self._chat(value, self._named, self._reading.join)
        return b"".join(self._encoded(text) + marker for text, marker in stretches)

    def _encoded(self, text: str) -> bytes:
        if self._reading.errors == "replace":
            text = _SURROGATE.sub("\ufffd", text)
        try:
            return b"".join(tidied([text.encode()], self._reading))
        except UnicodeEncodeError as error:
            fault = (
                f"its text has a lone surrogate or an undecodable byte at position {error.start}"
            )
            raise BadRecordError(
                BadRecord(fault, "Pass --errors replace or --errors skip.")
            ) from None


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
        if len(held) > LARGEST_RECORD and not is_too_long:
            is_too_long = True
            yield None
        if is_too_long:
            del held[:-1]
    yield b"" if is_too_long else bytes(held)


def key_for(field: str, keys: Collection[str]) -> str | None:
    """The field as it is, or else the one key that differs only in case or outer spaces."""
    if field in keys:
        return field
    alike = [key for key in keys if key.strip().casefold() == field.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def missing_field(field: str, keys: Collection[str]) -> BadRecord:
    listed = ", ".join(repr(key[:40]) for key in list(keys)[:_FIELDS_LISTED]) or "none"
    is_chat = field == DEFAULT_FIELD and any(each in keys for each in CHAT_FIELDS)
    as_chat = " To train on or measure chats, pass --chat-template." if is_chat else ""
    return BadRecord(
        f"there is no field {field!r}; the fields are {listed}",
        "Name one with --field, leave the file out with --exclude, or pass --input-format text."
        + as_chat,
    )


def list_and_fields(named: Sequence[str]) -> tuple[str, tuple[str, ...]]:
    """With `[]`, each item of a list is a record of its own.

    >>> list_and_fields(["data[].title", "data[].text"]), list_and_fields(["a.b"])
    (('data', ('title', 'text')), ('', ('a.b',)))
    """
    parts = [field.partition("[].") for field in named]
    if not any(mark for _, mark, _ in parts):
        return "", tuple(named)
    if len({(holder, mark) for holder, mark, _ in parts}) > 1:
        raise OptionError("With [] in one --field, all must be of that list. Change the others.")
    holders, _, fields = zip(*parts, strict=True)
    return holders[0], fields


def items_of(record: Any, field: str) -> list[Any]:
    try:
        items = [record] if isinstance(record, BadRecord) else value_at(record, field, field)
    except BadRecordError as error:
        return [error.bad]
    return items if isinstance(items, list) else [BadRecord(f"the field {field!r} is no list")]


def text_in(record: Any, fields: Sequence[str], join: str) -> str:
    """A string is its own text.

    >>> chat = [{"from": "human", "value": "Why?"}, {"from": "gpt", "value": "So."}]
    >>> text_in({"a": {"title": "Oxen"}, "b": None, "c": chat}, ["a.title", "b", "c"], " / ")
    'Oxen / Why? / So.'
    """
    parts = contents_of(record, fields, join)
    return join.join(filter(None, (p if isinstance(p, str) else p.text for p in parts)))


def contents_of(record: Any, fields: Sequence[str], join: str) -> list[str | Message]:
    if isinstance(record, str):
        return [record]
    if not isinstance(record, dict):
        raise _not_text("the record", record)
    values = [(field, value_at(record, field, field)) for field in fields]
    if all(value is None for _, value in values):
        raise _not_text(f"the field {fields[0]!r}", None)
    parts: list[str | Message] = []
    for field, value in values:
        if isinstance(value := _as_rows(value), list):
            for number, item in enumerate(value, 1):
                subject = f"item {number} of {field!r}"
                if isinstance(item, dict):
                    parts.append(_message(item, subject, join))
                elif item is not None:
                    parts.append(_text(item, subject))
        elif value is not None:
            parts.append(_text(value, f"the field {field!r}"))
    return parts


def _as_rows(value: Any) -> Any:
    """`datasets` 3 saves a list of messages as one dictionary of lists."""
    if not (isinstance(value, dict) and value.keys() & {"role", "from"}):
        return value
    sizes = {len(column) if isinstance(column, list) else None for column in value.values()}
    if len(sizes) > 1 or None in sizes:
        return value
    return [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]


def value_at(holder: Any, path: str, field: str) -> Any:
    """`a.b` is the field `b` of `a`, or of each item of `a`."""
    if not path or holder is None:
        return holder
    if isinstance(holder, list):
        return [value_at(item, path, field) for item in holder]
    if not isinstance(holder, dict):
        raise BadRecordError(missing_field(field, ()))
    first, _, rest = (path, "", "") if key_for(path, holder) is not None else path.partition(".")
    if (key := key_for(first, holder)) is None:
        raise BadRecordError(missing_field(field, holder))
    return value_at(holder[key], rest, field)


def _message(item: dict[str, Any], subject: str, join: str) -> Message:
    """A table gives every message the keys of all, so a null key is as good as none."""
    message = {_SHAREGPT_KEYS.get(k, k): value for k, value in item.items() if value is not None}
    role, content = message.get("role"), message.get("content", "")
    if not isinstance(role, str) or not {"content", "value", CALLS} & item.keys():
        fault = f"{subject} is no message, which has `role` and `content`, or `from` and `value`"
        raise BadRecordError(BadRecord(fault))
    parts = content if isinstance(content, list) else [content]
    texts = (_text(_unwrapped(part), f"the content of {subject}") for part in parts)
    text = join.join(filter(None, texts))
    if "content" in item and "content" not in message:
        message["content"] = None
    elif isinstance(content, list):
        is_as_given = join == "\n" and all(isinstance(part, dict) for part in content)
        message["content"] = content if is_as_given else text
    return Message(message, text)


def _unwrapped(part: Any) -> Any:
    is_text = isinstance(part, dict) and part.get("type") in _TEXT_PARTS
    return part.get("text", part) if is_text else part


def _text(value: Any, subject: str) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if not isinstance(value, str):
        raise _not_text(subject, value)
    return value


def _not_text(subject: str, value: Any) -> BadRecordError:
    kind = "null" if value is None else f"of type {type(value).__name__}"
    return BadRecordError(BadRecord(f"{subject} is {kind}, not text"))
