"""The JSON file in which MSE-GLM saves its tokenizer."""

import json
from collections import Counter
from itertools import pairwise
from typing import Any

from tokstage.errors import VocabularyError
from tokstage.formats.export import Saved, plain_export
from tokstage.profiles.mse_glm import MSE_GLM
from tokstage.vocabulary import RESERVED, Entry, Kind, Vocabulary
from tokstage.vocabulary.validation import first_fault

_SPECIAL_IDS = {text: id for id, text in enumerate(RESERVED)}


def as_object(vocabulary: Vocabulary, word_limit: int | None) -> dict[str, Any]:
    words = vocabulary.word_ids
    return {
        "vocab_size": len(words) if word_limit is None else word_limit,
        "chars": {"char_to_id": _SPECIAL_IDS | vocabulary.char_ids},
        "words": {
            "token_to_id": _SPECIAL_IDS | words,
            "id_to_chars": {str(id): list(vocabulary.recipe(id)) for id in words.values()},
        },
    }


def serialize(vocabulary: Vocabulary, word_limit: int | None) -> bytes:
    return json.dumps(as_object(vocabulary, word_limit)).encode()


EXPORT = plain_export(lambda saved: serialize(saved.vocabulary, saved.word_limit))


class _ContentError(Exception):
    def __init__(self, fault: str, way_out: str = "Save it from MSE-GLM again.") -> None:
        super().__init__(f"{fault}. {way_out}")


def parse(text: str, name: str) -> Saved:
    """Keeps every ID. Each return from words to characters begins a version."""
    try:
        return _parse(json.loads(text, object_pairs_hook=_without_repeats))
    except _ContentError as error:
        raise VocabularyError(f"{name} {error}") from None
    except (ValueError, RecursionError) as error:
        raise VocabularyError(
            f"{name}, line {getattr(error, 'lineno', 1)}: neither a vocabulary file nor "
            "MSE-GLM's JSON. Check the path, or restore the file."
        ) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    if len(content) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise _ContentError(f"has the key {key!r} twice")
    return content


def _parse(content: Any) -> Saved:
    if isinstance(content, dict) and "merges" in content:
        raise _ContentError(
            "holds BPE merges, from an older MSE-GLM, and BPE has no two-stage form",
            "Train a new tokenizer, and a model on it.",
        )
    if isinstance(content, dict) and isinstance(content.get("model"), dict):
        raise _ContentError(
            "is a tokenizer.json of Hugging Face", "Make a store of it with `tokstage db adopt`."
        )
    entries = _entries(content)
    if found := first_fault(Vocabulary(MSE_GLM), entries, 2):
        raise _ContentError(f"has a token {found.id} that {found.reason}")
    vocabulary = Vocabulary(MSE_GLM)
    for id, kinds in enumerate(pairwise(kind for kind, _ in entries), 1):
        if kinds == ("word", "char"):
            vocabulary = vocabulary.extended(entries[len(vocabulary) : id], 2)
    vocabulary = vocabulary.extended(entries[len(vocabulary) :], 2)

    recipes = dict(_mapping(content, "words", "id_to_chars"))
    for word, id in vocabulary.word_ids.items():
        if recipes.pop(str(id), None) != list(vocabulary.recipe(id)):
            raise _ContentError(f"has a recipe for ID {id} that does not spell {word!r}")
    if recipes:
        raise _ContentError(f"has a recipe for ID {next(iter(recipes))}, which is not a word")
    limit = content.get("vocab_size")
    if type(limit) is not int or not 0 <= limit < 2**63:
        raise _ContentError("needs a whole number as its vocab_size")
    return Saved(vocabulary, limit, "mse-glm")


def _entries(content: Any) -> list[Entry]:
    by_id: dict[int, Entry] = {id: ("special", text) for text, id in _SPECIAL_IDS.items()}
    maps: dict[Kind, dict[str, Any]] = {
        "char": _mapping(content, "chars", "char_to_id"),
        "word": _mapping(content, "words", "token_to_id"),
    }
    for kind, ids in maps.items():
        for text, id in ids.items():
            if type(id) is not int or id < 0 or _SPECIAL_IDS.get(text, id) != id:
                raise _ContentError(f"gives {text!r} the impossible ID {id!r}")
            if text not in _SPECIAL_IDS and by_id.setdefault(id, (kind, text)) != (kind, text):
                _, first = by_id[id]
                raise _ContentError(f"repeats ID {id}, for {first!r} and {text!r}")
    for id in range(len(by_id)):
        if id not in by_id:
            raise _ContentError(f"has a gap: no token has ID {id}")
    return [by_id[id] for id in range(len(by_id))]


def _mapping(content: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        content = content.get(key) if isinstance(content, dict) else None
    if not isinstance(content, dict):
        raise _ContentError(
            f"is neither a vocabulary file nor MSE-GLM's JSON: it lacks {'.'.join(keys)}",
            "Check the path.",
        )
    return content
