"""Writes messages through a template, in full, and apart from the template's own specials."""

import json
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, count
from typing import Any, Literal, Self

from jinja2 import TemplateError
from jinja2.exceptions import SecurityError

from tokstage.chat.answers import AnswerFinder
from tokstage.chat.templates import ChatTemplate, template_for_tools, template_named
from tokstage.corpus.records import CALLS, ROLES, BadRecord, BadRecordError, Chat, Message
from tokstage.errors import OptionError, warn
from tokstage.text.chunks import COUNTED, UNCOUNTED, with_marks
from tokstage.vocabulary import Vocabulary

ChatMode = Literal["whole", "masked", "answers"]
"""`masked` puts what the assistant writes between `COUNTED` and `UNCOUNTED`. So does `answers`,
which also refuses a chat whose calls the template would lose."""

_ESCAPE = "\ufdd0"  # a noncharacter
_OPENING, _CLOSING = _ESCAPE + "(", _ESCAPE + ")"
_SWITCHES = {_OPENING: COUNTED, _CLOSING: UNCOUNTED}
_FIELDS_TO_WRITE = ("tools", "tool_calls", "function_call", "reasoning_content", "thinking")
Form = Callable[[Message], Any]
"""Gives a message's content."""

_FORMS: list[Form] = [
    lambda message: message.fields.get("content", ""),
    lambda message: message.text,
    lambda message: [{"type": "text", "text": message.text}],
]
_AS_TEXT = 1  # of the forms
_MARK = "73{}9104"  # digits, which no filter changes
_PARTS_AS_CODE = re.compile(r"""text\\?['"]: ?\\?['"]""" + _MARK.format(r"\d+"))
_WORD = re.compile(r"\w+")
_STAND_IN = re.compile(f"{_ESCAPE}([\U000f0000-\U0010ffff])")
_MOST_OUTLINES = 4096


class ChatFormat:
    """A template with a tokenizer's specials, which writes chats for the encoder."""

    def __init__(
        self, templates: Iterable[ChatTemplate], specials: Sequence[str], mode: ChatMode
    ) -> None:
        """A second template is for the chats that have tools."""
        self.specials = specials
        self._renderers = [_Renderer(each, specials, mode) for each in templates]

    @classmethod
    def named(cls, name: str, vocabulary: Vocabulary, mode: ChatMode = "whole") -> Self:
        templates = template_named(name, vocabulary), template_for_tools(name, vocabulary)
        return cls(filter(None, templates), list(vocabulary.spellable_specials), mode)

    @property
    def sources(self) -> dict[str, str]:
        names = zip(("chat_template", "tool_use_template"), self._renderers, strict=False)
        return {name: each.template.source for name, each in names}

    def __call__(self, chat: Chat) -> Iterator[tuple[str, bytes]]:
        """Each stretch of plain text, and the marker after it."""
        usual, *for_tools = self._renderers
        if for_tools and chat.tools is not None:
            return for_tools[0].write(chat)
        return usual.write(chat._replace(tools=chat.tools or None))


class _Renderer:
    def __init__(self, template: ChatTemplate, specials: Sequence[str], mode: ChatMode) -> None:
        self.template, self._specials, self._mode = template, specials, mode
        self._forms, self._escaper = MessageForms(template), SpecialEscaper(specials, _SWITCHES)
        self._unwritten = [name for name in _FIELDS_TO_WRITE if name not in template.source]

    def write(self, chat: Chat) -> Iterator[tuple[str, bytes]]:
        if self._mode != "whole":
            self._require_known_roles(chat)
        if self._mode == "answers":
            self._require_calls(chat)
        messages = self._escaper.escape(self._forms.messages_of(chat))
        variables = {"tools": self._escaper.escape(chat.tools)}
        try:
            marks = ("", "") if self._mode == "whole" else (_OPENING, _CLOSING)
            rendered = self.template.render(messages, generation_marks=marks, **variables)
            self._forms.require_words(chat.messages, self._escaper.unescaped(rendered))
            self._warn_of_losses(messages, variables)
            if self._mode != "whole":
                rendered = _CLOSING + self._with_switches(messages, variables, rendered)
        except SecurityError as error:
            raise OptionError(
                f"The template {self.template.name} leaves Jinja's sandbox: {error}. Mend it."
            ) from None
        except TemplateError as error:
            raise BadRecordError(BadRecord(f"the template fails on it ({error})")) from None
        return (
            (text, _SWITCHES.get(marker) or (with_marks(marker) if marker else b""))
            for text, marker in self._escaper.split(rendered)
        )

    def _require_known_roles(self, chat: Chat) -> None:
        """Any other might be the assistant's, and nothing that it says would count."""
        for role in (message.fields["role"] for message in chat.messages):
            if role not in ROLES:
                fault = f"tokstage cannot tell whether the role {role[:40]!r} is the assistant"
                way_out = "Rename it to system, user, assistant or tool, or pass --errors skip."
                raise BadRecordError(BadRecord(fault, way_out))

    def _require_calls(self, chat: Chat) -> None:
        """Or the model would learn to answer with nothing."""
        for name in (CALLS, "function_call"):
            if name not in self.template.source and any(m.fields.get(name) for m in chat.messages):
                fault = f"the template {self.template.name} leaves out the field {name}"
                way_out = f"Give --chat-template chatml, which writes {CALLS}, or a file."
                raise BadRecordError(BadRecord(fault, way_out))

    def _warn_of_losses(self, messages: list[Any], variables: dict[str, Any]) -> None:
        given = {key for each in (variables, *messages) for key, value in each.items() if value}
        for name in self._unwritten:
            if name in given:
                self._unwritten = [each for each in self._unwritten if each != name]
                warn(
                    f"The template {self.template.name} leaves out the field {name}, so no model "
                    "will see it."
                )

    def _with_switches(self, messages: list[Any], variables: dict[str, Any], whole: str) -> str:
        if self.template.marks_generation:
            return whole
        parts, done = list[str](), 0
        for start, end in self._answers.spans(messages, variables, whole):
            parts += whole[done:start], _OPENING, whole[start:end], "" if end is None else _CLOSING
            done = len(whole) if end is None else end
        return "".join([*parts, whole[done:]])

    @cached_property
    def _answers(self) -> AnswerFinder:
        return AnswerFinder(self.template, self._specials)


class SpecialEscaper:
    """Keeps a message that spells a special apart from the specials that a template writes.

    >>> escaper = SpecialEscaper(["<s>"])
    >>> list(escaper.split("<s>" + escaper.escape("a <s>")))
    [('', '<s>'), ('a <s>', '')]
    """

    def __init__(self, specials: Collection[str], markers: Collection[str] = ()) -> None:
        """It also splits at `markers`, which no escaped text can spell."""
        self._texts = [*sorted(specials, key=len, reverse=True), _ESCAPE]
        self._specials = re.compile("|".join(map(re.escape, [*markers, *self._texts[:-1]])))
        self._to_escape = re.compile("|".join(map(re.escape, self._texts)))
        self._first_characters = {text[0] for text in self._texts}

    def escape(self, value: Any) -> Any:
        """Of a string, or of all that a list or a dictionary holds."""
        if isinstance(value, str):
            is_plain = not any(map(value.__contains__, self._first_characters))
            return value if is_plain else self._to_escape.sub(self._stand_in, value)
        if isinstance(value, dict | Mapping):
            return {self.escape(key): self.escape(item) for key, item in value.items()}
        return list(map(self.escape, value)) if isinstance(value, list | tuple) else value

    def split(self, rendered: str) -> Iterator[tuple[str, str]]:
        """Each stretch of plain text, unescaped, and the special after it, if any."""
        start = 0
        for special in self._specials.finditer(rendered):
            yield self.unescaped(rendered[start : special.start()]), special[0]
            start = special.end()
        yield self.unescaped(rendered[start:]), ""

    def places_in(self, text: str) -> list[int]:
        """For each position of a text, and for its end, where that is once it is escaped."""
        widths = [1] * len(text)
        for found in self._to_escape.finditer(text):
            widths[found.start() : found.end()] = [2] + [0] * (len(found[0]) - 1)
        return [0, *accumulate(widths)]

    def _stand_in(self, found: re.Match[str]) -> str:
        return _ESCAPE + chr(0xF0000 + self._texts.index(found[0]))  # for private use

    def unescaped(self, text: str) -> str:
        if _ESCAPE not in text:
            return text
        return _STAND_IN.sub(lambda found: self._texts[ord(found[1]) - 0xF0000], text)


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
            raise BadRecordError(form)
        return [self._in_form(message, _FORMS[form]) for message in chat.messages]

    def require_words(self, messages: Sequence[Message], rendered: str) -> None:
        """For a template that goes by what a message says."""
        for message in messages:
            start = _said(message)[:80]
            if (first := _WORD.search(start)) and first[0] not in rendered:
                folded = rendered.casefold()
                if not any(word.casefold() in folded for word in _WORD.findall(start)):
                    raise BadRecordError(self._left_out(message))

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
        return fault or _AS_TEXT  # the template will say what it cannot do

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
