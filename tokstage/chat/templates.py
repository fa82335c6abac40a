"""Chat templates, as transformers writes them, rendered in Jinja's sandbox."""

import io
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes, pass_context
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tokstage.errors import OptionError
from tokstage.files import read_at_most
from tokstage.vocabulary import Vocabulary, templates_by_name

CHATML = r"""
{%- macro said(message) -%}
    {%- if message.content is string -%}
        {{ message.content }}
    {%- elif message.content -%}
        {{ message.content | map(attribute='text') | select | join('\n') }}
    {%- endif -%}
    {%- for call in message.tool_calls or [] -%}
        {%- set call = call.function or call -%}
        {{ '\n' if message.content or not loop.first }}
        {{- '<tool_call>\n{"name": ' ~ call.name | tojson ~ ', "arguments": ' }}
        {{- call.arguments if call.arguments is string else (call.arguments or {}) | tojson }}
        {{- '}\n</tool_call>' }}
    {%- endfor -%}
{%- endmacro -%}
{%- if tools -%}
    {{ '<|im_start|>system\n<tools>\n' }}
    {%- for tool in tools %}{{ tool | tojson ~ '\n' }}{% endfor -%}
    {{ '</tools><|im_end|>\n' }}
{%- endif -%}
{%- for message in messages -%}
    {{ '<|im_start|>' + message.role + '\n' }}
    {%- if message.role == 'assistant' -%}
        {% generation %}{{ said(message) }}<|im_end|>{% endgeneration %}
    {%- else -%}
        {{ said(message) }}<|im_end|>
    {%- endif -%}
    {{ '\n' }}
{%- endfor -%}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif -%}
""".strip()

# What the templates of published models mean as a special. `<think>` and its like may be text.
_LOOKS_SPECIAL = re.compile(r"<[|｜][^\s<>'\"]+[|｜]>|</?s>|<(?:start|end)_of_turn>|\[/?INST\]")
_ASKS = "add_generation_prompt"
_ANSWER = "The answer"
_SYSTEM_TURN = {"role": "system", "content": "a"}
_USER_TURN = {"role": "user", "content": "The question"}
_TOOL = {"name": "f", "description": "", "parameters": {"type": "object", "properties": {}}}
_LARGEST_TEMPLATE = 1 << 20


class ChatTemplate:
    def __init__(
        self,
        name: str,
        roles: Mapping[str, str],
        source: str | None = None,
        now: datetime | None = None,
    ) -> None:
        """`name` is `chatml` or a file. Its clock stands still, so that all workers write alike."""
        self.name, self._roles, self._now = name, roles, now or datetime.now().astimezone()
        self.source = source or (CHATML if name == "chatml" else read_template(Path(name)))
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols]
        )
        environment.filters["tojson"] = _as_json
        environment.globals |= {"raise_exception": _raise, "strftime_now": self._now.strftime}
        environment.globals |= {"tools": None, "documents": None, **roles}
        environment.globals |= {"add_generation_prompt": False, "generation_marks": ("", "")}
        try:
            self._template = environment.from_string(self.source)
        except TemplateError as error:
            line = getattr(error, "lineno", 1)
            raise OptionError(f"{name}, line {line}: not a Jinja template: {error}") from None

    def __reduce__(self) -> tuple[type["ChatTemplate"], tuple[object, ...]]:
        return ChatTemplate, (self.name, self._roles, self.source, self._now)

    def render(self, messages: Sequence[Mapping[str, Any]], **variables: Any) -> str:
        """Raises `TemplateError`, whatever went wrong inside."""
        try:
            return self._template.render(messages=messages, **variables)
        except TemplateError:
            raise
        except Exception as error:
            raise TemplateError(f"{type(error).__name__}: {error}") from error

    def own_texts(self) -> list[str]:
        """The strings in its source, of which it may write any, its dates, and two whole chats."""
        tree = self._template.environment.parse(self.source)
        texts = [node.data for node in tree.find_all(nodes.TemplateData)]
        texts += (node.value for node in tree.find_all(nodes.Const) if isinstance(node.value, str))
        if "strftime_now" in self.source:
            days = [datetime(2024, 1, 1) + timedelta(days) for days in range(366)]
            forms = [text for text in texts if "%" in text]
            texts += (lead + day.strftime(f) for f in forms for day in days for lead in ("", " "))
        turns = [{"role": role, "content": "a"} for role in ("system", "user", "assistant", "user")]
        for chat in (turns, turns[1:]):
            with suppress(TemplateError):
                texts.append(self.render(chat, add_generation_prompt=True))
        return texts

    @cached_property
    def takes_none(self) -> bool:
        """Whether an answer's content may be None, and is then not written as that word."""
        with suppress(TemplateError):
            return "None" not in self._trial_with({"role": "assistant", "content": None})
        return False

    @cached_property
    def takes_objects(self) -> bool:
        """Whether it writes a call's arguments from an object. A few templates need JSON text."""

        def writes_json(arguments: object) -> bool:
            function = {"name": "f", "arguments": arguments}
            call = {"id": "call00001", "function": function, "type": "function"}
            answer = {"role": "assistant", "content": None if self.takes_none else ""}
            with suppress(TemplateError):
                return "{'a'" not in self._trial_with(answer | {"tool_calls": [call]})
            return False

        return writes_json({"a": "b"}) or not writes_json('{"a": "b"}')

    @cached_property
    def marks_generation(self) -> bool:
        return bool(re.search(r"\{%[-+]?\s*generation\s*[-+]?%\}", self.source))

    @cached_property
    def opens_an_answer(self) -> bool:
        """Whether a prompt ends where the assistant begins to write, and not before its name."""
        question = self._trial().rpartition(_ANSWER)[0].rpartition(_USER_TURN["content"])[2]
        return "add_generation_prompt" in self.source or not re.search(
            r"(?i)\b(assistant|model)\b", question
        )

    @cached_property
    def has_a_fixed_prompt(self) -> bool:
        """Whether what `add_generation_prompt` adds can depend on no message."""
        tree = self._template.environment.parse(self.source)

        def names_in(*parts: nodes.Node) -> list[str]:
            holder = nodes.Template(list(parts))
            return [each.name for each in holder.find_all(nodes.Name) if each.ctx == "load"]

        branches = [each for each in tree.find_all(nodes.If) if _ASKS in names_in(each.test)]
        used = [name for each in branches for name in names_in(each)]
        is_only_tested = used.count(_ASKS) == names_in(tree).count(_ASKS)
        return is_only_tested and set(used) <= {_ASKS, *self._roles}

    def end_of_turn_among(self, specials: Iterable[str]) -> str:
        """The special that follows what the assistant says, if any."""
        return max(filter(self._after_an_answer.startswith, specials), key=len, default="")

    @cached_property
    def _after_an_answer(self) -> str:
        return self._trial().rpartition(_ANSWER)[2].lstrip()

    def require_specials(self, vocabulary: Vocabulary) -> None:
        """What a pretrained model's own template writes as text is text here too."""
        known = {*vocabulary.special_ids, *vocabulary.inherited}
        if own := templates_by_name(vocabulary.chat_template).get("default"):
            with suppress(OptionError):
                known.update(ChatTemplate("original", vocabulary.role_texts, own)._specials)
        if missing := [text for text in self._specials if text not in known]:
            flags = " ".join(f"--special '{text}'" for text in missing)
            raise OptionError(
                f"The template {self.name} needs specials that this vocabulary lacks. "
                f"Add them with: tokstage db extend {flags}"
            )

    @cached_property
    def _specials(self) -> list[str]:
        """A trial also finds those that it puts together, such as `'<|' + role + '|>'`."""
        code = re.sub(r"(?s)\{#.*?#\}", "", self.source)
        return list(dict.fromkeys(_LOOKS_SPECIAL.findall(self._trial() + code)))

    def _trial(self) -> str:
        try:
            return self._trial_with({"role": "assistant", "content": _ANSWER})
        except TemplateError as error:
            raise OptionError(
                f"The template {self.name} fails on a chat of two turns: {error}. Mend it."
            ) from None

    def _trial_with(self, answer: Mapping[str, Any]) -> str:
        """Some templates refuse a system message, and others demand one, or tools."""
        chat = [_USER_TURN, answer]
        try:
            return self.render(chat)
        except TemplateError:
            with suppress(TemplateError):
                return self.render([_SYSTEM_TURN, *chat])
            with suppress(TemplateError):
                return self.render(chat, tools=[{"type": "function", "function": _TOOL}])
            raise


def template_named(name: str, vocabulary: Vocabulary) -> ChatTemplate:
    """`chatml`, `original` or a file, once it is known to fit the vocabulary."""
    source = None
    if name == "original" and (vocabulary.inherited or not Path(name).exists()):
        source = templates_by_name(vocabulary.chat_template).get("default")
        if not source:
            raise OptionError(
                "This vocabulary adopted no chat template. Give --chat-template chatml, or a file."
            )
    template = ChatTemplate(name, vocabulary.role_texts, source)
    template.require_specials(vocabulary)
    return template


def template_for_tools(name: str, vocabulary: Vocabulary) -> ChatTemplate | None:
    """The second template of some models, which transformers takes for a chat that has tools."""
    if name != "original":
        return None
    source = templates_by_name(vocabulary.chat_template).get("tool_use")
    return ChatTemplate(f"{name} (tool_use)", vocabulary.role_texts, source) if source else None


class _Generation(Extension):
    """`{% generation %}` holds what the assistant writes, and gets the two `generation_marks`."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        next(parser.stream)
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.CallBlock(self.call_method("_marked"), [], [], body)

    @pass_context
    def _marked(self, context: Context, caller: Callable[[], str]) -> str:
        return caller().join(context["generation_marks"])


def read_template(path: Path) -> str:
    try:
        if (data := read_at_most(path, _LARGEST_TEMPLATE)) is None:
            raise OptionError(f"{path} is over 1 MiB, too large for a chat template.")
        source = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except OSError as error:
        raise OptionError(
            f"Cannot read the template {path}: {error.strerror}. Give chatml or a Jinja file."
        ) from None
    except UnicodeDecodeError:
        raise OptionError(f"The template {path} is not UTF-8. Save it as that.") from None
    if "messages" not in source or path.suffix.lower() == ".json":
        raise OptionError(f"{path} is not a chat template. Give a Jinja file that uses `messages`.")
    return source


def _as_json(value: object, ensure_ascii: bool = False, **keywords: Any) -> str:
    """Jinja's own filter would escape for HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **keywords)


def _raise(message: str) -> NoReturn:
    raise TemplateError(message)
