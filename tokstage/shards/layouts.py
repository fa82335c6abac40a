"""The files of each shard format. Everything in them is little-endian."""

import io
import pickle
import re
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokstage.errors import OptionError, OutputError
from tokstage.options import Sharding

MANIFEST = "manifest.json"
MANIFEST_FORMAT = {"format": "tokstage-shards", "format_version": 1}
OUR_FILES = re.compile(r"(train|val)(-\d+)?\.(npy|bin|idx|mask)|meta\.pkl")

_DEFAULT_SHARD_TOKENS = 100_000_000
_INT32_MAX = 2**31 - 1
_MEGATRON_NARROW = 65_500
_MEGATRON_HEADER = "<9sQBQQ"
_MEGATRON_TYPES = {"uint16": 8, "int32": 4}
_LLMC_MAGIC, _LLMC_VERSION, _LLMC_HEADER_SIZE = 20240520, 1, 1024


class ShardFile(NamedTuple):
    name: str
    header: bytes
    tokens: int


def mask_name(name: str) -> str:
    """Of the file beside a shard that has a byte, 1 or 0, for each of its IDs."""
    return name.rpartition(".")[0] + ".mask"


def id_type(sharding: Sharding, vocab_size: int) -> np.dtype[Any]:
    """Refuses up front what the format cannot hold, so that no ID ever wraps."""
    format = sharding.format
    if sharding.shard_tokens and format in ("bin", "megatron"):
        raise OptionError(f"--format {format} has one file a split. Leave --shard-tokens out.")
    if format == "llmc" and (sharding.shard_tokens or 0) > _INT32_MAX:
        raise OptionError(f"--format llmc takes a --shard-tokens of at most {_INT32_MAX}.")
    if format == "megatron":
        return np.dtype("<u2" if vocab_size < _MEGATRON_NARROW else "<i4")
    if vocab_size <= 1 << 16:
        return np.dtype("<u2")
    if format == "npy":
        return np.dtype("<u4")
    raise OptionError(
        f"--format {format} holds IDs up to 65,535, and this vocabulary has {vocab_size:,}. "
        "Choose npy or megatron, or a smaller version with --at."
    )


def files_for(sharding: Sharding, split: str, tokens: int, dtype: np.dtype[Any]) -> list[ShardFile]:
    if sharding.format in ("bin", "megatron"):
        return [ShardFile(f"{split}.bin", b"", tokens)]
    step = sharding.shard_tokens or _DEFAULT_SHARD_TOKENS
    sizes = [min(step, tokens - start) for start in range(0, tokens, step)]
    if sharding.format == "llmc" and len(sizes) > 1 and sizes[-1] < min(step, _INT32_MAX - step):
        sizes[-2:] = [sum(sizes[-2:])]  # llm.c aborts on a shard that is short of one batch
    suffix, header = ("npy", _npy_header) if sharding.format == "npy" else ("bin", _llmc_header)
    return [
        ShardFile(f"{split}-{number:06}.{suffix}", header(size, dtype), size)
        for number, size in enumerate(sizes)
    ]


def _npy_header(tokens: int, dtype: np.dtype[Any]) -> bytes:
    file = io.BytesIO()
    description = {"descr": dtype.str, "fortran_order": False, "shape": (tokens,)}
    np.lib.format.write_array_header_1_0(file, description)
    return file.getvalue()


def _llmc_header(tokens: int, dtype: np.dtype[Any]) -> bytes:
    return struct.pack("<3i", _LLMC_MAGIC, _LLMC_VERSION, tokens).ljust(_LLMC_HEADER_SIZE, b"\0")


def nanogpt_meta(vocab_size: int) -> bytes:
    return pickle.dumps({"vocab_size": vocab_size}, protocol=4)


def megatron_index_size(documents: int) -> int:
    """The header, each one's length and offset, and the bounds between them."""
    return struct.calcsize(_MEGATRON_HEADER) + documents * (4 + 8) + (documents + 1) * 8


def write_megatron_index(
    path: Path, lengths: Callable[[], Iterator[NDArray[np.int64]]], dtype: np.dtype[Any]
) -> None:
    """Each document is one sequence. `lengths` gives theirs in blocks, anew on each call."""
    count = sum(map(len, lengths()))
    with path.open("wb") as file:
        file.write(
            struct.pack(
                _MEGATRON_HEADER, b"MMIDIDX", 1, _MEGATRON_TYPES[dtype.name], count, count + 1
            )
        )
        for block in lengths():
            if block.max(initial=0) > _INT32_MAX:
                raise OutputError(
                    "A document is too long for Megatron. Cut it up with --separator."
                )
            file.write(block.astype("<i4").tobytes())
        offset = 0
        for block in lengths():
            file.write(
                ((offset + np.cumsum(block) - block) * dtype.itemsize).astype("<i8").tobytes()
            )
            offset += int(block.sum())
        for start in range(0, count + 1, 1 << 20):
            file.write(np.arange(start, min(start + (1 << 20), count + 1), dtype="<i8").tobytes())
