"""Starts the program. It imports next to nothing, so that even an early Ctrl-C is handled."""

import gc
import os
import sys

from tokstage.commands.signals import interrupt_on_sigterm, interrupted_code


def main() -> None:
    # Imports and rows make millions of objects and little garbage. Searching them for cycles,
    # as they are made and once more at exit, would take a quarter of a short build.
    gc.set_threshold(1_000_000)
    # Or transformers would say that torch is missing, where no command needs it.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    # Or NumPy's idle threads would spin for a tenth of a second, on the cores that ours need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    try:
        interrupt_on_sigterm()
        # Once glibc has freed a block this large, it keeps the memory of smaller ones. Otherwise
        # the blocks of a corpus are paged in afresh, which takes a tenth of a long build.
        bytes(8 << 20)
        from tokstage.commands.app import app

        app(prog_name="tokstage", windows_expand_args=False)  # `*` and `~` are ours to read
    except KeyboardInterrupt:
        sys.exit(interrupted_code())
    finally:
        if "torch" not in sys.modules:  # its Triton would list all that is left, as leaks
            gc.freeze()
