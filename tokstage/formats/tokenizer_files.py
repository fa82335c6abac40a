"""A pretrained tokenizer as transformers reads it, from tokenizer.json and the files beside it."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tokstage.errors import VocabularyError
from tokstage.formats.hub import read_object
from tokstage.formats.tokenizer_json import PLAIN_SPECIAL, Json, ids_in_model

CONFIG, TEMPLATE = "tokenizer_config.json", "chat_template.jinja"
ADDED_FILE, ADDED_KEY = "added_tokens.json", "added_tokens_decoder"
GENERIC_CLASSES = ("PreTrainedTokenizerFast", "TokenizersBackend")
"""They take a tokenizer.json as it is. transformers 4 knows only the first."""
OTHER_FORMS = (
    "tokenizer.model*",
    "sentencepiece*.model",
    "spiece.model",
    "spm.model",
    "unigram.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "tekken.json",
    "*.tiktoken",
)
"""Files that hold the tokens again, and that some programs read in place of a tokenizer.json."""

Find = Callable[[str], Path | None]
"""Gives a model's file by its name, if it has one."""

_ROLES_FILE, _TOOL_TEMPLATE = "special_tokens_map.json", "additional_chat_templates/tool_use.jinja"
_ROLES = [f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]
# Where a config says nothing of a role, transformers' class for the model has a default.
_USUAL_ROLES = {
    "bos_token": ("<s>", "<bos>", "<|begin_of_text|>", "<|endoftext|>"),
    "eos_token": ("</s>", "<eos>", "<|end_of_text|>", "<|endoftext|>"),
    "unk_token": ("<unk>", "<|endoftext|>"),
}


def read_tokenizer(content: Json, find: Find) -> tuple[Json, Json]:
    """`content` with the tokens that only other files name, and its config with every role and
    the chat template. What is no tokenizer raises one of `MALFORMED`."""
    config = _read(find, CONFIG)
    if ADDED_KEY not in config:
        config |= _read(find, _ROLES_FILE)
    added = list(content.get("added_tokens", ()))
    known = {*ids_in_model(content["model"]), *(token["content"] for token in added)}
    for token in _configured_tokens(config, find):
        if token["content"] in known:
            continue
        if token.get("id", 0) > len(known):
            raise VocabularyError(
                f"its config gives {token['content']!r} the ID {token['id']}, and nothing has the "
                f"ID {len(known)}. Name each ID between them in {ADDED_KEY}."
            )
        flags = {flag: token.get(flag, usual) for flag, usual in PLAIN_SPECIAL.items()}
        added.append({"id": len(known), "content": token["content"], **flags})
        known.add(token["content"])
    if config.get("tokenizer_class") not in GENERIC_CLASSES:
        specials = {token["content"] for token in added if token["special"]}
        for role, usual in _USUAL_ROLES.items():
            if text := next(filter(specials.__contains__, usual), None):
                config.setdefault(role, text)
    if template := template_in_files(find, _text_of):
        config["chat_template"] = template
    return content | {"added_tokens": added}, config


def template_in_files(find: Find, read: Callable[[Path], str]) -> Any:
    """A source, or a list of named ones. transformers prefers it to a config's."""
    if not (usual := find(TEMPLATE)):
        return None
    if not (for_tools := find(_TOOL_TEMPLATE)):
        return read(usual)
    return [
        {"name": "default", "template": read(usual)},
        {"name": "tool_use", "template": read(for_tools)},
    ]


def _configured_tokens(config: Json, find: Find) -> Iterator[Json]:
    """In the order in which transformers gives them IDs."""
    named = [config.get(role) for role in _ROLES]
    named += (value for key, value in config.items() if key.endswith("_token"))
    for key in ("extra_special_tokens", "additional_special_tokens"):
        listed = config.get(key) or ()
        named += listed.values() if isinstance(listed, dict) else listed
    specials = [{"content": each} if isinstance(each, str) else each for each in named if each]
    specials = [each | {"special": True} for each in specials if isinstance(each, dict)]
    if ADDED_KEY in config:
        numbered = [token | {"id": int(id)} for id, token in config[ADDED_KEY].items()]
    else:
        texts = {each["content"] for each in specials}
        numbered = [
            {"id": id, "content": text, "special": text in texts, "normalized": text not in texts}
            for text, id in _read(find, ADDED_FILE).items()
        ]
    yield from sorted(numbered, key=lambda token: token["id"])
    yield from specials


def _read(find: Find, name: str) -> Json:
    return read_object(path) if (path := find(name)) else {}


def _text_of(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise VocabularyError(f"{path} is not UTF-8. Save it as that.") from None
