"""Reads a manifest, and trusts nothing in it: not its shape, and not that the files are so."""

import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tokstage.errors import ShardError
from tokstage.shards.layouts import (
    MANIFEST,
    MANIFEST_FORMAT,
    OUR_FILES,
    megatron_index_size,
    nanogpt_meta,
)

Manifest = dict[str, Any]
_TEXTS = ("fingerprint", "corpus_sha256")
_COUNTS = ("vocab_size", "unknown_characters", "dropped_documents")
_TYPES = {"uint16": "<u2", "uint32": "<u4", "int32": "<i4"}
_CHECKED_AT_ONCE = 1 << 22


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
        may_pad = any(
            word in str(manifest.get("settings")) for word in ("allowed_special", "<PAD>")
        )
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
