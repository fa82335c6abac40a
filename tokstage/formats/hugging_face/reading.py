"""Reads a pretrained model's tokenizer as an `Original`."""

from pathlib import Path

from tokstage.engine.library import LibraryTokenizer
from tokstage.errors import MissingExtraError, VocabularyError
from tokstage.formats.hugging_face.sources import (
    CONFIG,
    TEMPLATE,
    TOOL_TEMPLATE,
    file_beside,
    read_object,
    tokenizer_file,
)
from tokstage.vocabulary.original import Original, checked_original
from tokstage.vocabulary.pipeline import Json, UnfitError, pipeline_of

# Where a config says nothing of a role, transformers' class for the model has a default.
_USUAL_ROLES = {
    "bos_token": ("<s>", "<bos>", "<|begin_of_text|>", "<|endoftext|>"),
    "eos_token": ("</s>", "<eos>", "<|end_of_text|>", "<|endoftext|>"),
    "unk_token": ("<unk>", "<|endoftext|>"),
}
_GENERIC_CLASSES = ("PreTrainedTokenizerFast", "TokenizersBackend")


def read_original(source: str) -> Original:
    path = tokenizer_file(source, "adopt")
    content, config = read_object(path), _config_of(source)
    try:
        return original_of(content, config)
    except MissingExtraError:
        raise
    except UnfitError as error:
        raise VocabularyError(f"{source} {error}") from None
    except VocabularyError as error:
        raise VocabularyError(f"{source}: {error}") from None


def original_of(content: Json, config: Json) -> Original:
    try:
        return _original_of(content, config)
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise UnfitError(
            f"is no whole tokenizer.json with its config ({type(error).__name__}: {error}). "
            "Check the path, or fetch it again."
        ) from None


def _original_of(content: Json, config: Json) -> Original:
    model = content["model"]
    usual = "BPE" if "merges" in model else "Unigram" if "unk_id" in model else "WordPiece"
    if (kind := model.get("type", usual)) != "BPE":
        raise UnfitError(
            f"is {kind}, and only BPE can be adopted. For a new model, use `tokstage db build`."
        )
    pipeline_of(content)
    if not model["merges"] and model.get("ignore_merges"):
        raise UnfitError("has no merges. If tokstage exported it, share its vocabulary file.")
    ids = LibraryTokenizer(content).ids_by_name()  # it ignores the `id` of an added token
    names = sorted(ids, key=ids.__getitem__)
    if [ids[name] for name in names] != list(range(len(names))):
        raise UnfitError("has IDs with no token or with two, and a store has no such gaps.")
    merges = (each.split(" ") if isinstance(each, str) else each for each in model["merges"])
    added = [each | {"id": ids[each["content"]]} for each in content.get("added_tokens", [])]
    specials = {each["content"] for each in added if each["special"]}
    if config.get("tokenizer_class") not in _GENERIC_CLASSES:
        usual_roles = {
            role: [t for t in each if t in specials] for role, each in _USUAL_ROLES.items()
        }
        config = {role: found[0] for role, found in usual_roles.items() if found} | config
    bare_model = model | {"type": "BPE", "vocab": {}, "merges": []}
    return checked_original(
        {
            "tokenizer": content | {"added_tokens": added, "model": bare_model},
            "names": names,
            "merges": [[ids[left], ids[right]] for left, right in merges],
            "outside": [ids[name] for name in names if name not in model["vocab"]],
            "has_hidden_words": False,
            "config": config,
        }
    )


def _config_of(source: str) -> Json:
    """With what transformers keeps in files beside it."""
    config: Json = {}
    for name in ("special_tokens_map.json", CONFIG):
        if path := file_beside(source, name, "adopt"):
            config |= read_object(path)
    if path := file_beside(source, TEMPLATE, "adopt"):
        config["chat_template"] = _text_of(path)
        if for_tools := file_beside(source, TOOL_TEMPLATE, "adopt"):
            config["chat_template"] = [
                {"name": "default", "template": config["chat_template"]},
                {"name": "tool_use", "template": _text_of(for_tools)},
            ]
    return config


def _text_of(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise VocabularyError(f"{path} is not UTF-8. Save it as that.") from None
