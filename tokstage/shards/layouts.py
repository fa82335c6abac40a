"""The files of each shard format, all little-endian, and the manifest with its checks."""

import io
import json
import pickle
import re
import struct
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokstage.errors import OptionError, OutputError, ShardError
from tokstage.options import Sharding

Manifest = dict[str, Any]

MANIFEST = "manifest.json"
MANIFEST_FORMAT = {"format": "tokstage-shards", "format_version": 1}
OUR_FILES = re.compile(r"(train|val)(-\d+)?\.(npy|bin|idx|mask)|meta\.pkl")

_DEFAULT_SHARD_TOKENS = 100_000_000
_INT32_MAX = 2**31 - 1
_MEGATRON_NARROW = 65_500
_MEGATRON_HEADER = "<9sQBQQ"
_MEGATRON_TYPES = {"uint16": 8, "int32": 4}
_LLMC_MAGIC, _LLMC_VERSION, _LLMC_HEADER_SIZE = 20240520, 1, 1024
_TEXTS = ("fingerprint", "corpus_sha256")
_COUNTS = ("vocab_size", "unknown_characters", "dropped_documents")
_TYPES = {"uint16": "<u2", "uint32": "<u4", "int32": "<i4"}
_CHECKED_AT_ONCE = 1 << 22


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
        type_code = _MEGATRON_TYPES[dtype.name]
        file.write(struct.pack(_MEGATRON_HEADER, b"MMIDIDX", 1, type_code, count, count + 1))
        for block in lengths():
            if block.max(initial=0) > _INT32_MAX:
                raise OutputError(
                    "A document is too long for Megatron. Cut it up with --separator."
                )
            file.write(block.astype("<i4").tobytes())
        offset = 0
        for block in lengths():
            starts = offset + np.cumsum(block) - block
            file.write((starts * dtype.itemsize).astype("<i8").tobytes())
            offset += int(block.sum())
        for start in range(0, count + 1, 1 << 20):
            file.write(np.arange(start, min(start + (1 << 20), count + 1), dtype="<i8").tobytes())


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        manifest: Manifest = json.loads(path.read_bytes())
        is_known = manifest.items() >= MANIFEST_FORMAT.items()
    except OSError as error:
        raise ShardError(
            f"Cannot read {path}: {error.strerror}. If `tokstage shard` was stopped, run it again."
        ) from error
    except (AttributeError, RecursionError, ValueError):
        is_known = False
    if not is_known:
        raise ShardError(
            f"{path} is not a manifest that this release can read. "
            "Choose another folder, or upgrade tokstage."
        )
    try:
        is_whole = all(_claims(manifest))
    except (AttributeError, LookupError, TypeError):
        is_whole = False
    if not is_whole:
        raise ShardError(f"{path} is not a manifest as it was written. Copy it again.")
    return manifest


def _claims(manifest: Manifest) -> Iterator[bool]:
    splits = manifest["splits"]
    yield all(isinstance(manifest[key], str) for key in _TEXTS)
    yield _are_counts(manifest, *_COUNTS) and manifest["dtype"] in _TYPES
    yield isinstance(manifest.get("settings", {}), dict)
    yield list(splits) in (["train"], ["train", "val"])
    yield len({"mask" in entry for split in splits.values() for entry in split["files"]}) == 1
    for name, split in splits.items():
        files, names = split["files"], [entry["name"] for entry in split["files"]]
        yield _are_counts(split, "documents", "tokens") and names == sorted(set(names))
        yield all(_are_counts(entry, "offset", "tokens") for entry in files)
        yield split["tokens"] == sum(entry["tokens"] for entry in files)
        names += [entry["mask"] for entry in files if "mask" in entry]
        yield all(OUR_FILES.fullmatch(each) and each.startswith(name) for each in names)


def _are_counts(holder: Manifest, *keys: str) -> bool:
    return all(type(holder[key]) is int and holder[key] >= 0 for key in keys)


def type_of(manifest: Manifest) -> np.dtype[Any]:
    return np.dtype(_TYPES[manifest["dtype"]])


def _entries(manifest: Manifest) -> list[Manifest]:
    return [entry for split in manifest["splits"].values() for entry in split["files"]]


def require_sizes(folder: Path, manifest: Manifest) -> None:
    for entry in _entries(manifest):
        size = entry["offset"] + entry["tokens"] * type_of(manifest).itemsize
        _require_size(folder / entry["name"], size)
        if "mask" in entry:
            _require_size(folder / entry["mask"], entry["tokens"])


def require_content(folder: Path, manifest: Manifest) -> None:
    """Reads every shard. Also looks for a split that the manifest has lost."""
    for entry in _entries(manifest):
        require_checksums(folder, manifest, entry)
    is_alone = "val" not in manifest["splits"]
    if is_alone and manifest.get("settings", {}).get("val"):
        raise ShardError(f"{folder / MANIFEST} has lost its split 'val'. Copy it again.")


def require_side_files(folder: Path, manifest: Manifest) -> None:
    """Those that only a trainer reads."""
    if manifest.get("layout") == "bin":
        _require_size(folder / "meta.pkl", len(nanogpt_meta(manifest["vocab_size"])))
    if manifest.get("layout") == "megatron":
        for name, split in manifest["splits"].items():
            _require_size(folder / f"{name}.idx", megatron_index_size(split["documents"]))


def require_checksums(folder: Path, manifest: Manifest, entry: Manifest) -> None:
    """Release 0.2.0 wrote none. A zeroed stretch then shows as <PAD>, if no text could spell it."""
    path = folder / entry["name"]
    if "crc32" in entry:
        sums = {entry["name"]: entry["crc32"], entry.get("mask"): entry.get("mask_crc32")}
        changed = [name for name, crc in sums.items() if name and _crc32(folder / name) != crc]
    else:
        settings = str(manifest.get("settings"))
        may_pad = "allowed_special" in settings or "<PAD>" in settings
        ids = np.memmap(path, type_of(manifest), "r", entry["offset"])
        changed = [] if may_pad or "eos_id" in manifest or ids.all() else [entry["name"]]
    if changed:
        raise ShardError(f"{folder / changed[0]} is damaged: its content changed. Copy it again.")


def _crc32(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(_CHECKED_AT_ONCE):
            crc = zlib.crc32(block, crc)
    return crc


def _require_size(path: Path, size: int) -> None:
    if not path.is_file() or path.stat().st_size != size:
        raise ShardError(f"{path} is missing or has the wrong size. Copy it again.")
