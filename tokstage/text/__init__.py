"""Profiles, and the schemes by which they split text into units."""
