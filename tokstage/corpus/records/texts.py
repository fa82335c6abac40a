"""Turns records into documents, and deals with the bad ones as `--errors` says."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from tokstage.corpus.decoding import tidied
from tokstage.corpus.records.fields import (
    CHAT_FIELDS,
    TOOLS,
    Chat,
    Unfit,
    chat_in,
    items_of,
    list_and_fields,
    text_in,
)
from tokstage.corpus.records.record import BadRecord, Columns, Records
from tokstage.errors import CorpusError
from tokstage.options import DEFAULT_FIELD, Reading

OnDrop = Callable[[str], None]

_SURROGATE = re.compile("[\ud800-\udfff]")


ChatWriter = Callable[[Chat], Iterable[tuple[str, bytes]]]
"""Gives each stretch of plain text and the marker after it, if any. May raise `Unfit`."""


class RecordReader:
    def __init__(self, reading: Reading, chat: ChatWriter | None, on_drop: OnDrop) -> None:
        self._reading, self._chat, self._on_drop = reading, chat, on_drop
        self._list, self._named = list_and_fields(reading.field)
        self.fields = self._named or (DEFAULT_FIELD,)
        self.columns = Columns(self.fields)
        if chat:
            self.columns = Columns((*(reading.field or CHAT_FIELDS), DEFAULT_FIELD), extra=TOOLS)
        if self._list:
            self.columns = Columns([self._list])
        self.columns = self.columns._replace(are_chats=bool(chat))
        changes_text = reading.newlines != "keep" or reading.normalize != "keep"
        self._is_plain = len(self.fields) == 1 and not (chat or changes_text or self._list)
        self.only_key = self.fields[0] if self._is_plain and reading.errors != "skip" else None
        """Where nothing else is wanted of a record, and its bytes are known to be UTF-8."""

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
                except Unfit as unfit:
                    fault, way_out = unfit.bad
                    if way_out and self._reading.errors != "skip":
                        raise CorpusError(f"{place} {number}: {fault}. {way_out}") from None
                    self._on_drop(f"{place} {number}: {fault}")

    def _text(self, value: Any) -> bytes:
        if isinstance(value, BadRecord):
            raise Unfit(value)
        if not self._chat:
            return self._encoded(text_in(value, self.fields, self._reading.join))
        found = chat_in(value, self._named, self._reading.join)
        if isinstance(found, str):
            return self._encoded(found)
        return b"".join(self._encoded(text) + marker for text, marker in self._chat(found))

    def _encoded(self, text: str) -> bytes:
        if self._reading.errors == "replace":
            text = _SURROGATE.sub("\ufffd", text)
        try:
            return b"".join(tidied([text.encode()], self._reading))
        except UnicodeEncodeError as error:
            fault = (
                f"its text has a lone surrogate or an undecodable byte at position {error.start}"
            )
            raise Unfit(BadRecord(fault, "Pass --errors replace or --errors skip.")) from None
