"""The tokenizers that a vocabulary can be compared with: ours, or Hugging Face's."""

import json
import re
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tokstage.engine import current_engine
from tokstage.engine.documents import DocumentEncoder
from tokstage.errors import VocabularyError
from tokstage.extras import how_to_install
from tokstage.operations.loading import load_vocabulary
from tokstage.store.connection import is_database
from tokstage.vocabulary import Vocabulary

_FILE = "tokenizer.json"
_MODEL_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_FILE_SUFFIXES = (".db", ".json", ".jsonl", ".sqlite", ".sqlite3")


class Rival(NamedTuple):
    name: str
    vocab_size: int
    spend: Callable[[list[bytes]], tuple[int, int]]
    """How many IDs these texts take, and how many of them mean "unknown"."""


def own_rival(name: str, vocabulary: Vocabulary, threads: int) -> Rival:
    encoder = DocumentEncoder(current_engine(), vocabulary, lambda lost: None)

    def spend(texts: list[bytes]) -> tuple[int, int]:
        stream = encoder.encode(([text] for text in texts), threads=threads)
        ids = np.frombuffer(b"".join([block for block, _ in stream]), np.uint32)
        return len(ids), int(np.count_nonzero(ids == vocabulary.roles.unk))

    return Rival(name, len(vocabulary), spend)


def rival_named(name: str, threads: int) -> Rival:
    """A store, a vocabulary file, a tokenizer.json or its folder; failing those, a model's name."""
    path = Path(name, _FILE) if Path(name).is_dir() else Path(name)
    if not path.exists():
        is_model = _MODEL_NAME.fullmatch(name) and not name.lower().endswith(_FILE_SUFFIXES)
        if Path(name).is_dir() or not is_model:
            raise VocabularyError(f"There is no {path}. Check the path, or give a model's name.")
        return _from_hugging_face(name, _downloaded(name))
    if _is_hugging_face(path):
        return _from_hugging_face(name, path)
    return own_rival(name, load_vocabulary(path), threads)


def _is_hugging_face(path: Path) -> bool:
    try:
        return not is_database(path) and isinstance(json.loads(path.read_bytes())["model"], dict)
    except (KeyError, RecursionError, TypeError, ValueError):
        return False


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise VocabularyError(
            f"This comparison needs {name}. {how_to_install('compare', name)}"
        ) from None


def _downloaded(name: str) -> Path:
    download = _library("huggingface_hub").hf_hub_download
    try:
        return Path(download(name, _FILE))
    except Exception as error:  # its errors share no base
        raise VocabularyError(
            f"{name} is no file here, and its {_FILE} did not download from Hugging Face "
            f"({type(error).__name__}). Check the name and the network, and any HF_TOKEN."
        ) from error


def _from_hugging_face(name: str, path: Path) -> Rival:
    library, content = _library("tokenizers"), json.loads(path.read_bytes())
    try:
        plain = content | {"truncation": None, "padding": None}
        tokenizer = library.Tokenizer.from_str(json.dumps(plain))
    except Exception as error:  # it raises no class of its own
        raise VocabularyError(f"tokenizers cannot load {path}: {error}. Check the file.") from error
    model = content["model"]
    unknown = (
        tokenizer.token_to_id(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")
    )

    def spend(texts: list[bytes]) -> tuple[int, int]:
        encoded = tokenizer.encode_batch(list(map(bytes.decode, texts)), add_special_tokens=False)
        rows = [each.ids for each in encoded]
        return sum(map(len, rows)), sum(ids.count(unknown) for ids in rows)

    return Rival(name, tokenizer.get_vocab_size(), spend)
