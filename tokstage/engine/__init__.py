"""Counting, encoding and decoding: a Python reference and its C twin, behind one interface."""

from tokstage.engine.selection import current_engine, engine_named

__all__ = ["current_engine", "engine_named"]
