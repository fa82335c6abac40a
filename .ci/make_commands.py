"""Writes docs/commands.md from the command line's own help: `python .ci/make_commands.py`."""

import inspect
from collections import Counter
from pathlib import Path

from typer.main import get_command

from tokstage.commands.app import app
from tokstage.commands.help_groups import MAIN, grouped

INTRODUCTION = """# Commands

This page lists every command and flag. It is generated from `--help`, and an argument in brackets
is optional. Each command lists its own flags, and then names [those it shares](#shared-flags).

- Results go to standard output, and progress and notes to standard error. Where that is a log, a
  long command writes a line of progress at least once a minute.
- A command that only reads also takes a vocabulary file as its `--db`. The variable `TOKSTAGE_DB`
  sets the default.
- A failure prints one message. The exit code is 2 for a bad option, 1 for any other failure, 130
  after Ctrl-C, and 143 after SIGTERM.
- `tokstage --version` names the release, and says whether the C engine is in use.
"""
READING = "Reading the corpus"
TABLE_HEAD = "| Flag | Meaning |\n|---|---|"


def leaves(command, path):
    if not hasattr(command, "commands"):
        yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from leaves(inner, f"{path} {name}")


def is_flag(parameter):
    return parameter.opts[0].startswith("-")


def row(parameter):
    names = ", ".join(parameter.opts + parameter.secondary_opts) if is_flag(parameter) else ""
    name = " ".join(filter(None, [names, parameter.metavar]))
    meaning = escaped(parameter.help)
    if parameter.required and is_flag(parameter):
        meaning += " Required."
    elif parameter.default and "by default" not in meaning.lower():
        meaning += f" By default `{parameter.default}`."
    cells = f"`{name}`", meaning
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def escaped(text):
    return inspect.cleandoc(text).replace("<", r"\<")


def named(flags, shared):
    """A command that has all the usual flags for reading gets a link in their place."""
    usual = {each.opts[0] for each in shared[READING]} - {"--allowed-special"}
    names = [each.opts[0] for own in grouped(flags).values() for each in own]
    if not usual <= set(names):
        return [f"`{name}`" for name in names]
    others = [f"`{name}`" for name in names if name not in usual]
    return [*others, "and those for [reading the corpus](#reading-the-corpus)"]


def page():
    commands = list(leaves(get_command(app), "tokstage"))
    flags = [each for _, command in commands for each in command.params if is_flag(each)]
    uses = Counter(map(row, flags))
    shared = grouped({row(each): each for each in flags if uses[row(each)] > 1}.values())
    parts = [INTRODUCTION]
    for path, command in commands:
        own = [row(each) for each in command.params if uses[row(each)] < 2]
        common = [each for each in command.params if uses[row(each)] > 1]
        parts += [f"## {path}\n", escaped(command.help) + "\n"]
        parts += [TABLE_HEAD, *own, ""] if own else []
        parts.append(f"Shared flags: {', '.join(named(common, shared))}.\n")
    for heading, own in shared.items():
        title = "## Shared flags" if heading == MAIN else f"### {heading}"
        parts += [f"{title}\n", TABLE_HEAD, *map(row, own), ""]
    return "\n".join(parts)


if __name__ == "__main__":
    (Path(__file__).parent.parent / "docs/commands.md").write_text(page(), encoding="utf-8")
