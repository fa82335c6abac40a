"""Reads a pretrained model's tokenizer as version 1 of a vocabulary."""

from dataclasses import replace
from pathlib import Path

from tokstage.errors import MissingExtraError, VocabularyError
from tokstage.extras import optional_module
from tokstage.formats.hub import (
    CONFIG,
    TEMPLATE,
    TOOL_TEMPLATE,
    LibraryTokenizer,
    file_beside,
    read_object,
    tokenizer_file,
)
from tokstage.formats.tokenizer_json import Json
from tokstage.profiles.adopted.codec import AdoptedEncoder
from tokstage.profiles.adopted.merges import splitter
from tokstage.profiles.adopted.original import Original, checked_original
from tokstage.profiles.adopted.pipeline import UnfitError, pipeline_of
from tokstage.profiles.adopted.vocabulary import AdoptedVocabulary, adopt

# Where a config says nothing of a role, transformers' class for the model has a default.
_USUAL_ROLES = {
    "bos_token": ("<s>", "<bos>", "<|begin_of_text|>", "<|endoftext|>"),
    "eos_token": ("</s>", "<eos>", "<|end_of_text|>", "<|endoftext|>"),
    "unk_token": ("<unk>", "<|endoftext|>"),
}
_GENERIC_CLASSES = ("PreTrainedTokenizerFast", "TokenizersBackend")


def adopt_source(source: str, name: str | None) -> tuple[AdoptedVocabulary, list[str]]:
    """Version 1 of a store, and what a person should know of it."""
    for module in ("tokenizers", "regex"):
        optional_module(module, "adopt")
    original = read_original(source)
    original = replace(original, has_hidden_words=_has_hidden_words(original))
    return adopt(original, name), _limits(original)


def _has_hidden_words(original: Original) -> bool:
    """Phrases need each pre-token to be looked up whole, which would bring such a token out."""
    pipeline = original.pipeline
    if not pipeline.family or pipeline.ignores_merges:
        return False
    encoder, split = AdoptedEncoder(adopt(original)), splitter(pipeline)
    texts = {
        id: text
        for id, data in enumerate(original.written)
        if id not in original.added and (text := data.decode(errors="ignore")).encode() == data
    }
    rows = encoder.library.encode_batch(list(texts.values()))
    return any(
        ids != [id] and split(text) == [text]
        for (id, text), ids in zip(texts.items(), rows, strict=True)
    )


def _limits(original: Original) -> list[str]:
    pipeline, losses = original.pipeline, []
    if not original.has_every_byte:
        losses.append("has no token for some characters (encoding warns of any that it meets)")
    if pipeline.forms:
        losses.append(f"turns text into {pipeline.forms[-1]}")
    if not pipeline.is_byte_level:
        losses.append("reads ▁ as a space")
    if pipeline.prefix in ("first", "unless_spaced"):
        losses.append("forgets a space that starts a text")
    notes = []
    if losses:
        notes.append(f"The original loses text, and so will this: it {', and '.join(losses)}.")
    if obstacle := original.why_no_phrases:
        notes.append(f"It can grow by merges, but not by phrases: {obstacle}.")
    return notes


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
