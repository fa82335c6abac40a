"""The immutable vocabulary that every part of tokstage passes around."""

from tokstage.vocabulary.vocabulary import *  # noqa: F403
