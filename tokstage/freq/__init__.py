"""Counts the content words of Markdown."""
