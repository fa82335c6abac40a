"""The failures that tokstage expects. Each message names the cause and the way out."""

import sys
import warnings
from pathlib import Path
from types import FrameType

MALFORMED = (AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""What reading JSON of an unexpected shape can raise."""


class TokstageError(Exception):
    """The base of every error below."""


class OptionError(TokstageError, ValueError):
    """An option has a value that cannot work, alone or with the others."""


class CorpusError(TokstageError):
    """A corpus is missing, empty or unreadable."""


class LimitError(CorpusError):
    """A document or a result is past a stated limit."""


class StoreError(TokstageError):
    """A store cannot be opened, created or changed as asked."""


class VocabularyError(TokstageError):
    """A vocabulary is malformed, or lacks the version or token asked for."""


class MissingExtraError(VocabularyError):
    """A package that only some commands need is not installed."""


class ModelError(VocabularyError):
    """A model cannot be loaded, or does not fit a vocabulary."""


class OutputError(TokstageError):
    """An output file cannot be written, or writing it would lose something."""


class ShardError(TokstageError):
    """A folder of shards is unfinished, damaged, or of another vocabulary."""


class ClusterError(TokstageError):
    """A Dask cluster cannot be reached, or failed."""


class EncodeError(TokstageError, ValueError):
    """A text cannot be encoded."""


class DecodeError(TokstageError, ValueError):
    """A value is not an ID of this vocabulary."""


class UnknownCharacterWarning(UserWarning):
    """A character outside Stage 1 became `<UNK>`, so decoding will not bring it back."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Points at the user's own line."""
    package = str(Path(__file__).parent)
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
