"""A model's safetensors files, and which of their tensors have a row for each ID."""

import math
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from tokstage.errors import ModelError
from tokstage.extras import optional_module
from tokstage.formats.hub import read_object
from tokstage.formats.tokenizer_json import Json

SINGLE_FILE, INDEX = "model.safetensors", "model.safetensors.index.json"
PICKLED, PICKLED_INDEX = "pytorch_model.bin", "pytorch_model.bin.index.json"
"""The older form of the same files, which only torch reads."""
UNTRAINED = "tokstage_untrained_rows"
"""A count in the metadata of the embedding's file. Saving the model again leaves it out."""
FLOATS = ("F64", "F32", "F16", "BF16")

Role = Literal["embedding", "head", "bias"]
"""Of a *table*: a tensor that has a row, or an entry, for each ID."""

_HEADS = (
    r"\w*lm_head(\.out_proj)?|embed_out|output|output_layer|output_projection|decoder|head"
    r"|vocab_projector|proj_out"
)
_NAMES: dict[Role, str] = {
    "embedding": r"(embed_tokens(_per_layer)?|embed_in|wte|shared|(\w+_)?embeddings?)\.weight",
    "head": rf"({_HEADS})\.weight",
    "bias": rf"({_HEADS}|predictions)\.bias|final_logits_bias",
}
# These may have the vocabulary's size by chance: 32,768 is a usual number of IDs and of positions.
_OTHER_NAMES = re.compile(
    r"(.*\.)?(\w*position\w*|wpe|rotary_emb)\b.*"
    r"|.*\.\d+\.(.*\.)?(\w*proj\w*|\w*fc\d?|dense\w*|w[\dio]|\w*norm\w*)(\.weight|\.bias)?"
)
_BLOCK = 1 << 20  # values that are read at once


class Header(NamedTuple):
    file: Path
    shape: tuple[int, ...]
    dtype: str

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bits(self) -> int:
        number = re.search(r"\d+", self.dtype)  # which BOOL lacks
        return int(number[0]) if number else 8

    @property
    def nbytes(self) -> int:
        return self.size * self.bits // 8


class Weights:
    """Those that transformers would load from a folder. At first only the headers are read."""

    def __init__(self, folder: Path) -> None:
        self.folder, (files, self.index) = folder, _listed(folder, SINGLE_FILE, INDEX)
        self.headers: dict[str, Header] = {}
        self.metadata: dict[Path, dict[str, str]] = {}
        """Of each file."""
        for file in files:
            self.headers |= headers_in(file)
            with _opened(file) as opened:
                self.metadata[file] = opened.metadata() or {}
        if missing := sorted(self.index.get("weight_map", {}).keys() - self.headers.keys()):
            raise ModelError(f"{folder} lacks the weights {missing[0]}. Fetch it again.")

    def __bool__(self) -> bool:
        return bool(self.headers)

    @property
    def untrained_rows(self) -> int:
        counts = (each.get(UNTRAINED, "") for each in self.metadata.values())
        return max((int(count) for count in counts if count.isdecimal()), default=0)

    def embedding(self, stated_rows: int | None) -> Header | None:
        """Of the text: the one with so many rows, or else the longest."""
        found = [
            header
            for name, header in self.headers.items()
            if _role_of(name) == "embedding" and len(header.shape) == 2
        ]
        return max(found, key=lambda h: (h.shape[0] == stated_rows, h.shape[0]), default=None)

    def tables(self, rows: int) -> dict[str, Role]:
        """By name. Where it is unclear whether a tensor is one, it refuses."""
        found: dict[str, Role] = {}
        for name, (_, shape, dtype) in self.headers.items():
            role = _role_of(name)
            fits = math.prod(shape) == rows if role == "bias" else shape[:-1] == (rows,)
            if role and fits and dtype in FLOATS:
                found[name] = role
            elif role and fits:
                raise quantized(self.folder)
            elif (rows in shape and not _OTHER_NAMES.fullmatch(name)) or _must_be_table(name):
                raise ModelError(
                    f"{self.folder} has the tensor {name}, of shape {list(shape)}, and tokstage "
                    f"cannot tell how that follows its {rows:,} rows. This model is not supported."
                )
        return found

    def read(self, name: str, rows: int = 0) -> NDArray[Any]:
        """With zeros after it, up to so many rows."""
        shape = self.headers[name].shape
        if not shape or 0 in shape:
            with self._opened_for(name) as opened:
                return np.asarray(opened.get_tensor(name))
        values = np.empty(0)
        for start, block in self._blocks(name):
            if not start:
                values = np.zeros((max(rows, shape[0]), *shape[1:]), block.dtype)
            values[start : start + len(block)] = block
        return values

    def read_rows(self, name: str, is_wanted: NDArray[np.bool_]) -> NDArray[Any]:
        """The others are never in memory together."""
        values, places = np.empty(0), np.cumsum(np.append(0, is_wanted))
        for start, block in self._blocks(name):
            if not start:
                values = np.empty((places[-1], *block.shape[1:]), block.dtype)
            end = start + len(block)
            values[places[start] : places[end]] = block[is_wanted[start:end]]
        return values

    def _blocks(self, name: str) -> Iterator[tuple[int, NDArray[Any]]]:
        """Mapped pages count as memory until the file is closed, so it is opened for each."""
        rows, *others = self.headers[name].shape
        step = max(_BLOCK // math.prod(others), 1)
        for start in range(0, rows, step):
            with self._opened_for(name) as opened:
                block = opened.get_slice(name)[start : min(start + step, rows)]
            yield start, block

    def _opened_for(self, name: str) -> AbstractContextManager[Any]:
        optional_module("ml_dtypes", "models")  # which teaches NumPy bfloat16
        file, _, dtype = self.headers[name]
        if dtype.startswith("F") and dtype not in FLOATS:
            raise quantized(self.folder)
        return _opened(file)

    def first_row(self, name: str) -> NDArray[np.float64]:
        with self._opened_for(name) as opened:
            return np.asarray(opened.get_slice(name)[:1], np.float64)


def quantized(model: object) -> ModelError:
    return ModelError(f"{model} is quantized. Give the model that it was made from.")


def pickled_files(folder: Path) -> list[Path]:
    """Those that transformers would load from a folder with no safetensors."""
    files, _ = _listed(folder, PICKLED, PICKLED_INDEX)
    for file in files:
        if not file.is_file():
            raise _damaged(file)
        with file.open("rb") as opened:  # an archive, or in the oldest form a bare pickle
            if opened.read(1) != b"\x80" and not zipfile.is_zipfile(opened):
                raise _damaged(file)
    return files


def _listed(folder: Path, single: str, index: str) -> tuple[list[Path], Json]:
    """The one file, or else those of the index; and that index."""
    if (folder / single).is_file():
        return [folder / single], {}
    if not (folder / index).is_file():
        return [], {}
    content = read_object(folder / index)
    places = content.get("weight_map")
    names = sorted(set(map(str, places.values()))) if isinstance(places, dict) else []
    if not names or any(Path(name).name != name for name in names):
        raise ModelError(f"{folder / index} lists no files beside it. Fetch it again.")
    return [folder / name for name in names], content


def headers_in(file: Path) -> dict[str, Header]:
    with _opened(file) as opened:
        slices = {name: opened.get_slice(name) for name in opened.keys()}  # noqa: SIM118
        return {name: Header(file, (*s.get_shape(),), s.get_dtype()) for name, s in slices.items()}


def write_file(
    path: Path,
    headers: Mapping[str, Header],
    values_of: Callable[[str], NDArray[Any]],
    metadata: Mapping[str, str],
) -> None:
    """Asks for one tensor at a time, where safetensors' own writer needs them all in memory.

    They may come from the file that this one replaces.
    """
    names = sorted(headers, key=lambda name: -headers[name].bits)  # so that each is aligned
    index: Json = {"__metadata__": {"format": "pt", **metadata}}
    end = 0
    for name in names:
        header, start, end = headers[name], end, end + headers[name].nbytes
        index[name] = {"dtype": header.dtype, "shape": header.shape, "data_offsets": (start, end)}
    text = orjson.dumps(index)
    text += b" " * (-len(text) % 8)
    draft = path.with_name(f".{path.name}.part")
    with draft.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name in names:
            file.write(values_of(name).ravel().view(np.uint8).data)
    draft.replace(path)


def write_torch_file(path: Path, tensors: dict[str, Any]) -> None:
    """With the permissions of any other new file, where safetensors would make it private."""
    path.touch()
    mode = path.stat().st_mode
    try:
        optional_module("safetensors.torch", "models").save_file(tensors, path, {"format": "pt"})
    except SafetensorError as error:  # such as a full disk
        raise OSError(0, str(error)) from error
    path.chmod(mode)


def _role_of(name: str) -> Role | None:
    if _OTHER_NAMES.fullmatch(name):
        return None
    return next((role for role, end in _NAMES.items() if re.search(rf"(^|\.)({end})$", name)), None)


def _must_be_table(name: str) -> bool:
    return name == "lm_head.weight" or name.endswith("embed_tokens_per_layer.weight")


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    try:
        with safe_open(file, "np") as opened:
            yield opened
    except (OSError, SafetensorError):
        raise _damaged(file) from None


def _damaged(file: Path) -> ModelError:
    fault = "damaged or cut short" if file.exists() else "missing"
    return ModelError(f"{file} is {fault}. Fetch it again.")
