"""Reads a pretrained model's tokenizer as version 1 of a vocabulary."""

from dataclasses import replace

from tokstage.errors import MALFORMED, MissingExtraError, VocabularyError
from tokstage.extras import optional_module
from tokstage.formats.hub import LibraryTokenizer, file_beside, read_object, tokenizer_file
from tokstage.formats.tokenizer_files import Find, read_tokenizer
from tokstage.formats.tokenizer_json import Json, kind_of_model, merges_in
from tokstage.profiles.adopted.merges import splitter
from tokstage.profiles.adopted.original import Original, checked_original
from tokstage.profiles.adopted.pipeline import UnfitError, pipeline_of
from tokstage.profiles.adopted.vocabulary import AdoptedVocabulary, adopt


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
    library = LibraryTokenizer(adopt(original).tokenizer_json() | {"added_tokens": []})
    split = splitter(pipeline)
    texts = {
        id: text
        for id, data in enumerate(original.written)
        if id not in original.added and (text := data.decode(errors="ignore")).encode() == data
    }
    rows = library.encode_batch(list(texts.values()))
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
    content = read_object(tokenizer_file(source, "adopt"))
    try:
        return original_of(content, lambda name: file_beside(source, name, "adopt"))
    except UnfitError as error:
        raise VocabularyError(f"{source} {error}") from None
    except VocabularyError as error:
        if isinstance(error, MissingExtraError) or str(error).startswith(source):
            raise
        raise VocabularyError(f"{source}: {error}") from None


def original_of(content: Json, find: Find) -> Original:
    try:
        return _original_of(content, find)
    except MALFORMED as error:
        raise UnfitError(
            f"is no whole tokenizer.json with its config ({type(error).__name__}: {error}). "
            "Check the path, or fetch it again."
        ) from None


def _original_of(content: Json, find: Find) -> Original:
    model = content["model"]
    if (kind := kind_of_model(model)) != "BPE":
        raise UnfitError(
            f"is {kind}, and only BPE can be adopted. `tokstage model trim` can make its model "
            "smaller. For a new model, use `tokstage db build`."
        )
    pipeline_of(content)
    if not model["merges"] and model.get("ignore_merges"):
        raise UnfitError("has no merges. If tokstage exported it, share its vocabulary file.")
    if "" in model["vocab"]:
        raise UnfitError(
            f"has an empty token, ID {model['vocab']['']}, and each token of a store has text. "
            "So it cannot be adopted; `tokstage compare --with` can still measure it."
        )
    content, config = read_tokenizer(content, find)
    ids = LibraryTokenizer(content).ids_by_name()  # it ignores the `id` of an added token
    names = sorted(ids, key=ids.__getitem__)
    if [ids[name] for name in names] != list(range(len(names))):
        raise UnfitError("has IDs with no token or with two, and a store has no such gaps.")
    added = [each | {"id": ids[each["content"]]} for each in content["added_tokens"]]
    bare_model = model | {"type": "BPE", "vocab": {}, "merges": []}
    return checked_original(
        {
            "tokenizer": content | {"added_tokens": added, "model": bare_model},
            "names": names,
            "merges": [[ids[left], ids[right]] for left, right in merges_in(model)],
            "outside": [ids[name] for name in names if name not in model["vocab"]],
            "has_hidden_words": False,
            "config": config,
        }
    )
