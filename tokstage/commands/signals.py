"""Treats SIGTERM and SIGHUP like Ctrl-C, and remembers which of them came."""

import signal
from typing import NoReturn

_stopped_by = signal.SIGINT


def interrupt_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, _stop)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # no nohup
        signal.signal(signal.SIGHUP, _stop)


def interrupted_code() -> int:
    """As a shell gives it: 130 after Ctrl-C, and 143 after SIGTERM."""
    return 128 + _stopped_by


def _stop(number: int, _: object) -> NoReturn:
    global _stopped_by
    _stopped_by = signal.Signals(number)
    raise KeyboardInterrupt
