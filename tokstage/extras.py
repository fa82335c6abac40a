"""The optional parts, and advice on installing them."""

from importlib import import_module
from typing import Any

from tokstage.errors import MissingExtraError

_PACKAGES = {
    "adopt": "tokenizers huggingface-hub regex",
    "compare": "tokenizers huggingface-hub",
    "gguf": "gguf",
    "models": "torch transformers",
}


def optional_module(name: str, extra: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        advice = how_to_install(extra, _PACKAGES[extra])
        raise MissingExtraError(f"This needs the package {name}. {advice}") from error


def how_to_install(extra: str, package: str) -> str:
    """By the package's own name, which works however tokstage was installed.

    >>> how_to_install("parquet", "pyarrow")
    'Run `pip install pyarrow`, or install tokstage with its extra [parquet].'
    """
    return f"Run `pip install {package}`, or install tokstage with its extra [{extra}]."
