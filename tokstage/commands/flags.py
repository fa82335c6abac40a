"""The flags that commands share, and those that come from the library's option groups."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import Field
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from tokstage.declaring import Options, flag_of
from tokstage.options import CHAT_TEMPLATE_HELP, CHAT_TEMPLATES, THREADS_HELP

DEFAULT_DB = Path("tokstage.db")

Db = Annotated[Path, typer.Option("--db", envvar="TOKSTAGE_DB", metavar="FILE", help="The store.")]
At = Annotated[
    str | None,
    typer.Option(
        "--at",
        metavar="VERSION",
        help="An older version: its number, its name or the start of its fingerprint.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print no progress, summary or advice.")]
Name = Annotated[
    str | None, typer.Option("--name", metavar="TEXT", help="A name for the new version.")
]
Note = Annotated[
    str | None, typer.Option("--note", metavar="TEXT", help="A note on the new version.")
]
Threads = Annotated[int | None, typer.Option("--threads", metavar="N", help=THREADS_HELP)]
ChatTemplate = Annotated[str | None, typer.Option(metavar=CHAT_TEMPLATES, help=CHAT_TEMPLATE_HELP)]
CORPUS_HELP = "Files and folders, or - for standard input."

Command = Callable[..., None]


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
    option = typer.Option(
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
