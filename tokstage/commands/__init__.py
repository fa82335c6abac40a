"""The command line. Commands are thin: they parse, call the library and print."""

from tokstage.commands.launch import main

__all__ = ["main"]
