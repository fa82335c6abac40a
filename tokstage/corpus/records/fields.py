"""Finds a document's text or messages in a record."""

from collections.abc import Sequence
from typing import Any

from tokstage.corpus.records.record import BadRecord, key_for, missing_field

Message = dict[str, Any]
"""At least a `role` and its `content`, both strings."""

_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant"}
_SHAREGPT_KEYS = {"from": "role", "value": "content"}


class Unfit(Exception):  # noqa: N818 - it never reaches a user
    def __init__(self, bad: BadRecord) -> None:
        self.bad = bad


def text_in(record: Any, fields: Sequence[str], join: str) -> str:
    """A string is its own text.

    >>> chat = [{"from": "human", "value": "Why?"}, {"from": "gpt", "value": "So."}]
    >>> text_in({"a": {"title": "Oxen"}, "b": None, "c": chat}, ["a.title", "b", "c"], " / ")
    'Oxen / Why? / So.'
    """
    parts = _parts(record, fields, join)
    return join.join(filter(None, (p if isinstance(p, str) else p["content"] for p in parts)))


def messages_in(record: Any, fields: Sequence[str], join: str) -> list[Message]:
    parts = list(filter(None, _parts(record, fields, join)))
    messages = [part for part in parts if isinstance(part, dict)]
    if len(messages) < len(parts) or not messages:
        fault = "it holds text where the template needs messages" if parts else "it has no message"
        raise Unfit(BadRecord(fault, "Name a --field of messages, or pass --errors skip."))
    return messages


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
        if isinstance(value, list):
            for number, item in enumerate(value, 1):
                subject = f"item {number} of {field!r}"
                if isinstance(item, dict):
                    parts.append(_message(item, subject, join))
                elif item is not None:
                    parts.append(_text(item, subject))
        elif value is not None:
            parts.append(_text(value, f"the field {field!r}"))
    return parts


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
    if not isinstance(role, str) or not {"content", "value", "tool_calls"} & item.keys():
        fault = f"{subject} is no message, which has `role` and `content`, or `from` and `value`"
        raise Unfit(BadRecord(fault))
    if item.get("role") is None:
        role = _SHAREGPT_ROLES.get(role, role)
    parts = content if isinstance(content, list) else [content]
    texts = (_text(_unwrapped(part), f"the content of {subject}") for part in parts)
    return message | {"role": role, "content": join.join(filter(None, texts))}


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
