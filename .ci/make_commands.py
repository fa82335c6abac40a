"""Writes commands.md from the command line's own help: `python docs/make_commands.py`."""

import inspect
from collections import Counter
from pathlib import Path

from typer.main import get_command

from tokstage.commands.app import app
from tokstage.options import Reading

INTRODUCTION = """# Commands

This page is generated from `--help` by `make_commands.py`. Results go to standard output, and
progress and notes to standard error. An argument in brackets is optional. A command that only
reads also takes a vocabulary file as its
`--db`, which defaults to `TOKSTAGE_DB`. `tokstage --version` names the release and the engine.
"""
READING = [f"`{Reading.flag(spec.name)}`" for spec in Reading.specs()]
TABLE_HEAD = "| Flag | Meaning |\n|---|---|"


def leaves(command, path):
    if not hasattr(command, "commands"):
        yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from leaves(inner, f"{path} {name}")


def row(parameter):
    is_flag = parameter.opts[0].startswith("-")
    names = ", ".join(parameter.opts + parameter.secondary_opts) if is_flag else ""
    name = " ".join(filter(None, [names, parameter.metavar]))
    meaning = escaped(parameter.help)
    if parameter.required and is_flag:
        meaning += " Required."
    elif parameter.default and "by default" not in meaning.lower():
        meaning += f" By default `{parameter.default}`."
    cells = f"`{name}`", meaning
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def escaped(text):
    return inspect.cleandoc(text).replace("<", r"\<")


def grouped(flags):
    has_all = set(READING) <= set(flags)
    return [*(f for f in flags if f not in READING), "and those for reading"] if has_all else flags


def page():
    commands = list(leaves(get_command(app), "tokstage"))
    uses = Counter(
        row(each) for _, command in commands for each in command.params if each.opts[0][0] == "-"
    )
    shared = [line for line, count in uses.items() if count > 1]
    parts = [INTRODUCTION, "## Shared flags\n", TABLE_HEAD, *shared, ""]
    parts.append(f"The flags from {READING[0]} to {READING[-1]} are those for reading.\n")
    for path, command in commands:
        own = [row(each) for each in command.params if row(each) not in shared]
        common = [f"`{each.opts[0]}`" for each in command.params if row(each) in shared]
        parts += [f"## {path}\n", escaped(command.help) + "\n"]
        parts += [TABLE_HEAD, *own, ""] if own else []
        parts.append(f"Shared flags: {', '.join(grouped(common))}.\n")
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("commands.md").write_text(page(), encoding="utf-8")
