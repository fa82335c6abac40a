"""The files of a model that would be out of date once its vocabulary has changed."""

from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from tokstage.errors import MALFORMED, TokstageError
from tokstage.formats.hub import TOKENIZER
from tokstage.formats.model_folder import ModelFolder
from tokstage.formats.tokenizer_files import ADDED_FILE, CONFIG, OTHER_FORMS
from tokstage.formats.tokenizer_json import ids_in_model
from tokstage.formats.vocabulary_file import is_vocabulary_file
from tokstage.store.loading import load_vocabulary

# Other forms of the model, earlier states of it, and the records of git and of a download.
_FOLDERS = ["coreml", "metal", "onnx", "openvino", "original", "checkpoint-*", ".git", ".cache"]
_FILES = [
    *OTHER_FORMS,
    "pytorch_model*.bin*",
    "tf_model*.h5*",
    "flax_model*.msgpack*",
    "rust_model.ot",
    "consolidated.*",
    "consolidated-*-of-*",
    "optimizer.pt",
    *(f"model{ending}" for ending in (".bin", ".ckpt*", ".pt", ".pth", "*.onnx*")),
    *(f"*.{ending}" for ending in ("gguf", "nemo", "tflite")),
]
_OTHER_SAFETENSORS = ["model.*safetensors*", "model-*-of-*.safetensors"]
NOT_TO_DOWNLOAD = [*_FILES, *(f"{each}/*" for each in _FOLDERS)]
_TOKENIZERS = [TOKENIZER, CONFIG, ADDED_FILE, *OTHER_FORMS]
_HEAD_SIZE = 4096


def stale_by_name(name: str) -> str | None:
    """For a path within a model, that is none of its weights: it, or its folder, if it is stale."""
    top, slash, _ = name.partition("/")
    if slash and any(fnmatchcase(top, each) for each in _FOLDERS):
        return top + slash
    patterns = ["*.gguf"] if slash else [*_FILES, *_OTHER_SAFETENSORS]
    return name if any(fnmatchcase(name, each) for each in patterns) else None


def is_another_copy(path: Path, model: ModelFolder) -> bool:
    """Whether a file or a sub-folder holds the model's vocabulary again, under whatever name."""
    with suppress(TokstageError, OSError, *MALFORMED):
        if path.is_dir():
            return _is_same_model(ModelFolder(path), model)
        if path.parent != model.path and any(fnmatchcase(path.name, each) for each in _TOKENIZERS):
            return _has_same_tokens(ModelFolder(path.parent), model)
        if path.name == "params.json":  # Mistral's and Meta's config, for `consolidated.*`
            return "vocab_size" in ModelFolder(path.parent).read(path.name)
        if path.suffix == ".db" or (path.suffix == ".jsonl" and is_vocabulary_file(_head_of(path))):
            return bool(load_vocabulary(path))  # a store also holds words of its corpus
    return False


def _head_of(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(_HEAD_SIZE).decode(errors="ignore")


def _is_same_model(folder: ModelFolder, model: ModelFolder) -> bool:
    ours, theirs = ((each.config.get("model_type"), each.stated_rows) for each in (model, folder))
    return bool(folder.config) and ours == theirs


def _has_same_tokens(folder: ModelFolder, model: ModelFolder) -> bool:
    """A part of the model may have a tokenizer of its own, which is not stale."""
    content = folder.read(TOKENIZER)
    theirs = ids_in_model(content["model"]) if content else folder.read("vocab.json")
    ours = ids_in_model(model.tokenizer["model"])
    return len(theirs.items() & ours.items()) > len(ours) / 2
