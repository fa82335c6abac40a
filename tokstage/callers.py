"""Points a warning at the user's own line."""

import sys
from pathlib import Path
from types import FrameType


def first_frame_outside() -> int:
    """The stack level of the user's code, as seen from this function's caller."""
    package = str(Path(__file__).parent)
    frame: FrameType | None = sys._getframe()
    level = 0
    while frame and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    return level
