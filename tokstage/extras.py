"""The optional parts, and advice on installing them."""

from importlib import import_module
from typing import Any

from tokstage.errors import MissingExtraError

_PACKAGES = {
    "adopt": "tokenizers huggingface-hub regex",
    "compare": "tokenizers huggingface-hub",
    "dask": "distributed",
    "gguf": "gguf",
    "lm-eval": "lm-eval accelerate torch transformers",
    "models": "torch transformers ml-dtypes peft sentence-transformers",
    "parquet": "pyarrow",
    "transformers": "transformers",
    "trim": "transformers ml-dtypes",
}


def optional_module(name: str, extra: str, error: type[BaseException] = MissingExtraError) -> Any:
    """The advice names the packages too, which works however tokstage was installed."""
    try:
        return import_module(name)
    except ImportError as cause:
        raise error(
            f"This needs the package {name}. Run `pip install {_PACKAGES[extra]}`, or install "
            f"tokstage with its extra [{extra}]."
        ) from cause
