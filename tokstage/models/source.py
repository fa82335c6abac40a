"""The model that a command starts from: a folder, or a download from Hugging Face."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokstage.errors import ModelError
from tokstage.extras import optional_module
from tokstage.formats.hub import TOKENIZER, download, is_model_name
from tokstage.formats.model_folder import MODEL_CONFIG, ModelFolder, text_config_in
from tokstage.formats.tokenizer_files import OTHER_FORMS
from tokstage.formats.weights import PICKLED, PICKLED_INDEX, quantized
from tokstage.models.stale_files import NOT_TO_DOWNLOAD, stale_by_name

SENTENCE_CONFIG = "config_sentence_transformers.json"


@dataclass(frozen=True)
class Source(ModelFolder):
    name: str | None = None
    """On the Hugging Face Hub, if it came from there."""
    not_downloaded: tuple[str, ...] = ()

    def setting(self, key: str) -> Any:
        """Of the model, or else of its part for text."""
        return self.config.get(key, text_config_in(self.config).get(key))

    def warnings(self) -> Iterator[str]:
        """Of any copy with another vocabulary."""
        if "auto_map" in self.tokenizer_config:
            yield (
                "Warning: the tokenizer's own code would read the old vocabulary, so the result "
                "does not use it. Check any text that it treats in a way of its own."
            )


def source_named(name: str) -> Source:
    """A folder, or a model on the Hub, which is downloaded without its stale files."""
    is_on_hub = is_model_name(name) and download(name, MODEL_CONFIG, "models")
    source = _downloaded(name) if is_on_hub else Source(Path(name))
    _require_plain_transformer(source)
    if not source.config:
        raise ModelError(
            f"There is no {source.path / MODEL_CONFIG}. Give a model's folder or name."
        )
    if source.setting("quantization_config"):
        raise quantized(name)
    return source


def _require_plain_transformer(source: Source) -> None:
    """sentence-transformers has other kinds of model too."""
    if source.read(SENTENCE_CONFIG).get("model_type") == "SparseEncoder":
        raise ModelError(
            f"{source.path} is a sparse encoder. Its vectors have a place for each token, so "
            "another vocabulary would change them all. This model is not supported."
        )
    modules = source.find("modules.json")
    if modules and (b"StaticEmbedding" in modules.read_bytes()):
        raise ModelError(f"{source.path} is a static embedding. This model is not supported.")
    if modules and (not source.config or source.find(f"0_Transformer/{MODEL_CONFIG}")):
        raise ModelError(
            f"{source.path} keeps its transformer in a sub-folder. If it has only one, load it in "
            "sentence-transformers and save it again."
        )


def _downloaded(name: str) -> Source:
    hub = optional_module("huggingface_hub", "models")

    def fetch(**patterns: list[str]) -> Path:
        try:
            return Path(hub.snapshot_download(name, **patterns))
        except Exception as error:  # its errors share no base
            cause = type(error).__name__
            raise ModelError(f"{name} did not download ({cause}). Check the network.") from error

    path = fetch(ignore_patterns=NOT_TO_DOWNLOAD)
    if not ModelFolder(path).weights:
        fetch(allow_patterns=[PICKLED, PICKLED_INDEX, "pytorch_model-*-of-*.bin"])
    if not ModelFolder(path).find(TOKENIZER):
        fetch(allow_patterns=list(OTHER_FORMS))
    listed = []
    with suppress(Exception):  # offline, the cache does not know what else there is
        listed = hub.list_repo_files(name)
    stale = (stale_by_name(each) for each in listed if not (path / each).exists())
    return Source(path, name, tuple(filter(None, stale)))
