"""The flags that commands share, those that come from the library's options, and `--config`."""

import functools
import inspect
import os
import re
from collections.abc import Callable
from dataclasses import Field
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from typer import Argument, Option

from tokstage.commands.error_handling import guarded
from tokstage.errors import OptionError
from tokstage.files import read_at_most
from tokstage.option_parsing import Options, flag_of
from tokstage.options import CHAT_TEMPLATE_HELP, CHAT_TEMPLATES, THREADS_HELP

DEFAULT_DB = Path("tokstage.db")

Db = Annotated[Path, Option("--db", envvar="TOKSTAGE_DB", metavar="FILE", help="The store.")]
At = Annotated[
    str | None,
    Option(
        "--at",
        metavar="VERSION",
        help="An older version: its number, its name or the start of its fingerprint.",
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print no progress, summary or advice.")]
Name = Annotated[str | None, Option("--name", metavar="TEXT", help="A name for the new version.")]
Note = Annotated[str | None, Option("--note", metavar="TEXT", help="A note on the new version.")]
Threads = Annotated[int | None, Option("--threads", metavar="N", help=THREADS_HELP)]
ChatTemplate = Annotated[str | None, Option(metavar=CHAT_TEMPLATES, help=CHAT_TEMPLATE_HELP)]
CORPUS_HELP = "Files and folders, or - for standard input."
CorpusPaths = Annotated[list[str], Argument(metavar="CORPUS...", help=CORPUS_HELP)]

Command = Callable[..., None]
_PATHS = ("corpus", "db", "out", "keep", "counts", "token_file", "chat_template", "remap")
_NO_PATHS = {"corpus": ("-",), "chat_template": ("chatml", "original")}
_LARGEST_FILE = 16 << 20


def with_options(
    *groups: type[Options], without: tuple[str, ...] = (), only: tuple[str, ...] = ()
) -> Callable[[Command], Command]:
    """Gives a command one flag for each field of `groups`. Those given arrive in `**options`."""
    specs = [spec for group in groups for spec in group.specs() if spec.name not in without]
    flags = [_parameter(spec) for spec in specs if spec.name in only or not only]
    context = inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(context: typer.Context, **values: Any) -> None:
            for flag in flags:
                if getattr(context.get_parameter_source(flag.name), "name", None) == "DEFAULT":
                    del values[flag.name]
            command(**values)

        own = inspect.signature(command).parameters.values()
        parameters = [*(each for each in own if each.kind is not each.VAR_KEYWORD), context, *flags]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def _unescaped(text: str | None) -> str | None:
    meanings = {"n": "\n", "r": "\r", "t": "\t", "0": "\0", "\\": "\\"}
    return text and re.sub(r"\\([nrt0\\])", lambda escape: meanings[escape[1]], text)


def _parameter(spec: "Field[Any]") -> inspect.Parameter:
    kind: Any = spec.type
    usual = "N" if "least" in spec.metadata else None if kind in (bool, bool | None) else "TEXT"
    default, metavar = spec.default, spec.metadata.get("metavar", usual)
    if get_origin(kind) is tuple:
        kind, default = list[str] | None, None
    elif get_origin(kind) is Literal:
        kind, metavar = str, "|".join(get_args(kind))
    elif {str, int} <= set(get_args(kind)):
        kind = str | None
    flag = spec.metadata.get("flag", flag_of(spec.name))
    option = Option(
        flag,
        help=spec.metadata["help"],
        metavar=metavar,
        show_default=spec.metadata.get("show_default", True),
        callback=_unescaped if "escapes" in spec.metadata else None,
    )
    return inspect.Parameter(
        spec.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[kind, option],
    )


def read_config(file: Path, parameters: list[Any]) -> dict[str, Any]:
    """The values by each parameter's name in Python. Paths start from the file's folder."""
    known = {
        flag.lstrip("-"): each
        for each in parameters
        for flag in (*each.opts, *each.secondary_opts)
        if flag != "--config"
    }
    values = {}
    for key, value in _table_in(file).items():
        if (parameter := known.get(flag := key.replace("_", "-"))) is None:
            raise OptionError(f"{file}: this command has no flag --{key}. `--help` lists them.")
        if parameter.name in values:
            raise OptionError(f"{file} gives {parameter.opts[0]} twice. Keep one.")
        if f"--{flag}" in parameter.secondary_opts and isinstance(value, bool):
            value = not value
        if parameter.name == "weights" and isinstance(value, dict):
            value = [f"{glob}={number}" for glob, number in value.items()]
        is_many = parameter.multiple or parameter.nargs == -1
        items = value if is_many and isinstance(value, list) else [value]
        kinds = (bool,) if getattr(parameter, "is_flag", False) else (str, int, float)
        if any(
            type(item) not in kinds or ("\0" in str(item) and parameter.name in _PATHS)
            for item in items
        ):
            wanted = (
                "true or false"
                if bool in kinds
                else "a string or a number" + (", or a list of them" if is_many else "")
            )
            raise OptionError(f"{file}: {key} must be {wanted}.")
        items = [each if isinstance(each, bool) else str(each) for each in items]
        if parameter.name in _PATHS:
            named = _NO_PATHS.get(parameter.name, ())
            items = [each if each in named else os.fspath(file.parent / each) for each in items]
        if parameter.name == "model" and (file.parent / items[0]).exists():  # or else it is a name
            items = [os.fspath(file.parent / items[0])]
        values[parameter.name] = items if is_many else items[0]
    return values


def _table_in(file: Path) -> dict[str, Any]:
    import tomllib

    try:
        if (data := read_at_most(file, _LARGEST_FILE)) is None:
            raise OptionError(f"{file} is over 16 MiB, too large for a config. Check the path.")
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise OptionError(f"Cannot read {file}: {error.strerror}. Check --config.") from None
    except UnicodeDecodeError:
        raise OptionError(f"{file} is not UTF-8, as TOML must be. Save it as that.") from None
    except (RecursionError, ValueError) as error:
        raise OptionError(f"{file} is not TOML: {error}. Mend it.") from None


@guarded
def _as_defaults(context: typer.Context, file: Path | None) -> None:
    if file is not None:
        context.default_map = read_config(file, context.command.params)


Config = Annotated[
    Path | None,
    Option(
        "--config",
        metavar="FILE",
        callback=_as_defaults,
        is_eager=True,
        help="TOML that gives `corpus` and any flag by its name. The command line wins.",
    ),
]
