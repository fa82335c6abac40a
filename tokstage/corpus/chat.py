"""Writes chats through a template, with its specials kept apart from what the messages spell."""

import re
import warnings
from collections.abc import Collection, Iterator, Mapping
from itertools import accumulate
from typing import Any

from jinja2 import TemplateError
from jinja2.exceptions import SecurityError

from tokstage.callers import first_frame_outside
from tokstage.corpus.chat_messages import MessageForms
from tokstage.corpus.chat_templates import ChatTemplate, template_for_tools, template_named
from tokstage.corpus.records.fields import ROLES, Chat, Unfit
from tokstage.corpus.records.record import BadRecord
from tokstage.errors import OptionError
from tokstage.text.partition import COUNTED, UNCOUNTED, with_marks
from tokstage.vocabulary import Vocabulary

_SHIELD = "\ufdd0"  # a noncharacter
_OPENING, _CLOSING = _SHIELD + "(", _SHIELD + ")"
_SWITCHES = {_OPENING: COUNTED, _CLOSING: UNCOUNTED}
_FIELDS_TO_WRITE = ("tools", "tool_calls", "function_call", "reasoning_content", "thinking")


class ChatFormat:
    """A template with a vocabulary's specials, which writes chats for the encoder."""

    def __init__(self, name: str, vocabulary: Vocabulary, is_masked: bool = False) -> None:
        """With `is_masked`, what the assistant writes stands between `COUNTED` and `UNCOUNTED`."""
        self.specials = list(vocabulary.spellable_specials)
        templates = template_named(name, vocabulary), template_for_tools(name, vocabulary)
        self._writers = [_Writer(each, self.specials, is_masked) for each in templates if each]

    @property
    def sources(self) -> dict[str, str]:
        """Of its templates, by their names in a manifest."""
        names = "chat_template", "tool_use_template"
        return {n: each.template.source for n, each in zip(names, self._writers, strict=False)}

    def __call__(self, chat: Chat) -> Iterator[tuple[str, bytes]]:
        """Each stretch of plain text, and the marker after it."""
        usual, *for_tools = self._writers
        if for_tools and chat.tools is not None:
            return for_tools[0].write(chat)
        return usual.write(chat._replace(tools=chat.tools or None))


class _Writer:
    def __init__(self, template: ChatTemplate, specials: list[str], is_masked: bool) -> None:
        self.template, self._specials, self._is_masked = template, specials, is_masked
        self._forms, self._shield = MessageForms(template), Shield(specials, _SWITCHES)
        self._warned = set[str]()

    def write(self, chat: Chat) -> Iterator[tuple[str, bytes]]:
        if self._is_masked:
            self._require_known_roles(chat)
        messages = self._shield.cover(self._forms.messages_of(chat))
        variables = {"tools": self._shield.cover(chat.tools)}
        try:
            rendered = self.template.render(messages, **variables)
            self._forms.require_words(chat.messages, self._shield.uncovered(rendered))
            self._warn_of_losses(messages, variables)
            if self._is_masked:
                rendered = _CLOSING + self._with_switches(messages, variables, rendered)
        except SecurityError as error:
            raise OptionError(
                f"The template {self.template.name} leaves Jinja's sandbox: {error}. Mend it."
            ) from None
        except TemplateError as error:
            raise Unfit(BadRecord(f"the template fails on it ({error})")) from None
        return (
            (text, _SWITCHES.get(marker) or (with_marks(marker) if marker else b""))
            for text, marker in self._shield.split(rendered)
        )

    def _require_known_roles(self, chat: Chat) -> None:
        """Any other might be the assistant's, and nothing that it says would count."""
        for role in (message.fields["role"] for message in chat.messages):
            if role not in ROLES:
                fault = f"--loss-mask cannot tell whether the role {role[:40]!r} is the assistant"
                way_out = "Rename it to system, user, assistant or tool, or pass --errors skip."
                raise Unfit(BadRecord(fault, way_out))

    def _warn_of_losses(self, messages: list[Any], variables: dict[str, Any]) -> None:
        for name in _FIELDS_TO_WRITE:
            is_given = any(each.get(name) for each in (variables, *messages))
            if is_given and name not in self._warned and name not in self.template.source:
                self._warned.add(name)
                warnings.warn(
                    f"The template {self.template.name} leaves out the field {name}, so no model "
                    "will see it.",
                    stacklevel=first_frame_outside(),
                )

    def _with_switches(self, messages: list[Any], variables: dict[str, Any], whole: str) -> str:
        if self.template.marks_generation:
            return self.template.render(messages, generation_marks=list(_SWITCHES), **variables)
        parts, done = list[str](), 0
        for at in (n for n, message in enumerate(messages) if message["role"] == "assistant"):
            prompt = self.template.render(messages[:at], add_generation_prompt=True, **variables)
            turn = self.template.render(messages[: at + 1], **variables)
            answer = self._up_to_its_end(turn[len(prompt) :])
            content = messages[at].get("content")
            start = content.strip()[:1] if isinstance(content, str) else ""
            if not (
                whole.startswith(prompt + answer)
                and answer.lstrip().startswith(start)
                and len(prompt) >= done
            ):
                raise OptionError(
                    f"--loss-mask cannot tell what the assistant writes: under "
                    f"{self.template.name}, an answer does not follow its prompt as it is. "
                    "In a copy, put {% generation %} and {% endgeneration %} around each answer "
                    "and its end."
                )
            parts += whole[done : len(prompt)], _OPENING, answer, _CLOSING
            done = len(prompt) + len(answer)
        return "".join([*parts, whole[done:]])

    def _up_to_its_end(self, turn: str) -> str:
        """Without what follows the special that ends it."""
        end = self.template.end_of_turn_among(self._specials)
        return "".join(turn.partition(end)[:2]) if end else turn


class Shield:
    """Keeps a message that spells a special apart from the specials that a template writes.

    >>> shield = Shield(["<s>"])
    >>> list(shield.split("<s>" + shield.cover("a <s>")))
    [('', '<s>'), ('a <s>', '')]
    """

    def __init__(self, specials: Collection[str], markers: Collection[str] = ()) -> None:
        """It also splits at `markers`, which no covered text can spell."""
        self._texts = [*sorted(specials, key=len, reverse=True), _SHIELD]
        self._specials = re.compile("|".join(map(re.escape, [*markers, *self._texts[:-1]])))
        self._to_cover = re.compile("|".join(map(re.escape, self._texts)))

    def cover(self, value: Any) -> Any:
        """Of a string, or of all that a list or a dictionary holds."""
        if isinstance(value, str):
            return self._to_cover.sub(self._stand_in, value)
        if isinstance(value, Mapping):
            return {self.cover(key): self.cover(item) for key, item in value.items()}
        return list(map(self.cover, value)) if isinstance(value, list | tuple) else value

    def split(self, rendered: str) -> Iterator[tuple[str, str]]:
        """Each stretch of plain text, uncovered, and the special after it, if any."""
        start = 0
        for special in self._specials.finditer(rendered):
            yield self.uncovered(rendered[start : special.start()]), special[0]
            start = special.end()
        yield self.uncovered(rendered[start:]), ""

    def places_in(self, text: str) -> list[int]:
        """For each position of a text, and for its end, where that is once it is covered."""
        widths = [1] * len(text)
        for found in self._to_cover.finditer(text):
            widths[found.start() : found.end()] = [2] + [0] * (len(found[0]) - 1)
        return [0, *accumulate(widths)]

    def _stand_in(self, found: re.Match[str]) -> str:
        return _SHIELD + chr(0xF0000 + self._texts.index(found[0]))  # for private use

    def uncovered(self, text: str) -> str:
        return re.sub(
            f"{_SHIELD}([\U000f0000-\U0010ffff])",
            lambda found: self._texts[ord(found[1]) - 0xF0000],
            text,
        )
