"""How a group of options is declared, checked, and taken from keywords."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import Field, dataclass, field, fields
from typing import Any, Literal, Self, TypedDict, TypeVar, Unpack, get_args, get_origin

from tokstage.errors import OptionError

_LARGEST_NUMBER = 2**40

Topic = Literal["shape", "steering", "profile", "extension", "decoding"]


class Details(TypedDict, total=False):
    topic: Topic
    rule: Literal["travels", "stays"]
    """A store remembers it, as it does all of shape and steering. One that stays is in no file."""
    flag: str
    metavar: str
    least: int
    most: int
    escapes: bool
    show_default: bool
    keyword: str
    """Its type in Python, where that is wider than the field's."""
    usual: object
    """Of a shape: the rule where none is given or remembered."""
    if_free: object
    """Of a shape that --free lifts: the rule then."""


def option(default: Any, help: str, **details: Unpack[Details]) -> Any:
    if details.get("topic") in ("shape", "steering"):
        details.setdefault("rule", "travels")
    return field(default=default, metadata={"help": help, **details})


def bytes_in(size: str | int, flag: str) -> int:
    """MB and MiB alike are 2**20 bytes."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT]?)(?:I?B)?", str(size).strip().upper())
    count = int(float(found[1]) * 1024 ** " KMGT".index(found[2] or " ")) if found else 0
    if count < 1 << 20:
        raise OptionError(
            f"{flag} {size} is not a size of 1MB or more. Write it like 512MB or 4GB."
        )
    return count


def compiled(patterns: Iterable[str], flag: str) -> list[re.Pattern[str]]:
    try:
        found = list(map(re.compile, patterns))
    except (re.error, OverflowError, RecursionError) as error:
        source = getattr(error, "pattern", "")
        raise OptionError(
            f"{flag} {source!r} is no regular expression: {error}. Mend it."
        ) from None
    if boundless := [each.pattern for each in found if each.search("")]:
        raise OptionError(
            f"{flag} {boundless[0]!r} matches the empty text, and so every token. Use + in "
            "place of *."
        )
    return found


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Options:
    """Checks the choices and the least value of each field, and freezes lists."""

    given: frozenset[str] = field(default=frozenset(), compare=False, repr=False, kw_only=True)
    """The names that the caller gave a value, even if that is the default."""

    def __post_init__(self) -> None:
        for spec in self.specs():
            value, flag = getattr(self, spec.name), flag_of(spec.name)
            least = spec.metadata.get("least")
            if isinstance(value, os.PathLike):
                object.__setattr__(self, spec.name, value := os.fspath(value))
            if get_origin(spec.type) is tuple:
                items = (value,) if isinstance(value, str) else tuple(value or ())
                object.__setattr__(self, spec.name, items)
            elif get_origin(spec.type) is Literal and value not in get_args(spec.type):
                choices = " or ".join(get_args(spec.type))
                raise OptionError(f"{flag} must be {choices}, not {value!r}.")
            elif least is not None and value is not None:
                most = spec.metadata.get("most", _LARGEST_NUMBER)
                if not hasattr(value, "__index__") or not least <= value <= most:
                    bounds = f"from {least} to {'2**40' if most == _LARGEST_NUMBER else most}"
                    raise OptionError(f"{flag} must be a whole number {bounds}, not {value!r}.")
                object.__setattr__(self, spec.name, int(value))

    @classmethod
    def specs(cls, *topics: Topic) -> list["Field[Any]"]:
        """The options of these topics, or all."""
        options = (spec for spec in fields(cls) if spec.metadata)
        return [spec for spec in options if not topics or spec.metadata.get("topic") in topics]

    @classmethod
    def names(cls, *topics: Topic) -> tuple[str, ...]:
        return tuple(spec.name for spec in cls.specs(*topics))

    @classmethod
    def flag(cls, name: str) -> str:
        return str(cls.__dataclass_fields__[name].metadata.get("flag", flag_of(name))).split("/")[0]

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """They must all be its own."""
        return GivenOptions(keywords, cls)[cls]

    def values(self) -> dict[str, Any]:
        """As JSON would give them back."""
        values = ((name, getattr(self, name)) for name in self.names())
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values}

    def changed(self) -> dict[str, Any]:
        """Those that differ from their defaults."""
        names = {spec.name for spec in self.specs() if getattr(self, spec.name) != spec.default}
        return {name: value for name, value in self.values().items() if name in names}

    def stated(self) -> dict[str, Any]:
        """Also those that were given their default, unless that is nothing."""
        values = {name: getattr(self, name) for name in sorted(self.given)}
        return {name: v for name, v in values.items() if v not in (None, ())} | self.changed()


Group = TypeVar("Group", bound=Options)


class GivenOptions:
    """A function's `**options`, from which each group takes its own: `given[Reading]`."""

    def __init__(
        self, keywords: Mapping[str, Any], *groups: type[Options], without: Collection[str] = ()
    ) -> None:
        known = {name for group in groups for name in group.names() if name not in without}
        if unknown := [name for name in keywords if name not in known]:
            raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
        self._keywords = keywords

    def __getitem__(self, group: type[Group]) -> Group:
        own = {name: self._keywords[name] for name in group.names() if name in self._keywords}
        return group(**own, given=frozenset(own))
