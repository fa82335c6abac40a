"""Sorts a command's flags under headings in `--help`, with those that most people need first."""

from collections.abc import Iterable
from typing import Any

from typer.core import TyperCommand

from tokstage.options import SHAPES, Growth, Reading, Resources

MAIN = "Main options"
_GROUPS = {
    "Choosing tokens": {*Growth.names("steering"), "min_count", "min_documents", "allow_secrets"}
    | {"words", "stages", "byte_fallback", "rank", "counts", "token_file"},
    "The shape of tokens, for --profile literal": set(SHAPES),
    "Training": {"adapter", "tied", "seed", "batch_size", "dtype"},
    "Reading the corpus": {*Reading.names(), "allowed_special"},
    "Where it runs": {*Resources.names(), "device"},
    "Output and scripts": {"name", "note", "config", "expect", "as_json", "quiet", "help"},
}


def grouped(flags: Iterable[Any]) -> dict[str, list[Any]]:
    """By heading. A flag that no group names is a main one."""
    groups: dict[str, list[Any]] = {heading: [] for heading in (MAIN, *_GROUPS)}
    for flag in flags:
        groups[next((h for h, names in _GROUPS.items() if flag.name in names), MAIN)].append(flag)
    return {heading: own for heading, own in groups.items() if own}


class GroupedCommand(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(each.metavar for each in self._arguments())]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = {"Arguments": [(each.metavar, each.help) for each in self._arguments()]}
        flags = (each for each in self.get_params(ctx) if each not in self._arguments())
        for heading, own in grouped(flags).items():
            sections[heading] = [each.get_help_record(ctx) for each in own]
        for heading, rows in sections.items():
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)

    def _arguments(self) -> list[Any]:
        return [each for each in self.params if each.param_type_name == "argument"]
