"""Registers commands, and turns every expected failure into one message and an exit code."""

import functools
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, ParamSpec

import typer

from tokstage.commands.terminal import say
from tokstage.errors import OptionError, TokstageError

FAILED, BAD_USAGE, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141

Parameters = ParamSpec("Parameters")


def guarded(command: Callable[Parameters, None]) -> Callable[Parameters, None]:
    @functools.wraps(command)
    def run(*args: Parameters.args, **keywords: Parameters.kwargs) -> None:
        try:
            command(*args, **keywords)
            sys.stdout.flush()
        except TokstageError as error:
            _fail(f"Error: {error}", BAD_USAGE if isinstance(error, OptionError) else FAILED)
        except KeyboardInterrupt:
            _fail("Interrupted. Nothing was left half-written.", INTERRUPTED)
        except MemoryError:
            _fail("Error: out of memory. Free some, or use fewer --threads.", FAILED)
        except BrokenPipeError:
            _discard_output()
            raise typer.Exit(PIPE_CLOSED) from None
        except OSError as error:
            if not error.filename:
                _discard_output()
            _fail(f"Error: {error.filename or 'output'}: {error.strerror or error}.", FAILED)

    return run


def add_commands(group: typer.Typer, *commands: Callable[..., None]) -> None:
    for command in commands:
        group.command(command.__name__.strip("_").replace("_", "-"))(guarded(command))


def _fail(message: str, code: int) -> NoReturn:
    say(message)
    raise typer.Exit(code)


def _discard_output() -> None:
    """Python flushes standard output once more as it exits, which would fail again."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
