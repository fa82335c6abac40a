"""Finds what the assistant writes in a rendered chat, where the template does not mark that.

An answer starts where its prompt ends, and takes in the special that ends it. Many templates write
a turn differently once it is no longer the last. Then a mark in each message shows where it went.

That takes two renderings for each answer, so most chats are instead matched with a layout that was
found once for their roles.
"""

import re
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from itertools import accumulate, chain
from typing import Any, NamedTuple, Self

from jinja2 import TemplateError

from tokstage.chat.templates import ChatTemplate
from tokstage.corpus.records import CALLS
from tokstage.errors import OptionError

Render = Callable[..., str]
"""Takes messages, and may take `add_generation_prompt`."""
Span = tuple[int, int | None]

_LAYOUTS_KEPT = 256
_MARK = "58{}3706"  # digits, which no filter changes
_MARKS = re.compile(_MARK.format(r"\d{6}"))


class AnswerFinder:
    def __init__(self, template: ChatTemplate, specials: Sequence[str]) -> None:
        self._template, self._end = template, template.end_of_turn_among(specials)
        special = "|".join(map(re.escape, sorted(specials, key=len, reverse=True)))
        self._special = re.compile(special)
        self._pieces = re.compile(rf"(?s){special}|<[^<>\s]*>|\w+|.")
        self._layout_of = lru_cache(_LAYOUTS_KEPT)(self._layout)

    def spans(self, messages: list[Any], variables: dict[str, Any], whole: str) -> Iterable[Span]:
        """The start and the end of each answer in `whole`.

        Under a template with no special to end a turn, the model stops by writing the one that
        comes next. After the last turn that is the end of the text, and the answer's end is None.
        """
        if (
            self._template.has_a_fixed_prompt
            and not any(variables.values())
            and all(map(_is_plain, messages))
        ):
            layout = self._layout_of(tuple([message["role"] for message in messages]))
            if layout and (spans := layout.spans_in(whole, [each["content"] for each in messages])):
                return spans
        return self._by_turns(messages, partial(self._template.render, **variables), whole)

    def _layout(self, roles: tuple[str, ...]) -> "_Layout | None":
        """None unless each message is written once, in order, and answers follow their prompts."""
        marks = [_MARK.format(f"{number:06}") for number in range(len(roles))]
        messages = [{"role": r, "content": mark} for r, mark in zip(roles, marks, strict=True)]
        try:
            whole = self._template.render(messages)
            spans = list(self._by_turns(messages, self._template.render, whole, may_mark=False))
        except (OptionError, TemplateError):
            return None
        return _Layout.of(whole, spans) if _MARKS.findall(whole) == marks else None

    def _by_turns(
        self, messages: list[Any], render: Render, whole: str, may_mark: bool = True
    ) -> Iterator[Span]:
        """Renders the chat up to each answer, and up to its end."""
        marked, done = _MarkedChat(messages, render), 0
        for at in (n for n, message in enumerate(messages) if message["role"] == "assistant"):
            prompt = render(messages[:at], add_generation_prompt=True)
            turn = render(messages[: at + 1])
            start, end = len(prompt), len(prompt) + len(self._to_its_end(turn[len(prompt) :]))
            if not (turn.startswith(prompt) and whole.startswith(turn[:end])):
                if not may_mark:
                    raise self._refusal()
                start, end = self._among_marks(marked, at, whole)
            if start < done or not self._template.opens_an_answer:
                raise self._refusal()
            if not self._end and (following := self._special.match(whole, end)):
                end = following.end()
            yield start, end if self._end or end < len(whole) else None
            done = end

    def _among_marks(self, chat: "_MarkedChat", at: int, unmarked: str) -> tuple[int, int]:
        if not at or _MARKS.sub("", chat.whole) != unmarked:
            raise self._refusal()
        prompt = chat.render(chat.messages[:at], add_generation_prompt=True)
        _, asked, opening = prompt.rpartition(chat.marks[at - 1])
        _, said, closing = chat.render(chat.messages[: at + 1]).rpartition(chat.marks[at])
        start, end = chat.places[at - 1], chat.places[at]
        if not (asked and said and start and end):
            raise self._refusal()
        start += self._shared(opening, chat.whole[start:])
        closing = self._to_its_end(closing)
        end += (shared := self._shared(closing, chat.whole[end:]))
        if shared < len(closing):  # an earlier turn may end in another special than the last
            if not (other := self._special.match(chat.whole, end)):
                raise self._refusal()
            end = other.end()
        return len(_MARKS.sub("", chat.whole[:start])), len(_MARKS.sub("", chat.whole[:end]))

    def _shared(self, first: str, second: str) -> int:
        """The length of their common start, which ends within no special, tag or word."""
        if second.startswith(first):
            return len(first)
        pairs = zip(self._pieces.finditer(first), self._pieces.finditer(second), strict=False)
        return next((own.start() for own, other in pairs if own[0] != other[0]), len(second))

    def _to_its_end(self, turn: str) -> str:
        """Without what follows the special that ends it."""
        return "".join(turn.partition(self._end)[:2]) if self._end else turn

    def _refusal(self) -> OptionError:
        return OptionError(
            f"tokstage cannot tell what the assistant writes: under {self._template.name}, an "
            "answer does not follow its prompt. In a copy, put {% generation %} and "
            "{% endgeneration %} around each answer and its end."
        )


def _is_plain(message: dict[str, Any]) -> bool:
    """Whether it is only a role and some text."""
    content = message.get("content")
    return len(message) == 2 and isinstance(content, str) and bool(content.strip())


class _Layout(NamedTuple):
    """What a template writes around the messages of any chat with the same roles."""

    frames: list[str]
    """Before each message, and after the last."""
    places: list[tuple[int, int] | None]
    """For the start and the end of each answer: a frame, and how far into that it lies."""

    @classmethod
    def of(cls, whole: str, spans: Iterable[Span]) -> Self:
        starts = [0, *(mark.end() for mark in _MARKS.finditer(whole))]

        def place(at: int) -> tuple[int, int]:
            frame = bisect(starts, at) - 1
            return frame, at - starts[frame]

        places = [None if at is None else place(at) for span in spans for at in span]
        return cls(_MARKS.split(whole), places)

    def spans_in(self, whole: str, texts: list[str]) -> list[Span] | None:
        """None if the template did more to these texts than strip them."""
        for said in (texts, map(str.strip, texts)):
            parts = [*chain.from_iterable(zip(self.frames, said, strict=False)), self.frames[-1]]
            if "".join(parts) == whole:
                starts = [0, *accumulate(map(len, parts))][::2]
                found: list[Any] = [at and starts[at[0]] + at[1] for at in self.places]
                return list(zip(found[::2], found[1::2], strict=True))
        return None


class _MarkedChat:
    """Equal messages get equal marks, since a template may compare them."""

    def __init__(self, messages: list[Any], render: Render) -> None:
        self._unmarked, self.render = messages, render

    @cached_property
    def marks(self) -> list[str]:
        return [_MARK.format(f"{self._unmarked.index(each):06}") for each in self._unmarked]

    @cached_property
    def messages(self) -> list[Any]:
        return list(map(_with_mark, self._unmarked, self.marks))

    @cached_property
    def whole(self) -> str:
        return self.render(self.messages)

    @cached_property
    def places(self) -> list[int]:
        """Where each mark ends in `whole`, or 0. A system message may be moved, or left out."""
        places, done = [], 0
        for message, mark in zip(self.messages, self.marks, strict=True):
            found = self.whole.find(mark, done)
            places.append(found + len(mark) if found >= 0 else 0)
            done = done if message["role"] in ("system", "developer") else max(done, places[-1])
        return places


def _with_mark(message: dict[str, Any], mark: str) -> dict[str, Any]:
    """After the name of its first call, or else after its last word."""
    if calls := message.get(CALLS):
        return message | {CALLS: [_named_with(calls[0], mark), *calls[1:]]}
    content = message.get("content") or ""
    if isinstance(content, list):
        *others, last = content
        return message | {
            "content": [*others, last | {"text": _ended(last.get("text") or "", mark)}]
        }
    return message | {"content": _ended(str(content), mark)}


def _named_with(call: dict[str, Any], mark: str) -> dict[str, Any]:
    if isinstance(call.get("function"), dict):
        return call | {"function": _named_with(call["function"], mark)}
    return call | {"name": f"{call.get('name', '')}{mark}"}


def _ended(text: str, mark: str) -> str:
    """Before a closing tag and white space, which a template may look for."""
    words = text.rstrip().removesuffix("</tool_response>").rstrip()
    return words + mark + text[len(words) :]
