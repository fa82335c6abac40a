"""A model's rows and its folder: all the code that needs torch.

The names below are imported on first use, so that `check` never waits for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tokstage.extras import optional_module

if TYPE_CHECKING:
    from tokstage.models.checking import check, stamp
    from tokstage.models.comparing import compare
    from tokstage.models.embeddings import grow_embeddings
    from tokstage.models.frequencies import Frequencies
    from tokstage.models.growing import grow
    from tokstage.models.prompt_healing import PromptHealing
    from tokstage.models.shared_rows import fold_rows, share_rows
    from tokstage.models.trimming import trim

__all__ = [
    "Frequencies",
    "PromptHealing",
    "check",
    "compare",
    "fold_rows",
    "grow",
    "grow_embeddings",
    "share_rows",
    "stamp",
    "trim",
]

# Each name's module, and the packages that it imports.
_HOMES = {
    "Frequencies": ["frequencies", "torch", "transformers"],
    "PromptHealing": ["prompt_healing"],
    "check": ["checking"],
    "compare": ["comparing", "torch", "transformers"],
    "fold_rows": ["shared_rows", "torch"],
    "grow": ["growing", "ml_dtypes", "transformers"],
    "grow_embeddings": ["embeddings", "torch"],
    "share_rows": ["shared_rows", "torch"],
    "stamp": ["checking"],
    "trim": ["trimming", "ml_dtypes", "transformers"],
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'tokstage.models' has no attribute {name!r}")
    home, *packages = _HOMES[name]
    for package in packages:
        optional_module(package, "trim" if name == "trim" else "models")
    return getattr(import_module(f"tokstage.models.{home}"), name)
