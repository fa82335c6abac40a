"""Finds and loads a transformers model."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from tokstage.errors import ModelError, OptionError
from tokstage.extras import optional_module
from tokstage.formats.hub import download, is_model_name
from tokstage.formats.model_folder import MODEL_CONFIG, ModelFolder

_WANTED = ["*.json", "*.jinja", "model*.safetensors"]
_TYPES = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}


def folder_of(source: str) -> ModelFolder:
    """A model that is named is downloaded."""
    path = Path(source)
    if is_model_name(source) and download(source, MODEL_CONFIG, "models"):
        hub = optional_module("huggingface_hub", "models")
        try:
            path = Path(
                hub.snapshot_download(source, allow_patterns=_WANTED, ignore_patterns="*/*")
            )
        except Exception as error:  # its errors share no base
            raise ModelError(f"{source} did not download ({error}). Try again.") from error
    if not (folder := ModelFolder(path)).config:
        raise ModelError(f"There is no {path / MODEL_CONFIG}. Give a model's folder or name.")
    return folder


def device_named(name: str | None) -> Any:
    """By default a GPU, if there is one."""
    try:
        found = (
            torch.accelerator.current_accelerator() if torch.accelerator.is_available() else "cpu"
        )
        return torch.zeros(1, device=name or found).device
    except (AssertionError, ImportError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise OptionError(f"--device {name} cannot be used: {cause}. Try cpu or cuda.") from None


def load_as_saved(folder: ModelFolder) -> Any:
    """With no bit of any weight changed."""
    return _load(folder, _TYPES.get(folder.embedding.get("dtype", ""), "auto"))


def is_fast_in_bfloat16(device: Any) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


def load_to_run(folder: ModelFolder, device: Any) -> Any:
    """In bfloat16 only if it was saved so and the device is fast at that."""
    is_narrow = is_fast_in_bfloat16(device) and folder.embedding.get("dtype") == "BF16"
    model = _load(folder, torch.bfloat16 if is_narrow else torch.float32)
    return model.to(device).eval().requires_grad_(False)


def load_tokenizer(folder: ModelFolder) -> Any:
    """As its tokenizer.json says, whatever class AutoTokenizer would put in its place."""
    kind = transformers.PreTrainedTokenizerFast if folder.tokenizer else transformers.AutoTokenizer
    with _explained(folder):
        return kind.from_pretrained(folder.path, trust_remote_code=False)


def context_of(model: Any) -> int:
    return getattr(model.config.get_text_config(), "max_position_embeddings", None) or 1 << 20


@contextmanager
def seeded(device: Any, seed: int) -> Iterator[None]:
    """The caller's own random numbers go on afterwards as they would have."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed % 2**63)
        yield


@contextmanager
def quietly() -> Iterator[None]:
    """Without transformers' own progress bars."""
    logging = transformers.utils.logging
    was_on = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if was_on:
            logging.enable_progress_bar()


def _load(folder: ModelFolder, dtype: Any) -> Any:
    if "quantization_config" in folder.config:
        raise ModelError(f"{folder.path} is quantized. Give the model that it was made from.")
    with _explained(folder), quietly():
        model, found = transformers.AutoModelForCausalLM.from_pretrained(
            folder.path, dtype=dtype, trust_remote_code=False, output_loading_info=True
        )
    if missing := sorted(found["missing_keys"]):
        raise ModelError(
            f"{folder.path} lacks the weights {missing[0]}. Give a causal model, whole."
        )
    return model


@contextmanager
def _explained(folder: ModelFolder) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # its errors share no base
        cause = (str(error).splitlines() or [type(error).__name__])[0].rstrip(".")
        raise ModelError(f"transformers cannot load {folder.path}: {cause}.") from error
