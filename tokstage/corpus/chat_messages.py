"""Gives a template each message in a form that it writes in full."""

import json
import re
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from jinja2 import TemplateError

from tokstage.corpus.chat_templates import ChatTemplate
from tokstage.corpus.records.fields import CALLS, Chat, Message, Unfit
from tokstage.corpus.records.record import BadRecord

Form = Callable[[Message], Any]
"""Gives a message's content."""

_FORMS: list[Form] = [
    lambda message: message.fields.get("content", ""),
    lambda message: message.text,
    lambda message: [{"type": "text", "text": message.text}],
]
_MARK = "73{}9104"  # digits, which no filter changes
_PARTS_AS_CODE = re.compile(r"""text\\?['"]: ?\\?['"]""" + _MARK.format(r"\d+"))
_MOST_OUTLINES = 4096


class MessageForms:
    """Templates differ in whether they take content as text or as a list of parts.

    Given the wrong form, many write nothing. So each outline of a chat is tried once, with a mark
    in place of each text.
    """

    def __init__(self, template: ChatTemplate) -> None:
        self._template, self._by_outline = template, dict[Hashable, int | BadRecord]()

    def messages_of(self, chat: Chat) -> list[dict[str, Any]]:
        outline = bool(chat.tools), *map(_outline, chat.messages)
        if (form := self._by_outline.get(outline)) is None:
            form = self._first_that_fits(chat)
            if len(self._by_outline) < _MOST_OUTLINES:
                self._by_outline[outline] = form
        if isinstance(form, BadRecord):
            raise Unfit(form)
        return [self._in_form(message, _FORMS[form]) for message in chat.messages]

    def require_words(self, messages: Sequence[Message], rendered: str) -> None:
        """For a template that goes by what a message says."""
        for message in messages:
            words = re.findall(r"\w+", _said(message)[:80])
            if words and words[0] not in rendered:
                folded = rendered.casefold()
                if not any(word.casefold() in folded for word in words):
                    raise Unfit(self._left_out(message))

    def _first_that_fits(self, chat: Chat) -> int | BadRecord:
        marks = map(_MARK.format, count())
        marked = [_marked(message, marks.__next__) for message in chat.messages]
        fault = None
        for number, form in enumerate(_FORMS):
            messages = [self._in_form(message, form) for message in marked]
            with suppress(TemplateError):
                rendered = self._template.render(messages, tools=chat.tools)
                if _PARTS_AS_CODE.search(rendered):
                    continue
                lost = [m for m in marked if not all(w in rendered for w in m.text.split())]
                if not lost:
                    return number
                fault = fault or self._left_out(lost[0])
        return fault or 1  # the template will say what it cannot do

    def _left_out(self, message: Message) -> BadRecord:
        return BadRecord(
            f"the template {self._template.name} leaves out what the role "
            f"{message.fields['role']!r} says",
            "Use another --chat-template, move those words, or pass --errors skip.",
        )

    def _in_form(self, message: Message, form: Form) -> dict[str, Any]:
        is_none = message.fields.get("content") is None and self._template.takes_none
        fields = message.fields if is_none else message.fields | {"content": form(message) or ""}
        return _with_objects(fields) if self._template.takes_objects else fields


def _said(message: Message) -> str:
    """Without its reasoning, which a template may leave out."""
    return message.text.rpartition("</think>")[2].strip()


def _outline(message: Message) -> Hashable:
    content = message.fields.get("content")
    parts = content if isinstance(content, list) else ()
    return (
        message.fields["role"],
        bool(_said(message)),
        *(key for key, value in message.fields.items() if value),
        *((part.get("type"), bool(part.get("text"))) for part in parts),
    )


def _marked(message: Message, next_mark: Callable[[], str]) -> Message:
    content = message.fields.get("content")
    if not _said(message):
        return message._replace(text="")
    if not isinstance(content, list):
        return Message(message.fields | {"content": (mark := next_mark())}, mark)
    parts = [part | {"text": next_mark()} if part.get("text") else part for part in content]
    return Message(message.fields | {"content": parts}, " ".join(part["text"] for part in parts))


def _with_objects(fields: dict[str, Any]) -> dict[str, Any]:
    """An API gives a call's arguments as JSON text, and a server parses that for the template."""

    def parsed(call: Any) -> Any:
        if isinstance(call, dict) and isinstance(call.get("function"), dict):
            return call | {"function": parsed(call["function"])}
        if isinstance(call, dict) and isinstance(text := call.get("arguments"), str):
            with suppress(ValueError, RecursionError):  # some tools take code or plain text
                if isinstance(arguments := json.loads(text or "{}"), dict):
                    return call | {"arguments": arguments}
        return call

    if isinstance(fields.get(CALLS), list):
        return fields | {CALLS: list(map(parsed, fields[CALLS]))}
    if "function_call" in fields:
        return fields | {"function_call": parsed(fields["function_call"])}
    return fields
