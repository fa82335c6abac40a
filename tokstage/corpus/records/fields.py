"""Finds a document's text or messages in a record."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from tokstage.corpus.records.record import BadRecord, key_for, missing_field
from tokstage.errors import OptionError
from tokstage.options import DEFAULT_FIELD

CHAT_FIELDS, TOOLS, CALLS = ("messages", "conversations", DEFAULT_FIELD), "tools", "tool_calls"
_MESSAGES_AS_TEXT = re.compile(r"""\s*\[\s*\{\s*["'](role|from|content|value)["']""")
ROLES = ("system", "developer", "user", "assistant", "tool", "function", "ipython", "observation")
_ROLE_SPELLED = {
    **{role: role for role in ROLES},
    **dict.fromkeys(["human", "prompter"], "user"),
    **dict.fromkeys(["model", "gpt", "chatgpt", "bot", "ai", "bard", "bing"], "assistant"),
}
_SHAREGPT_KEYS = {"from": "role", "value": "content"}


class Message(NamedTuple):
    fields: dict[str, Any]
    """As a template expects them, with at least a `role`."""
    text: str
    """Its content, with any parts joined."""


class Chat(NamedTuple):
    messages: list[Message]
    tools: Any


class Unfit(Exception):  # noqa: N818 - it never reaches a user
    def __init__(self, bad: BadRecord) -> None:
        self.bad = bad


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
    return parts[0][0], tuple(field for _, _, field in parts)


def items_of(record: Any, field: str) -> list[Any]:
    try:
        items = [record] if isinstance(record, BadRecord) else _value(record, field, field)
    except Unfit as unfit:
        return [unfit.bad]
    return items if isinstance(items, list) else [BadRecord(f"the field {field!r} is no list")]


def text_in(record: Any, fields: Sequence[str], join: str) -> str:
    """A string is its own text.

    >>> chat = [{"from": "human", "value": "Why?"}, {"from": "gpt", "value": "So."}]
    >>> text_in({"a": {"title": "Oxen"}, "b": None, "c": chat}, ["a.title", "b", "c"], " / ")
    'Oxen / Why? / So.'
    """
    parts = _parts(record, fields, join)
    return join.join(filter(None, (p if isinstance(p, str) else p.text for p in parts)))


def chat_in(record: Any, named: Sequence[str], join: str) -> Chat | str:
    """Its messages and tools. A record that has only text gives that."""
    fields = named or CHAT_FIELDS
    if isinstance(record, dict):
        held = [field for field in (*fields, DEFAULT_FIELD) if _holds(record, field)]
        fields = [field for field in held if field in named] or held[:1] or fields
    parts = list(filter(None, _parts(record, fields, join)))
    messages = [part for part in parts if isinstance(part, Message)]
    if messages and len(messages) == len(parts):
        return Chat(list(map(_with_calls, messages)), _parsed(record, TOOLS))
    text = "" if messages else text_in(record, fields, join)
    is_plain = len(named) > 1 or list(fields) == [DEFAULT_FIELD]
    if parts and text and is_plain and not _MESSAGES_AS_TEXT.match(text):
        return text
    fault = "it holds text where the template needs messages" if parts else "it has no message"
    raise Unfit(BadRecord(fault, "Name a --field of messages, or pass --errors skip."))


def _holds(record: dict[str, Any], field: str) -> bool:
    try:
        return _value(record, field, field) is not None
    except Unfit:
        return False


def _with_calls(message: Message) -> Message:
    """Templates take the field for a sign of a call, even if it is empty."""
    if CALLS not in message.fields:
        return message
    others = {key: value for key, value in message.fields.items() if key != CALLS}
    calls = _parsed(message.fields, CALLS)
    return message._replace(fields=others | {CALLS: calls} if calls else others)


def _parsed(holder: dict[str, Any], field: str) -> Any:
    """Many data sets keep tools and calls as JSON text."""
    value = holder.get(field)
    try:
        return json.loads(value or "null") if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise Unfit(BadRecord(f"the field {field!r} is text, and not JSON")) from None


def _parts(record: Any, fields: Sequence[str], join: str) -> list[str | Message]:
    if isinstance(record, str):
        return [record]
    if not isinstance(record, dict):
        raise _not_text("the record", record)
    values = [(field, _value(record, field, field)) for field in fields]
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


def _value(holder: Any, path: str, field: str) -> Any:
    """`a.b` is the field `b` of `a`, or of each item of `a`."""
    if not path or holder is None:
        return holder
    if isinstance(holder, list):
        return [_value(item, path, field) for item in holder]
    if not isinstance(holder, dict):
        raise Unfit(missing_field(field, ()))
    first, _, rest = (path, "", "") if key_for(path, holder) is not None else path.partition(".")
    if (key := key_for(first, holder)) is None:
        raise Unfit(missing_field(field, holder))
    return _value(holder[key], rest, field)


def _message(item: dict[str, Any], subject: str, join: str) -> Message:
    """A table gives every message the keys of all, so a null key is as good as none."""
    message = {_SHAREGPT_KEYS.get(k, k): value for k, value in item.items() if value is not None}
    role, content = message.get("role"), message.get("content", "")
    if not isinstance(role, str) or not {"content", "value", CALLS} & item.keys():
        fault = f"{subject} is no message, which has `role` and `content`, or `from` and `value`"
        raise Unfit(BadRecord(fault))
    role = _ROLE_SPELLED.get(role.strip().casefold(), role)
    parts = content if isinstance(content, list) else [content]
    texts = (_text(_unwrapped(part), f"the content of {subject}") for part in parts)
    text = join.join(filter(None, texts))
    if "content" in item and "content" not in message:
        message["content"] = None
    elif isinstance(content, list):
        is_as_given = join == "\n" and all(isinstance(part, dict) for part in content)
        message["content"] = content if is_as_given else text
    return Message(message | {"role": role}, text)


def _unwrapped(part: Any) -> Any:
    is_text = isinstance(part, dict) and part.get("type") in (
        None,
        "text",
        "input_text",
        "output_text",
    )
    return part.get("text", part) if is_text else part


def _text(value: Any, subject: str) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if not isinstance(value, str):
        raise _not_text(subject, value)
    return value


def _not_text(subject: str, value: Any) -> Unfit:
    kind = "null" if value is None else f"of type {type(value).__name__}"
    return Unfit(BadRecord(f"{subject} is {kind}, not text"))
