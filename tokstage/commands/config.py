"""Reads a command's corpus and flags from a TOML file."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from tokstage.commands.boundary import guarded
from tokstage.errors import OptionError

_PATHS = ("corpus", "db", "out", "keep", "counts", "token_file", "chat_template", "remap")
_NO_PATHS = {"corpus": ("-",), "chat_template": ("chatml", "original")}
_LARGEST_FILE = 16 << 20


def read_config(file: Path, parameters: list[Any]) -> dict[str, Any]:
    """The values by each parameter's name in Python. Paths start from the file's folder."""
    known = {
        flag.lstrip("-"): each for each in parameters for flag in each.opts if flag != "--config"
    }
    values = {}
    for key, value in _table_in(file).items():
        if (parameter := known.get(key.replace("_", "-"))) is None:
            raise OptionError(f"{file}: this command has no flag --{key}. `--help` lists them.")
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
        values[parameter.name] = items if is_many else items[0]
    return values


def _table_in(file: Path) -> dict[str, Any]:
    import tomllib

    try:
        with file.open("rb") as opened:
            data = opened.read(_LARGEST_FILE + 1)
        if len(data) > _LARGEST_FILE:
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
    typer.Option(
        "--config",
        metavar="FILE",
        callback=_as_defaults,
        is_eager=True,
        help="TOML that gives `corpus` and any flag by its name. The command line wins.",
    ),
]
