"""Counts in, new tokens out. Nothing here reads a file or a store."""

from tokstage.learn.growing import Learned, learn, learner_for, with_rules

__all__ = ["Learned", "learn", "learner_for", "with_rules"]
