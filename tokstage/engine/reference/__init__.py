"""The engine in plain Python: the statement of the rules, the oracle for the C engine, and the
fallback where there is no compiler."""

from tokstage.engine.reference.engine import REFERENCE

__all__ = ["REFERENCE"]
