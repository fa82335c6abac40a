"""Chat templates, as transformers writes them, rendered in Jinja's sandbox."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tokstage.corpus.records.fields import Message, Unfit
from tokstage.corpus.records.record import BadRecord
from tokstage.errors import OptionError
from tokstage.vocabulary import Vocabulary

CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' }}"
    "{% if message['role'] == 'assistant' %}"
    "{% generation %}{{ message['content'] + '<|im_end|>' }}{% endgeneration %}"
    "{% else %}{{ message['content'] + '<|im_end|>' }}{% endif %}"
    "{{ '\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)

# What the templates of published models mean as a special. `<think>` and its like may be text.
_LOOKS_SPECIAL = re.compile(r"<[|｜][^\s<>'\"]+[|｜]>|</?s>|<(?:start|end)_of_turn>|\[/?INST\]")
_ANSWER = "The answer"
_TRIAL = [
    {"role": role, "content": content}
    for role, content in (("system", "a"), ("user", "b"), ("assistant", _ANSWER))
]
_LARGEST_TEMPLATE = 1 << 20
_SHIELD = "\ufdd0"  # a noncharacter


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
        try:
            self._template = environment.from_string(self.source)
        except TemplateError as error:
            line = getattr(error, "lineno", 1)
            raise OptionError(f"{name}, line {line}: not a Jinja template: {error}") from None

    def __reduce__(self) -> tuple[type["ChatTemplate"], tuple[object, ...]]:
        return ChatTemplate, (self.name, self._roles, self.source, self._now)

    def render(self, messages: Sequence[Mapping[str, Any]]) -> str:
        """Raises `TemplateError`, whatever went wrong inside."""
        try:
            return self._template.render(messages=messages, add_generation_prompt=False)
        except TemplateError:
            raise
        except Exception as error:
            raise TemplateError(f"{type(error).__name__}: {error}") from error

    def end_of_turn(self, vocabulary: Vocabulary) -> int | None:
        """The special that follows what the assistant says."""
        after = self._trial().rpartition(_ANSWER)[2].lstrip()
        specials = vocabulary.spellable_specials
        return specials.get(max(filter(after.startswith, specials), key=len, default=""))

    def require_specials(self, vocabulary: Vocabulary) -> None:
        known = vocabulary.original.ids if vocabulary.original else {}
        if missing := [
            t for t in self._specials if t not in vocabulary.special_ids and t not in known
        ]:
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
        """Some templates refuse a system message, and others demand one."""
        try:
            return self.render(_TRIAL[1:])
        except TemplateError as error:
            with suppress(TemplateError):
                return self.render(_TRIAL)
            raise OptionError(
                f"The template {self.name} fails on a chat of two turns: {error}. Mend it."
            ) from None


def template_named(name: str, vocabulary: Vocabulary) -> ChatTemplate:
    """`chatml`, `original` or a file, once it is known to fit the vocabulary."""
    source = None
    if name == "original" and (vocabulary.original or not Path(name).exists()):
        source = vocabulary.original.chat_template if vocabulary.original else None
        if not source:
            raise OptionError(
                "This vocabulary adopted no chat template. Give --chat-template chatml, or a file."
            )
    template = ChatTemplate(name, vocabulary.role_texts, source)
    template.require_specials(vocabulary)
    return template


class ChatFormat:
    """A template with a vocabulary's specials, which writes chats for the encoder."""

    def __init__(self, name: str, vocabulary: Vocabulary) -> None:
        self.template = template_named(name, vocabulary)
        self.specials = list(vocabulary.spellable_specials)
        self._shield = Shield(self.specials)

    def __call__(self, messages: list[Message]) -> Iterator[tuple[str, str]]:
        try:
            return self._shield.split(self.template.render(self._shield.cover(messages)))
        except SecurityError as error:
            raise OptionError(
                f"The template {self.template.name} leaves Jinja's sandbox: {error}. Mend it."
            ) from None
        except TemplateError as error:
            raise Unfit(BadRecord(f"the template fails on it ({error})")) from None


class Shield:
    """Keeps a message that spells a special apart from the specials that a template writes.

    >>> shield = Shield(["<s>"])
    >>> list(shield.split("<s>" + shield.cover("a <s>")))
    [('', '<s>'), ('a <s>', '')]
    """

    def __init__(self, specials: Collection[str]) -> None:
        self._texts = [*sorted(specials, key=len, reverse=True), _SHIELD]
        self._specials = re.compile("|".join(map(re.escape, self._texts[:-1])))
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
            yield self._uncovered(rendered[start : special.start()]), special[0]
            start = special.end()
        yield self._uncovered(rendered[start:]), ""

    def _stand_in(self, found: re.Match[str]) -> str:
        return _SHIELD + chr(0xF0000 + self._texts.index(found[0]))  # for private use

    def _uncovered(self, text: str) -> str:
        return re.sub(
            f"{_SHIELD}([\U000f0000-\U0010ffff])",
            lambda found: self._texts[ord(found[1]) - 0xF0000],
            text,
        )


class _Generation(Extension):
    """`{% generation %}` marks the assistant's text for transformers. Here it changes nothing."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def read_template(path: Path) -> str:
    try:
        if path.stat().st_size > _LARGEST_TEMPLATE:
            raise OptionError(f"{path} is over 1 MiB, too large for a chat template.")
        source = path.read_text(encoding="utf-8-sig")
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
