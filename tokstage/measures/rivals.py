"""The tokenizers that a vocabulary can be compared with: ours, or Hugging Face's."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tokstage.engine.documents import document_encoder
from tokstage.engine.library import LibraryTokenizer
from tokstage.errors import VocabularyError
from tokstage.formats.hugging_face.sources import read_object, tokenizer_file
from tokstage.operations.loading import load_vocabulary
from tokstage.store.connection import is_database
from tokstage.tokenizer.losses import Losses
from tokstage.vocabulary import Vocabulary


class Rival(NamedTuple):
    name: str
    vocab_size: int
    spend: Callable[[list[bytes]], tuple[int, int]]
    """How many IDs these texts take, and how many of them mean "unknown"."""
    losses: Losses
    """The characters for which it had no ID, where it tells."""


def own_rival(name: str, vocabulary: Vocabulary, threads: int) -> Rival:
    losses = Losses()
    encoder = document_encoder(vocabulary, losses)

    def spend(texts: list[bytes]) -> tuple[int, int]:
        stream = encoder.encode(([text] for text in texts), threads=threads)
        ids = np.frombuffer(b"".join([block for block, _ in stream]), np.uint32)
        return len(ids), int(np.count_nonzero(ids == vocabulary.roles.unk))

    return Rival(name, len(vocabulary), spend, losses)


def rival_named(name: str, threads: int) -> Rival:
    """A store, a vocabulary file, a tokenizer.json or its folder; failing those, a model's name."""
    path = tokenizer_file(name, "compare")
    if _is_hugging_face(path):
        return _from_hugging_face(name, path)
    return own_rival(name, load_vocabulary(path), threads)


def _is_hugging_face(path: Path) -> bool:
    try:
        return not is_database(path) and isinstance(json.loads(path.read_bytes())["model"], dict)
    except (KeyError, RecursionError, TypeError, ValueError):
        return False


def _from_hugging_face(name: str, path: Path) -> Rival:
    """Text that spells a special is ordinary text, as it is for ours."""
    content = read_object(path)
    try:
        ids = LibraryTokenizer(content, "compare").ids_by_name()
        added = [each for each in content.get("added_tokens") or () if not each.get("special")]
        tokenizer = LibraryTokenizer(content | {"added_tokens": added}, "compare")
    except VocabularyError as error:
        raise type(error)(f"{path}: {error}") from error
    model = content["model"]
    unknown = ids.get(model.get("unk_token"), model.get("unk_id"))

    def spend(texts: list[bytes]) -> tuple[int, int]:
        rows = tokenizer.encode_batch(list(map(bytes.decode, texts)))
        return sum(map(len, rows)), sum(row.count(unknown) for row in rows)

    return Rival(name, len(ids), spend, Losses())
