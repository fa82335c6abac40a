"""The scheme of `literal/1`: a token is a fixed string, and encoding takes the longest one."""

from dataclasses import replace

from tokstage.text import exact

LONGEST_TOKEN = 128
"""In bytes."""

SCHEME = replace(exact.SCHEME, name="literal", own_bytes=True, longest_match=True)
