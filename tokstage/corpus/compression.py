"""Unpacks gzip, bzip2, xz and zstd as a stream, and never takes a damaged one for a short one.

The standard file classes stop without a word at a later stream that they cannot read, so this
drives the decompressors itself.
"""

import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from tokstage.errors import CorpusError
from tokstage.text.chunks import CHUNK_SIZE
from tokstage.threads import batched

SUFFIXES = (".gz", ".gzip", ".bgz", ".bgzf", ".bz", ".bz2", ".bzip2", ".xz", ".zst", ".zstd")
_SIGNATURE = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh\d(?:1AY&SY|\x17rE8P\x90))|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
)
_LONGEST_SIGNATURE = 10
_LARGEST_ZSTD_WINDOW = 31  # bits; data sets are often packed with --long


def is_compressed(name: str, head: bytes) -> bool:
    """By its signature, or by its name if it was cut off before that."""
    is_stub = len(head) < _LONGEST_SIGNATURE and name.lower().endswith(SUFFIXES)
    return is_stub or _SIGNATURE.match(head) is not None


def unpacked(name: str, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """The content of a file, compressed or not. Every block but the last is large."""
    first = next(blocks, b"")
    if not is_compressed(name, first):
        return chain([first], blocks)
    signature = _SIGNATURE.match(first)
    if signature is None:
        raise _damaged(name, "archive", "it ends too soon")
    return _coalesced(_streams(name, str(signature.lastgroup), chain([first], blocks)))


def _streams(name: str, kind: str, blocks: Iterable[bytes]) -> Iterator[bytes]:
    stream = None
    for block in blocks:
        data = block
        while data := data if stream else data.lstrip(b"\0"):  # padding may follow a stream
            stream = stream or _decompressor(kind)
            try:
                yield from _drained(stream, data)
            except MemoryError:
                raise
            except Exception as error:  # each library has a class of its own
                raise _damaged(name, kind, str(error)) from error
            data, stream = (stream.unused_data, None) if stream.eof else (b"", stream)
    if stream:
        raise _damaged(name, kind, "it ends too soon")


def _drained(stream: Any, data: bytes) -> Iterator[bytes]:
    """A little at a time, since a small input can unpack to gigabytes."""
    while not stream.eof and (output := stream.decompress(data, CHUNK_SIZE)):
        yield output
        data = getattr(stream, "unconsumed_tail", b"")  # only zlib hands its input back


def _decompressor(kind: str) -> Any:
    if kind == "gzip":
        return zlib.decompressobj(zlib.MAX_WBITS | 16)
    if kind == "bzip2":
        import bz2

        return bz2.BZ2Decompressor()
    if kind == "xz":
        import lzma

        return lzma.LZMADecompressor()
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    limit = zstd.DecompressionParameter.window_log_max
    return zstd.ZstdDecompressor(options={limit: min(_LARGEST_ZSTD_WINDOW, limit.bounds()[1])})


def _coalesced(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """A block that is large already is not copied."""
    for small in batched(blocks, len, CHUNK_SIZE // 16):
        yield b"".join(small)


def _damaged(name: str, kind: str, cause: str) -> CorpusError:
    return CorpusError(f"{name} is a cut-off or damaged {kind} file: {cause}. Fetch it again.")
