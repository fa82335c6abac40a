"""Registers commands, and turns every expected failure into one message and an exit code."""

import errno
import functools
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn, ParamSpec

import typer

from tokstage.commands.help_groups import GroupedCommand
from tokstage.commands.signals import interrupted_code
from tokstage.commands.terminal import say
from tokstage.errors import OptionError, TokstageError, UnknownCharacterWarning

FAILED, BAD_USAGE, PIPE_CLOSED = 1, 2, 141

ON_WINDOWS = os.name == "nt"

Parameters = ParamSpec("Parameters")


def guarded(command: Callable[Parameters, None]) -> Callable[Parameters, None]:
    @functools.wraps(command)
    def run(*args: Parameters.args, **keywords: Parameters.kwargs) -> None:
        try:
            with _warnings_said(quiet=bool(keywords.get("quiet"))):
                command(*args, **keywords)
            sys.stdout.flush()
        except TokstageError as error:
            _fail(f"Error: {error}", BAD_USAGE if isinstance(error, OptionError) else FAILED)
        except KeyboardInterrupt:
            _fail("Interrupted. Nothing was left half-written.", interrupted_code())
        except MemoryError:
            flags = [f", or lower --{name}" for name in ("memory", "threads") if name in keywords]
            _fail(f"Error: out of memory. Free some{''.join(flags)}.", FAILED)
        except OSError as error:
            if not error.filename:
                _discard_output()
            if _is_closed_pipe(error):
                raise typer.Exit(PIPE_CLOSED) from None
            _fail(f"Error: {error.filename or 'output'}: {error.strerror or error}.", FAILED)

    return run


def add_commands(
    group: typer.Typer, *commands: Callable[..., None], cls: type[GroupedCommand] = GroupedCommand
) -> None:
    for command in commands:
        group.command(command.__name__.strip("_").replace("_", "-"), cls=cls)(guarded(command))


@contextmanager
def _warnings_said(quiet: bool) -> Iterator[None]:
    """Each as one plain line. --quiet hides advice, but no loss."""
    with warnings.catch_warnings(action="ignore" if quiet else "always", category=UserWarning):
        warnings.simplefilter("always", UnknownCharacterWarning)
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
        yield


def _is_closed_pipe(error: OSError) -> bool:
    codes = (errno.EPIPE, errno.EINVAL) if ON_WINDOWS else (errno.EPIPE,)
    return error.errno in codes and not error.filename


def _fail(message: str, code: int) -> NoReturn:
    say(message)
    raise typer.Exit(code)


def _discard_output() -> None:
    """Python flushes standard output once more as it exits, which would fail again."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
