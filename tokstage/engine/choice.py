"""Chooses an engine, and imports only that one."""

import os
from functools import cache

from tokstage.engine.interface import Engine
from tokstage.errors import OptionError


def current_engine() -> Engine:
    """The engine that `TOKSTAGE_ENGINE` names; by default the fastest that is installed."""
    return engine_named(os.environ.get("TOKSTAGE_ENGINE", "").lower())


@cache
def engine_named(name: str) -> Engine:
    if name not in ("", "c", "portable", "python"):
        raise OptionError(f"TOKSTAGE_ENGINE must be c, portable or python, not {name!r}.")
    if name != "python":
        try:
            from tokstage.engine.native import native_engine
        except ImportError as error:
            if name:
                raise OptionError(
                    f"TOKSTAGE_ENGINE={name}, but the C engine did not load ({error}). "
                    "Install a C compiler, then install tokstage again."
                ) from error
        else:
            return native_engine(portable=name == "portable")
    from tokstage.engine.reference import REFERENCE

    return REFERENCE
