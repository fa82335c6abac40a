"""The command line. Commands are thin: they parse, call the library and print."""

from tokstage.commands.entry_point import main

__all__ = ["main"]
