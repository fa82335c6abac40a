"""Encoding and decoding over one version of a vocabulary."""

from tokstage.tokenizer.tokenizer import Tokenizer, vocabulary_of

__all__ = ["Tokenizer", "vocabulary_of"]
