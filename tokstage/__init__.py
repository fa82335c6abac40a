"""A tokenizer built by counting, with a vocabulary in SQLite whose IDs never change.

The names below are imported on first use, so that encoding never waits for SQLAlchemy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tokstage.freq.counting import count_words
    from tokstage.measures.auditing import audit
    from tokstage.measures.comparing import compare
    from tokstage.operations.store_api import Store
    from tokstage.shards.pipeline import write_shards
    from tokstage.shards.reading import Shards
    from tokstage.tokenizer import Tokenizer
    from tokstage.vocabulary import Token

__version__ = "0.4.0"
__all__ = [
    "Shards",
    "Store",
    "Token",
    "Tokenizer",
    "audit",
    "compare",
    "count_words",
    "write_shards",
]

_HOMES = {
    "Store": "operations.store_api",
    "Token": "vocabulary",
    "Tokenizer": "tokenizer",
    "audit": "measures.auditing",
    "compare": "measures.comparing",
    "count_words": "freq.counting",
    "Shards": "shards.reading",
    "write_shards": "shards.pipeline",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'tokstage' has no attribute {name!r}")
    return getattr(import_module(f"tokstage.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
