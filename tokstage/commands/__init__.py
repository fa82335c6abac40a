"""The command line. Commands are thin: they parse, call the library and print."""

from tokstage.commands.program import app, main

__all__ = ["app", "main"]
