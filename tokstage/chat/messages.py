"""Reads a corpus as chats: the messages of each record, their roles and their tools."""

import heapq
import json
import re
import warnings
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from tokstage.corpus.reader import Batch, Dropped, Reader
from tokstage.corpus.records import (
    CALLS,
    CHAT_FIELDS,
    ROLES,
    TOOLS,
    BadRecord,
    BadRecordError,
    Chat,
    Message,
    contents_of,
    text_in,
    value_at,
)
from tokstage.corpus.sources import Corpus
from tokstage.errors import CorpusError, OptionError
from tokstage.options import DEFAULT_FIELD
from tokstage.text.chunks import COUNTED, SPECIAL_MARK, UNCOUNTED
from tokstage.vocabulary import Vocabulary

if TYPE_CHECKING:  # Jinja is slow to import
    from tokstage.chat.rendering import ChatFormat, ChatMode

_MESSAGES_AS_TEXT = re.compile(r"""\s*\[\s*\{\s*["'](role|from|content|value)["']""")
_ROLE_SPELLED = {
    **{role: role for role in ROLES},
    **dict.fromkeys(["human", "prompter"], "user"),
    **dict.fromkeys(["model", "gpt", "chatgpt", "bot", "ai", "bard", "bing"], "assistant"),
}


@dataclass(frozen=True)
class _ChatRecords:
    """A `ChatWriter`. A record that has only text passes as it is."""

    write: Callable[[Chat], Iterable[tuple[str, bytes]]]
    specials: Sequence[str]
    sources: Mapping[str, str]

    def __call__(
        self, record: Any, fields: Sequence[str], join: str
    ) -> Iterable[tuple[str, bytes]]:
        chat = _chat_in(record, fields, join)
        return [(chat, b"")] if isinstance(chat, str) else self.write(chat)


def with_chat(
    corpus: Corpus, template: str | None, vocabulary: Vocabulary, mode: "ChatMode" = "whole"
) -> Corpus:
    """The corpus with its chats as `template` writes them, if there is one."""
    if template is None:
        return corpus
    from tokstage.chat.rendering import ChatFormat

    return as_chats(corpus, ChatFormat.named(template, vocabulary, mode))


def as_chats(corpus: Corpus, chat: "ChatFormat") -> Corpus:
    _require_chats(corpus)
    return replace(corpus, chat=_ChatRecords(chat, chat.specials, chat.sources))


def _require_chats(corpus: Corpus) -> None:
    if corpus.reading.strip_markdown:
        raise OptionError("--strip-markdown would strip what --chat-template writes. Choose one.")
    if not _may_hold_a_chat(corpus):
        raise CorpusError(
            "The corpus is all plain text, and --chat-template needs messages. "
            "Leave it out, or pass --field or --input-format."
        )


class Turn(NamedTuple):
    prompt: str
    answer: str
    """Without its specials."""


def last_turns(
    corpus: Corpus, formats: Sequence["ChatFormat"], most: int
) -> tuple[list[list[Turn]], Dropped]:
    """For each format, the last answers of the same chats. Of too many, a sample by content."""

    def write(chat: Chat) -> list[tuple[str, bytes]]:
        if not any(message.fields["role"] == "assistant" for message in chat.messages):
            return []
        return [(json.dumps([_last_turn(each(chat)) for each in formats]), COUNTED)]

    _require_chats(corpus)
    reader = Reader(replace(corpus, chat=_ChatRecords(write, (), {})))
    written = (text for text in map(b"".join, reader.documents()) if text.endswith(COUNTED))
    sample = heapq.nsmallest(most, enumerate(written), key=lambda pair: zlib.crc32(pair[1]))
    if not sample:
        raise no_answers("a comparison")
    by_chat = [json.loads(text.removesuffix(COUNTED)) for _, text in sorted(sample)]
    return [[Turn(*turn) for turn in own] for own in zip(*by_chat, strict=True)], reader.dropped


def _last_turn(stretches: Iterable[tuple[str, bytes]]) -> Turn:
    whole, prompt, answer, state = "", "", "", UNCOUNTED
    for text, marker in stretches:
        answer += text if state == COUNTED else ""
        whole += text
        if marker == COUNTED:
            prompt, answer = whole, ""
        if marker in (COUNTED, UNCOUNTED):
            state = marker
        else:
            whole += marker.strip(SPECIAL_MARK).decode()
    return Turn(prompt, answer)


def no_answers(needer: str) -> CorpusError:
    return CorpusError(
        f"No chat has a message of the assistant, or all those are empty, and {needer} needs "
        "them. Add the answers, under the role assistant."
    )


def _may_hold_a_chat(corpus: Corpus) -> bool:
    """Looks at the start of each file of records, and only then further. A stream is not read."""
    chats: list[Chat] = []

    def note(chat: Chat) -> tuple[()]:
        chats.append(chat)
        return ()

    sources = [
        each for each in corpus.sources if (each.format or corpus.reading.field or "text") != "text"
    ]
    if any(source.size is None for source in sources):
        return True
    noting = replace(corpus, chat=_ChatRecords(note, (), {}))
    with warnings.catch_warnings(action="ignore"):  # they come again as it is read
        for batches in (1, None):
            for source in sources:
                for found in islice(Reader(noting).batches([source]), batches):
                    if chats or not isinstance(found, Batch):
                        break
                if chats:
                    return True
    return False


def _chat_in(record: Any, named: Sequence[str], join: str) -> Chat | str:
    """Its messages and tools. A record that has only text gives that."""
    fields = named or CHAT_FIELDS
    if isinstance(record, dict):
        held = [field for field in (*fields, DEFAULT_FIELD) if _holds(record, field)]
        fields = [field for field in held if field in named] or held[:1] or fields
    parts = list(filter(None, contents_of(record, fields, join)))
    messages = [part for part in parts if isinstance(part, Message)]
    if messages and len(messages) == len(parts):
        return Chat(list(map(_for_template, messages)), _parsed(record, TOOLS))
    text = "" if messages else text_in(record, fields, join)
    is_plain = len(named) > 1 or list(fields) == [DEFAULT_FIELD]
    if parts and text and is_plain and not _MESSAGES_AS_TEXT.match(text):
        return text
    fault = "it holds text where the template needs messages" if parts else "it has no message"
    raise BadRecordError(BadRecord(fault, "Name a --field of messages, or pass --errors skip."))


def _holds(record: dict[str, Any], field: str) -> bool:
    try:
        return value_at(record, field, field) is not None
    except BadRecordError:
        return False


def _for_template(message: Message) -> Message:
    """With its role's usual name. Templates take even an empty `CALLS` for a sign of a call."""
    fields = {key: value for key, value in message.fields.items() if key != CALLS}
    fields["role"] = _ROLE_SPELLED.get(fields["role"].strip().casefold(), fields["role"])
    calls = _parsed(message.fields, CALLS)
    return message._replace(fields=fields | {CALLS: calls} if calls else fields)


def _parsed(holder: dict[str, Any], field: str) -> Any:
    """Many data sets keep tools and calls as JSON text."""
    value = holder.get(field)
    try:
        return json.loads(value or "null") if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise BadRecordError(BadRecord(f"the field {field!r} is text, and not JSON")) from None
