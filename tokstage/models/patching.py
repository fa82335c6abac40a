"""Changes a model's vocabulary and nothing else, in a copy of its folder.

No model is loaded: that would pick one class, one precision and one idea of the keys.
"""

import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokstage.errors import ModelError, OutputError, VocabularyError
from tokstage.extras import optional_module
from tokstage.files import draft_folder, require_vacant
from tokstage.formats.model_folder import MODEL_CONFIG, serialize_config
from tokstage.formats.tokenizer_files import CONFIG
from tokstage.formats.tokenizer_json import Json
from tokstage.formats.transformers_folder import serialize_files
from tokstage.formats.weights import (
    INDEX,
    SINGLE_FILE,
    UNTRAINED,
    Header,
    Role,
    Weights,
    headers_in,
    pickled_files,
    write_file,
    write_torch_file,
)
from tokstage.models.configs import Renumbering, require_free_ids, untied, with_default_ids
from tokstage.models.loading import explained
from tokstage.models.source import Source
from tokstage.models.stale_files import is_another_copy, stale_by_name

Edit = Callable[[Role, NDArray[Any]], NDArray[Any]]
"""Gives a table its new rows. It comes with zeros for any more, and may be changed in place."""
NewTable = Callable[[str, Role], NDArray[Any]]
"""What becomes of the table of that name."""
Deltas = Mapping[str, Callable[[], NDArray[Any]]]
"""What an adapter adds to other tensors, by their names."""

# vLLM, SGLang and llama.cpp all use a separate head for these, as their sources show. For Gemma,
# Command R, GPT-2, LFM2 and others, one of them would predict from the embedding instead.
_CAN_UNTIE = ("granite", "llama", "mistral", "phi3", "qwen2", "qwen3", "starcoder2")
_HEAD, _HEAD_FILE = "lm_head.weight", "model-head.safetensors"
_PREDICTS = re.compile(r"CausalLM|LMHead|ConditionalGeneration|MaskedLM|PreTraining|Seq2Seq")


@contextmanager
def patched_copy(source: Source, out: Path | None, dry_run: bool = False) -> Iterator["FolderCopy"]:
    """Yields a hidden copy to patch, which becomes `out` if a real run's block succeeds."""
    if out and out.resolve().is_relative_to(source.path.resolve()):
        raise OutputError(
            f"{out} is the model's own folder, or within it, and that is never changed. "
            "Choose another --out."
        )
    if out and dry_run:  # a real run's draft checks that itself
        require_vacant(out)
    with draft_folder(out) if out and not dry_run else TemporaryDirectory() as draft:
        yield FolderCopy(source, Path(draft))


@dataclass
class FolderCopy:
    """Write its other files first and its weights last, so that what can fail does so early."""

    source: Source
    path: Path

    @cached_property
    def weights(self) -> Weights:
        if not (weights := self.source.weights or self._converted()):
            raise ModelError(f"There is no {self.source.path / SINGLE_FILE}. Fetch it again.")
        return weights

    @cached_property
    def rows(self) -> int:
        if not (embedding := self.weights.embedding(self.source.stated_rows)):
            raise ModelError(
                f"{self.source.path} has no tensor that tokstage knows as an embedding of tokens. "
                "This model is not supported."
            )
        return embedding.shape[0]

    @cached_property
    def tables(self) -> dict[str, Role]:
        return self.weights.tables(self.rows)

    @cached_property
    def is_tied(self) -> bool:
        """Whether its embedding is its head too. Most classes have a default that is not saved."""
        stated = self.source.setting("tie_word_embeddings")
        if heads := self._named("head"):
            first, *others = map(self.weights.first_row, [heads[0], *self._named("embedding")])
            return stated is not False and any(np.array_equal(first, each) for each in others)
        architecture = self.source.architecture  # which has no other head, if it predicts tokens
        return bool(_PREDICTS.search(architecture) if architecture else stated)

    @property
    def can_untie(self) -> bool:
        config = self.source.config
        is_known = config.get("model_type") in _CAN_UNTIE and "auto_map" not in config
        return is_known and len(self._named("embedding")) == 1

    def require_rows(self, needed: int) -> None:
        if self.rows < needed:
            raise ModelError(
                f"{self.source.path} has an embedding of {self.rows:,} rows, too few for the "
                f"{needed:,} IDs of its own tokenizer. Give it the tokenizer that it learned."
            )

    def copy_other_files(self) -> list[str]:
        """All but the weights. Gives the names of those that would be stale, which are left out."""
        left_out = set(self.source.not_downloaded)
        for parent, folders, files in os.walk(self.source.path, followlinks=True):
            for path in [Path(parent, each) for each in (*folders, *files)]:
                name = path.relative_to(self.source.path).as_posix()
                name += "/" if path.is_dir() else ""
                if path in self.weights.metadata or (name == INDEX and self.weights.index):
                    continue
                if stale_by_name(name) or is_another_copy(path, self.source):
                    left_out.add(name)
                    folders[:] = (each for each in folders if each != path.name)
                elif path.is_dir():
                    (self.path / name).mkdir()
                else:
                    self._require_plain_file(path)
                    shutil.copyfile(path, self.path / name)
        return sorted(left_out)

    def own_configs(self, renumbering: Renumbering) -> dict[str, Json]:
        """Each but the tokenizer's, by name. The modules of sentence-transformers have some too."""
        folder, configs = self.source.path, {MODEL_CONFIG: self.source.config}
        files = [*folder.glob("*config*.json"), *folder.glob("[0-9]_*/config.json")]
        for name in sorted({file.relative_to(folder).as_posix() for file in files} - {CONFIG}):
            with suppress(VocabularyError):  # no program takes it for a config, so it is copied
                configs[name] = self.source.read(name)
        if renumbering.moves_ids:
            configs[MODEL_CONFIG] = with_default_ids(self.source)
        for name, config in configs.items():
            require_free_ids(config, renumbering, folder / name)
        return configs

    def configs(self, renumbering: Renumbering, unties: bool = False) -> dict[str, Json]:
        """With the new sizes and IDs."""
        configs = self.own_configs(renumbering)
        configs = {name: renumbering.applied_to(config) for name, config in configs.items()}
        config = renumbering.with_sizes(configs[MODEL_CONFIG])
        return configs | {MODEL_CONFIG: untied(config) if unties else config}

    def write(self, contents: dict[str, Json]) -> None:
        """Those files that have changed."""
        changed = {name: each for name, each in contents.items() if each != self.source.read(name)}
        for name, data in serialize_files(changed).items():
            (self.path / name).write_bytes(data)

    def write_weights(
        self,
        new_table: NewTable,
        unties: bool = False,
        untrained_rows: int = 0,
        deltas: Deltas = MappingProxyType({}),
    ) -> None:
        """One file's tables are in memory at a time. A file with no change is only copied."""
        weights, embedding = self.weights, self._named("embedding")[0]
        files = {file.name: dict[str, str]() for file in weights.metadata}
        for name, header in weights.headers.items():
            files[header.file.name][name] = name
        roles = self.tables.copy()
        if unties and not self._named("head"):
            files.setdefault(_HEAD_FILE if weights.index else SINGLE_FILE, {})[_HEAD] = embedding
            roles[_HEAD] = "head"
        written = weights.headers.copy()
        for file, origins in files.items():
            if origins.keys().isdisjoint([*roles, *deltas]):
                if weights.folder != self.path:
                    shutil.copyfile(weights.folder / file, self.path / file)
                continue
            tables = {
                name: new_table(origins[name], roles[name]) for name in roles.keys() & origins
            }
            headers = {name: weights.headers[origin] for name, origin in origins.items()}
            for name in tables:
                headers[name] = headers[name]._replace(shape=tables[name].shape)
            metadata = weights.metadata.get(weights.folder / file, {}).copy()
            if untrained_rows and embedding in origins:
                metadata[UNTRAINED] = str(untrained_rows)
            write_file(self.path / file, headers, partial(self._values, tables, deltas), metadata)
            written |= headers
        if weights.index:
            places = {name: file for file, names in files.items() for name in names}
            self._write_index(places, written.values())

    def grown_table(self, rows: int, edit: Edit, name: str, role: Role) -> NDArray[Any]:
        if role != "bias":
            return edit(role, self.weights.read(name, rows))
        bias = self.weights.read(name)  # which may be one row of a matrix
        padded = np.pad(bias.ravel(), (0, max(rows - bias.size, 0)))
        return edit(role, padded).reshape(*bias.shape[:-1], -1)

    def trimmed_table(self, is_kept: NDArray[np.bool_], name: str, role: Role) -> NDArray[Any]:
        if role != "bias":
            return self.weights.read_rows(name, is_kept)
        return self.weights.read(name).compress(is_kept, axis=-1)

    def _named(self, role: Role) -> list[str]:
        return [name for name, own in self.tables.items() if own == role]

    def _values(self, tables: dict[str, NDArray[Any]], deltas: Deltas, name: str) -> NDArray[Any]:
        if name in tables:
            return tables.pop(name)
        tensor = self.weights.read(name)
        return (tensor + deltas[name]()).astype(tensor.dtype) if name in deltas else tensor

    def _write_index(self, places: dict[str, str], headers: Collection[Header]) -> None:
        index, old = self.weights.index, self.weights.headers.values()
        growth = {
            "total_size": sum(each.nbytes for each in headers) - sum(each.nbytes for each in old),
            "total_parameters": sum(each.size for each in headers) - sum(each.size for each in old),
        }
        totals = index.get("metadata") or {}
        totals = totals | {key: int(totals[key]) + n for key, n in growth.items() if key in totals}
        content = index | {"metadata": totals, "weight_map": index["weight_map"] | places}
        (self.path / INDEX).write_bytes(serialize_config(content))

    def _require_plain_file(self, file: Path) -> None:
        if not (file.is_file() and os.access(file, os.R_OK)):
            raise ModelError(f"{file} cannot be read. Fetch it again, or move it away.")
        headers = headers_in(file) if file.suffix == ".safetensors" else {}
        if name := next((name for name in headers if self.rows in headers[name].shape), None):
            raise ModelError(
                f"{file} is not among the model's weights, and its tensor {name} seems to have a "
                "row for each ID. Merge it into the model, or move it away."
            )

    def _converted(self) -> Weights:
        """Pickled weights as safetensors in the copy, each with its name, type and bytes."""
        files = pickled_files(self.source.path)
        places, size = dict[str, str](), 0
        for number, file in enumerate(files, 1):
            torch = optional_module("torch", "models")
            part = f"model-{number:05}-of-{len(files):05}.safetensors"
            name = part if len(files) > 1 else SINGLE_FILE
            with explained(self.source):
                tensors = torch.load(file, "cpu", weights_only=True)
                # safetensors takes no two that share their memory, as tied ones do.
                tensors = {key: tensors.pop(key).contiguous().clone() for key in list(tensors)}
            write_torch_file(self.path / name, tensors)
            places |= dict.fromkeys(tensors, name)
            size += sum(tensor.nbytes for tensor in tensors.values())
        if len(files) > 1:
            index = {"metadata": {"total_size": size}, "weight_map": places}
            (self.path / INDEX).write_bytes(serialize_config(index))
        return Weights(self.path)
