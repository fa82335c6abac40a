"""Copies the encoded documents into each split's files, in their order or shuffled."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokstage.chat.loss_mask import COUNTS
from tokstage.options import Sharding
from tokstage.shards.layouts import (
    ShardFile,
    files_for,
    id_type,
    mask_name,
    nanogpt_meta,
    write_megatron_index,
)
from tokstage.shards.splitting import Splitting, shuffled
from tokstage.shards.work_folder import Spool
from tokstage.threads import batched
from tokstage.tokenizer import Tokenizer

Places = NDArray[np.int64]
"""A row for each document: where on the spool it starts and ends."""

_COPIED_AT_ONCE = 2 << 20
_SHUFFLED_AT_ONCE = 1 << 14
CONTEXT = 16  # IDs, to tell whether a space is implied


def assemble(
    folder: Path,
    spool: Spool,
    splitting: Splitting,
    sharding: Sharding,
    tokenizer: Tokenizer,
    is_masked: bool,
) -> dict[str, Any]:
    """Writes all files into `folder`, and returns the splits of the manifest."""
    sizes = splitting.sizes(partial(_decoded_size, tokenizer, spool))
    dtype = id_type(sharding, tokenizer.vocab_size)
    splits: dict[str, Any] = {}
    writers: dict[str, _SplitWriter] = {}
    orders: dict[str, Callable[[], Iterator[Places]]] = {}
    for split in ["train", "val"] if splitting.fraction or splitting.cut else ["train"]:
        documents, tokens = splitting.totals(split)
        files = files_for(sharding, split, tokens, dtype)
        splits[split] = {
            "documents": documents,
            "tokens": tokens,
            "files": [],
            "bytes": sizes[split],
        }
        writers[split] = _SplitWriter(folder, files, dtype, is_masked)
        orders[split] = partial(splitting.places, split)
        if sharding.shuffle is not None:
            orders[split] = _shuffled_order(folder, splitting, split, sharding.shuffle)
        if sharding.format == "megatron":
            write_megatron_index(folder / f"{split}.idx", partial(_lengths, orders[split]), dtype)
    if sharding.format == "bin":
        (folder / "meta.pkl").write_bytes(nanogpt_meta(tokenizer.vocab_size))
    if sharding.shuffle is None:
        _copy_and_release(spool, splitting, writers)
    else:
        for split, writer in writers.items():
            for stretches in _small_groups(orders[split]()):
                writer.write(spool.gather(stretches))
    for split, writer in writers.items():
        splits[split]["files"] = list(writer.entries())
        if is_masked:
            splits[split]["counted_tokens"] = writer.counted
    return splits


def _copy_and_release(
    spool: Spool, splitting: Splitting, writers: dict[str, "_SplitWriter"]
) -> None:
    """One pass serves both splits, so the spool shrinks as fast as the shards grow."""
    for block in splitting:
        ends = block.start + np.cumsum(block.lengths)
        for start in range(block.start, int(ends[-1]), _COPIED_AT_ONCE):
            stop = min(start + _COPIED_AT_ONCE, int(ends[-1]))
            ids = spool.read(start, stop)
            if block.is_val.any():
                is_val = np.repeat(block.is_val, np.diff(ends.clip(start, stop), prepend=start))
                writers["val"].write(ids[is_val])
                ids = ids[~is_val]
            writers["train"].write(ids)
            spool.release(stop)


def _shuffled_order(
    folder: Path, splitting: Splitting, split: str, seed: int
) -> Callable[[], Iterator[Places]]:
    """The places wait in a file in `folder`. A document that lost its end stays last."""
    path = folder / f"{split}.places"
    with path.open("wb") as file:
        for places in splitting.places(split):
            file.write(places.tobytes())
    count = splitting.totals(split).documents
    moved = count - 1 if splitting.cut is not None and split == "train" else count

    def order() -> Iterator[Places]:
        with path.open("rb", buffering=0) as file:

            def row(number: int) -> bytes:
                file.seek(16 * number)
                return file.read(16)

            unmoved = np.arange(moved, count)
            for numbers in chain(shuffled(moved, seed, _SHUFFLED_AT_ONCE), [unmoved]):
                yield np.frombuffer(b"".join(map(row, numbers.tolist())), np.int64).reshape(-1, 2)

    return order


def _lengths(order: Callable[[], Iterator[Places]]) -> Iterator[NDArray[np.int64]]:
    return (places[:, 1] - places[:, 0] for places in order())


def _small_groups(blocks: Iterable[Places]) -> Iterator[list[range]]:
    """Stretches of IDs that are small enough to hold together."""
    stretches = (
        range(at, min(at + _COPIED_AT_ONCE, end))
        for start, end in chain.from_iterable(places.tolist() for places in blocks)
        for at in range(start, end, _COPIED_AT_ONCE)
    )
    return batched(stretches, len, _COPIED_AT_ONCE)


class _SplitWriter:
    """Fills a split's files one after another."""

    def __init__(
        self, folder: Path, files: list[ShardFile], dtype: np.dtype[Any], is_masked: bool
    ) -> None:
        self._folder, self._dtype, self._is_masked = folder, dtype, is_masked
        self._files, self._waiting = files, iter(files)
        self._name, self._room = "", 0
        self.counted = 0
        self._checksums: dict[str, int] = {}

    def entries(self) -> Iterator[dict[str, Any]]:
        """The manifest's, once all is written."""
        for name, header, tokens in self._files:
            entry = {"name": name, "offset": len(header), "tokens": tokens}
            entry["crc32"] = self._checksums[name]
            if self._is_masked:
                entry |= {"mask": mask_name(name), "mask_crc32": self._checksums[mask_name(name)]}
            yield entry

    def write(self, ids: NDArray[Any]) -> None:
        while len(ids):
            if not self._room:
                self._name, header, self._room = next(self._waiting)
                self._append(self._name, header)
            some, ids = ids[: self._room], ids[self._room :]
            self._room -= len(some)
            if self._is_masked:
                mask = some >= COUNTS
                self.counted += int(np.count_nonzero(mask))
                self._append(mask_name(self._name), mask.data)
                some = (some & ~COUNTS).astype(self._dtype)
            self._append(self._name, some.data)

    def _append(self, name: str, data: bytes | memoryview) -> None:
        with (self._folder / name).open("ab") as file:
            file.write(data)
        self._checksums[name] = zlib.crc32(data, self._checksums.get(name, 0))


def _decoded_size(tokenizer: Tokenizer, spool: Spool, start: int, end: int) -> int:
    """The bytes that these IDs add to those before them."""
    size = 0
    for at in range(start, end, _COPIED_AT_ONCE):
        context = max(at - CONTEXT, 0)
        ids = spool.read(context, min(at + _COPIED_AT_ONCE, end)).astype(np.uint32) & ~COUNTS
        size += len(tokenizer.decode_bytes(ids)) - len(tokenizer.decode_bytes(ids[: at - context]))
    return size
