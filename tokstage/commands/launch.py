"""Starts the program. It imports next to nothing, so that even an early Ctrl-C is handled."""

import gc
import signal
import sys
from typing import NoReturn

_stopped_by = signal.SIGINT


def main() -> None:
    # Imports and rows make millions of objects and little garbage. Searching them for cycles,
    # as they are made and once more at exit, would take a quarter of a short build.
    gc.set_threshold(1_000_000)
    try:
        signal.signal(signal.SIGTERM, _stop)
        # Once glibc has freed a block this large, it keeps the memory of smaller ones. Otherwise
        # the blocks of a corpus are paged in afresh, which takes a tenth of a long build.
        bytes(8 << 20)
        from tokstage.commands.program import app

        app(prog_name="tokstage", windows_expand_args=False)  # `*` and `~` are ours to read
    except KeyboardInterrupt:
        sys.exit(interrupted_code())
    finally:
        gc.freeze()


def interrupted_code() -> int:
    """As a shell gives it: 130 after Ctrl-C, and 143 after SIGTERM."""
    return 128 + _stopped_by


def _stop(number: int, _: object) -> NoReturn:
    """Cleans up as for Ctrl-C."""
    global _stopped_by
    _stopped_by = signal.Signals(number)
    raise KeyboardInterrupt
