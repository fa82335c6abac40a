"""Runs tokstage from a clone: `python cli.py ...` is `tokstage ...`."""

from tokstage.commands import main

if __name__ == "__main__":
    main()
