"""Another's tokenizer: its files, here or on the Hugging Face Hub, and the library that runs it."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import orjson

from tokstage.errors import VocabularyError
from tokstage.extras import optional_module
from tokstage.files import read_at_most

TOKENIZER = "tokenizer.json"
LARGEST_FILE = 256 << 20

_MODEL_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_FILE_SUFFIXES = (".db", ".json", ".jsonl", ".sqlite", ".sqlite3", ".model", ".gguf")


def is_model_name(source: str) -> bool:
    is_like_one = _MODEL_NAME.fullmatch(source) and not source.lower().endswith(_FILE_SUFFIXES)
    return bool(is_like_one) and not Path(source).exists()


def tokenizer_file(source: str, extra: str) -> Path:
    path = Path(source)
    if not (path.exists() or is_model_name(source)):
        raise VocabularyError(f"There is no {source}. Check the path, or give a model's name.")
    if path.exists() and not path.is_dir():
        return path
    if found := file_beside(source, TOKENIZER, extra):
        return found
    raise VocabularyError(
        f"There is no {path / TOKENIZER}. Check the name. If the model has only other tokenizer "
        "files, load it with transformers' AutoTokenizer, and write one with `save_pretrained`."
    )


def file_beside(source: str, name: str, extra: str) -> Path | None:
    if is_model_name(source):
        return download(source, name, extra)
    path = Path(source, name) if Path(source).is_dir() else Path(source).parent / name
    is_its_own = Path(source).is_dir() or Path(source).name == TOKENIZER
    return path if is_its_own and path.is_file() else None


def download(model: str, name: str, extra: str) -> Path | None:
    """None if the model has no such file, as a 404 says now or said before."""
    hub = optional_module("huggingface_hub", extra)
    try:
        return Path(hub.hf_hub_download(model, name))
    except Exception as error:  # its errors share no base
        kinds = {kind.__name__ for kind in type(error).__mro__}
        if "EntryNotFoundError" in kinds:
            responses = (getattr(each, "response", None) for each in (error, error.__cause__))
            is_absent = any(getattr(each, "status_code", None) == 404 for each in responses)
            if is_absent or hub.try_to_load_from_cache(model, name):
                return None
        if "GatedRepoError" in kinds:
            raise VocabularyError(
                f"{model} is gated. Accept its terms on Hugging Face, and set HF_TOKEN."
            ) from error
        raise VocabularyError(
            f"{model} is no file here, and its {name} did not download from Hugging Face "
            f"({type(error).__name__}). Check the name and the network, and any HF_TOKEN."
        ) from error


def read_tokenizer_file(path: Path) -> bytes:
    if (data := read_at_most(path, LARGEST_FILE)) is None:
        raise VocabularyError(f"{path} is over 256 MiB, too large for a tokenizer. Check the path.")
    return data


def read_object(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_tokenizer_file(path))
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict):
        raise VocabularyError(f"{path} is not a JSON object, or is cut short. Fetch it again.")
    return content


class LibraryTokenizer:
    """For `tokenizers` 0.23 and 1.x alike. It adds no specials, and neither cuts nor pads."""

    def __init__(self, content: dict[str, Any], extra: str = "adopt") -> None:
        library = optional_module("tokenizers", extra)
        plain = content | {"truncation": None, "padding": None, "post_processor": None}
        try:
            loaded = library.Tokenizer.from_str(orjson.dumps(plain).decode())
            self._loaded = loaded.compile() if hasattr(loaded, "compile") else loaded
        except BaseException as error:  # it raises no class of its own, and may panic
            if isinstance(error, KeyboardInterrupt | MemoryError):
                raise
            raise VocabularyError(
                f"tokenizers cannot load it ({error}). Check the file."
            ) from error
        self._encode = getattr(self._loaded, "encode_batch_fast", self._loaded.encode_batch)

    def ids_by_name(self) -> dict[str, int]:
        return dict(self._loaded.get_vocab(with_added_tokens=True))

    def encode(self, text: str) -> list[int]:
        """On the calling thread, and without the GIL."""
        ids: list[int] = self._encode([text], add_special_tokens=False)[0].ids
        return ids

    def encode_packed(self, text: str) -> bytes:
        """The same as uint32. Since 1.0 that needs no list, which took longer than encoding."""
        import numpy as np

        (found,) = self._encode([text], add_special_tokens=False)
        ids = np.from_dlpack(found.ids_dlpack) if hasattr(found, "ids_dlpack") else found.ids
        return np.asarray(ids, np.uint32).tobytes()

    def encode_batch(self, texts: Sequence[str]) -> list[list[int]]:
        """On the library's own threads."""
        return [each.ids for each in self._encode(texts, add_special_tokens=False)]
