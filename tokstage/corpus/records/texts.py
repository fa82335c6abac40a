"""Turns records into documents, and deals with the bad ones as `--errors` says."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, Protocol

from tokstage.corpus.decoding import tidied
from tokstage.corpus.records.fields import Message, Unfit, messages_in, text_in
from tokstage.corpus.records.record import BadRecord, Records
from tokstage.errors import CorpusError
from tokstage.options import DEFAULT_FIELD, Reading
from tokstage.text.partition import with_marks

OnDrop = Callable[[str], None]

_SURROGATE = re.compile("[\ud800-\udfff]")


class Chat(Protocol):
    def __call__(self, messages: list[Message], /) -> Iterable[tuple[str, str]]:
        """Each stretch of plain text and the special after it, if any. May raise `Unfit`."""


class RecordReader:
    def __init__(self, reading: Reading, chat: Chat | None, on_drop: OnDrop) -> None:
        self._reading, self._chat, self._on_drop = reading, chat, on_drop
        self.fields = reading.field or (DEFAULT_FIELD,)
        changes_text = reading.newlines != "keep" or reading.normalize != "keep"
        self._is_plain = len(self.fields) == 1 and not chat and not changes_text

    def texts(self, place: str, records: Records) -> list[bytes]:
        """`place` is the file and the word for its numbers, as in `a.csv, line`."""
        if self._is_plain:
            (field,) = self.fields
            with suppress(AttributeError, KeyError, TypeError, UnicodeEncodeError):
                return [value[field].encode() for value in records.values]
        return list(self._one_by_one(place, records))

    def _one_by_one(self, place: str, records: Records) -> Iterator[bytes]:
        for number, value in zip(*records, strict=True):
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
        stretches = self._chat(messages_in(value, self.fields, self._reading.join))
        return b"".join(
            self._encoded(text) + (with_marks(special) if special else b"")
            for text, special in stretches
        )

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
