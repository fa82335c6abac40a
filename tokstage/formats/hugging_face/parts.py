"""What the `tokenizer.json` of each profile that tokstage builds has in common."""

from collections.abc import Iterable

from tokstage.vocabulary import Vocabulary
from tokstage.vocabulary.adopted import PLAIN_SPECIAL
from tokstage.vocabulary.pipeline import Json


def frame(vocabulary: Vocabulary, added: Iterable[int], add_bos: bool) -> Json:
    """All but its pipeline. `added` are the specials that it recognises in text."""
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [
            {"id": id, "content": vocabulary.text(id), **PLAIN_SPECIAL} for id in added
        ],
        "post_processor": _adding_bos(vocabulary) if add_bos else None,
    }


def own_config(vocabulary: Vocabulary) -> Json:
    return {
        **vocabulary.role_texts,
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
    }


def without_merges(names: list[str], **settings: object) -> Json:
    """A model in which a string is one token, or else its characters."""
    ids = {name: id for id, name in enumerate(names)}
    return {"type": "BPE", **settings, "ignore_merges": True, "vocab": ids, "merges": []}


def _adding_bos(vocabulary: Vocabulary) -> Json:
    special = vocabulary.text(id := vocabulary.role("bos"))

    def text(name: str, type_id: int) -> list[Json]:
        return [
            {"SpecialToken": {"id": special, "type_id": type_id}},
            {"Sequence": {"id": name, "type_id": type_id}},
        ]

    bos = {"id": special, "ids": [id], "tokens": [special]}
    return {
        "type": "TemplateProcessing",
        "single": text("A", 0),
        "pair": text("A", 0) + text("B", 1),
        "special_tokens": {special: bos},
    }
