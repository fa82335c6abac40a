"""Writes a GGUF file: a vocabulary, and the weights of a Llama folder or of a converted file."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokstage.errors import OptionError, VocabularyError
from tokstage.extras import optional_module
from tokstage.files import cannot_write, draft_of, is_blank
from tokstage.formats.export import Export, Saved
from tokstage.formats.model_fit import form_of, is_padded, require_fit
from tokstage.formats.model_folder import ModelFolder, end_of_turn, template_for
from tokstage.options import Exporting
from tokstage.vocabulary import Vocabulary

_FINGERPRINT = "tokstage.fingerprint"
_HEAD_SIZE = 4096
_EMBEDDING, _HEAD = "model.embed_tokens.weight", "lm_head.weight"
_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}  # NumPy has no bfloat16


def gguf_export(add_vocabulary: Callable[[Any, Vocabulary, Any], None], note: str) -> Export:
    """`add_vocabulary` takes a writer, the vocabulary, and the types of tokens."""

    def write(saved: Saved, path: Path, exporting: Exporting) -> Sequence[str]:
        vocabulary, types = saved.vocabulary, gguf_library().TokenType
        folder = ModelFolder(Path(exporting.model)) if exporting.model else None
        notes = require_fit(folder, vocabulary) if folder else []
        checkpoint = Checkpoint(folder, vocabulary) if folder else None
        vocabulary = form_of(vocabulary).beside(vocabulary, folder) if folder else vocabulary
        if not checkpoint and _holds_a_model(path):
            raise OptionError(f"{path} holds a model. Give --model again, or another name.")
        with writing(path, "llama", vocabulary) as writer:
            add_vocabulary(writer, vocabulary, types)
            for role in vocabulary.role_texts:
                getattr(writer, f"add_{role}_id")(getattr(vocabulary.roles, role[:3]))
            add_template(writer, vocabulary, template_for(vocabulary, exporting, folder))
            if checkpoint:
                checkpoint.add_to(writer)
        return [note, *notes]

    return Export(write, _is_earlier, ("chat_template", "model"))


def gguf_library() -> Any:
    return optional_module("gguf", "gguf", OptionError)


@contextmanager
def writing(path: Path, architecture: str, vocabulary: Vocabulary) -> Iterator[Any]:
    """A writer to fill. The file appears if the block succeeds."""
    with draft_of(path) as draft:
        writer = gguf_library().GGUFWriter(draft, architecture, use_temp_file=True)
        try:
            writer.add_string(_FINGERPRINT, vocabulary.version.fingerprint)
            yield writer
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
        except OSError as error:
            raise cannot_write(path, error) from error
        finally:
            writer.close()


def add_template(writer: Any, vocabulary: Vocabulary, template: Any) -> None:
    if template:
        writer.add_chat_template(template)
    if (turn_end := end_of_turn(vocabulary, template)) is not None:
        writer.add_eot_token_id(turn_end)


def _head(path: Path) -> bytes:
    if is_blank(path):
        return b""
    with path.open("rb") as file:
        return file.read(_HEAD_SIZE)


def _holds_a_model(path: Path) -> bool:
    """The header counts the tensors, after the signature and the format's version."""
    return any(_head(path)[8:16])


def _is_earlier(path: Path, vocabulary: Vocabulary) -> bool:
    found = re.match(rb"(?s)GGUF.*?%b.{12}([0-9a-f]{64})" % _FINGERPRINT.encode(), _head(path))
    return is_blank(path) or (found is not None and vocabulary.was_known_as(found[1].decode()))


class Checkpoint:
    """A Llama checkpoint of transformers, in the terms of GGUF."""

    def __init__(self, folder: ModelFolder, vocabulary: Vocabulary) -> None:
        """Refuses what llama.cpp would not run as transformers does."""
        self._folder, self._size, self._gguf = folder.path, len(vocabulary), gguf_library()
        try:
            self._config = folder.config
            if self._config:
                self._require_llama()
            self._tensors = self._find_tensors(folder.weights.metadata)
            rows = self._tensors[_EMBEDDING].shape[0]
        except (OSError, ValueError, LookupError, AttributeError) as error:
            raise self._refusal(
                f"is not a whole checkpoint ({type(error).__name__}: {error})",
                "Name a folder that `save_pretrained` wrote for a LlamaForCausalLM.",
            ) from error
        # The maker of a pretrained model padded it at will.
        if not (rows >= self._size if vocabulary.inherited else is_padded(self._size, rows)):
            raise self._refusal(
                f"has an embedding of {rows:,} rows, and this vocabulary has {self._size:,} IDs",
                "Choose the version that it was trained on, with --db and --at.",
            )

    def add_to(self, writer: Any) -> None:
        try:
            self._add_shape(writer)
        except KeyError as error:
            raise self._refusal(f"lacks {error} in its config.json", "Save it again.") from None
        names = self._gguf.get_tensor_name_map(
            self._gguf.MODEL_ARCH.LLAMA, self._config["num_hidden_layers"]
        )
        for name, tensor in self._tensors.items():
            if (new_name := names.get_name(name, try_suffixes=(".weight", ".bias"))) is None:
                raise self._refusal(
                    f"has a tensor that a Llama lacks, {name}", "Merge any adapter."
                )
            if tensor.dtype not in _TYPES:
                raise self._refusal(f"has tensors of type {tensor.dtype}", "Save it unquantized.")
            values = tensor.mmap_bytes().view(_TYPES[tensor.dtype]).reshape(tensor.shape)
            values = self._rearranged(name, values)
            if values.ndim == 1:  # llama.cpp adds and multiplies these only as float32
                is_bfloat = tensor.dtype == "BF16"
                values = (
                    (values.astype("<u4") << 16).view("<f4") if is_bfloat else values.astype("<f4")
                )
            kind = self._gguf.GGMLQuantizationType["F32" if values.ndim == 1 else tensor.dtype]
            writer.add_tensor(new_name, values, raw_dtype=kind)

    @property
    def _rope(self) -> dict[str, Any]:
        """transformers 5 keeps in one place what 4 kept in two."""
        config = self._config
        rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
        older = {
            "rope_theta": config.get("rope_theta", 10_000),
            "rope_type": rope.get("type", "default"),
        }
        return older | dict(rope)

    def _require_llama(self) -> None:
        found = {
            "model_type": (self._config.get("model_type"), ["llama"]),
            "hidden_act": (self._config.get("hidden_act", "silu"), ["silu"]),
            "rope_type": (self._rope["rope_type"], ["default", "linear", "llama3"]),
        }
        for key, (value, known) in found.items():
            if value not in known:
                raise self._refusal(
                    f"has the {key} {value}",
                    f"Only {' or '.join(known)} is exported. An adopted vocabulary also goes "
                    "into a file from llama.cpp's converter: give that as --model.",
                )

    def _find_tensors(self, files: Iterable[Path]) -> dict[str, Any]:
        tensors: dict[str, Any] = {}
        for file in files:
            with self._gguf.utility.SafetensorsLocal(file) as found:
                tensors |= found
        if _HEAD not in tensors and not self._config.get("tie_word_embeddings"):
            raise KeyError(_HEAD)
        return tensors

    def _add_shape(self, writer: Any) -> None:
        config, rope = self._config, self._rope
        heads = config["num_attention_heads"]
        head_size = config.get("head_dim") or config["hidden_size"] // heads
        writer.add_name(self._folder.resolve().name)
        writer.add_vocab_size(self._size)
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_head_count(heads)
        writer.add_head_count_kv(config.get("num_key_value_heads") or heads)
        writer.add_key_length(head_size)
        writer.add_value_length(head_size)
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
        writer.add_rope_dimension_count(head_size)
        writer.add_rope_freq_base(rope["rope_theta"])
        if rope["rope_type"] == "linear":
            writer.add_rope_scaling_type(self._gguf.RopeScalingType.LINEAR)
            writer.add_rope_scaling_factor(rope["factor"])
        elif rope["rope_type"] == "llama3":
            writer.add_tensor("rope_freqs.weight", _llama3_divisors(rope, head_size))

    def _rearranged(self, name: str, values: NDArray[Any]) -> NDArray[Any]:
        if name in (_EMBEDDING, _HEAD):
            return values[: self._size]  # without its padding
        heads = self._config["num_attention_heads"]
        if ".k_proj." in name:
            heads = self._config.get("num_key_value_heads") or heads
        elif ".q_proj." not in name:
            return values
        # transformers rotates each half of a head against the other, and llama.cpp neighbours.
        return values.reshape(heads, 2, -1, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)

    def _refusal(self, fault: str, way_out: str) -> VocabularyError:
        return VocabularyError(f"{self._folder} {fault}. {way_out}")


def _llama3_divisors(rope: dict[str, Any], head_size: int) -> NDArray[np.float32]:
    """Of each frequency: `factor` for slow turns, 1 for fast ones, and a blend between."""
    frequencies = rope["rope_theta"] ** -(np.arange(0, head_size, 2) / head_size)
    turns = rope["original_max_position_embeddings"] * frequencies / (2 * math.pi)
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    kept = np.clip((turns - low) / (high - low), 0, 1)
    divisors: NDArray[np.float32] = (1 / (kept + (1 - kept) / rope["factor"])).astype(np.float32)
    return divisors
