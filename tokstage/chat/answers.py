"""Finds what the assistant writes in a rendered chat, where the template does not mark that.

An answer starts where its prompt ends, and takes in the special that ends it. Many templates write
a turn differently once it is no longer the last. Then a mark in each message shows where it went.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

from tokstage.chat.templates import ChatTemplate
from tokstage.corpus.records import CALLS
from tokstage.errors import OptionError

Render = Callable[..., str]
"""Takes messages, and may take `add_generation_prompt`."""

_MARK = "58{}3706"  # digits, which no filter changes
_MARKS = re.compile(_MARK.format(r"\d{6}"))


class AnswerFinder:
    def __init__(self, template: ChatTemplate, specials: Sequence[str]) -> None:
        self._template, self._end = template, template.end_of_turn_among(specials)
        special = "|".join(map(re.escape, sorted(specials, key=len, reverse=True)))
        self._special = re.compile(special)
        self._pieces = re.compile(rf"(?s){special}|<[^<>\s]*>|\w+|.")

    def spans(
        self, messages: list[Any], render: Render, whole: str
    ) -> Iterator[tuple[int, int | None]]:
        """The start and the end of each answer in `whole`.

        Under a template with no special to end a turn, the model stops by writing the one that
        comes next. After the last turn that is the end of the text, and the answer's end is None.
        """
        marked, done = _MarkedChat(messages, render), 0
        for at in (n for n, message in enumerate(messages) if message["role"] == "assistant"):
            prompt = render(messages[:at], add_generation_prompt=True)
            turn = render(messages[: at + 1])
            start, end = len(prompt), len(prompt) + len(self._to_its_end(turn[len(prompt) :]))
            if not (turn.startswith(prompt) and whole.startswith(turn[:end])):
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
