"""Puts a vocabulary into a model's own tokenizer files, and changes no more than it must."""

from typing import Any

from tokstage.formats.hub import TOKENIZER
from tokstage.formats.model_folder import ModelFolder
from tokstage.formats.tokenizer_files import ADDED_FILE, ADDED_KEY, CONFIG, GENERIC_CLASSES
from tokstage.formats.tokenizer_json import Json

# With these, transformers would look for other files.
_DROPPED = ("auto_map", "backend", "is_local", "name_or_path", "vocab_size")
_LEFT_PADDING = ("Llama", "CodeLlama", "Gemma", "Cohere")  # of the classes of transformers


def patched_files(folder: ModelFolder, content: Json, config: Json) -> dict[str, Json]:
    """By name. Of the folder's tokenizer.json, `content` keeps how it frames and pads a text."""
    own = folder.tokenizer
    theirs = {token["content"]: token for token in own.get("added_tokens", ())}
    added = [theirs.get(t["content"], t) | {"id": t["id"]} for t in content["added_tokens"]]
    ids = {token["content"]: token["id"] for token in added}
    kept = {key: own[key] for key in ("padding", "truncation", "post_processor") if key in own}
    files = {TOKENIZER: content | _renumbered(kept, ids) | {"added_tokens": added}, CONFIG: config}
    if ADDED_KEY in config:
        listed = {token["content"]: token for token in config[ADDED_KEY].values()}
        by_id = {
            str(t["id"]): listed.get(t["content"]) or {key: t[key] for key in t if key != "id"}
            for t in added
        }
        files[CONFIG] = config | {ADDED_KEY: by_id}
    if named := folder.read(ADDED_FILE):
        files[ADDED_FILE] = {text: ids[text] for text in named if text in ids}
    return files


def patched_config(given: Json, folder: ModelFolder, is_plain_bpe: bool, defaults: Json) -> Json:
    """A tokenizer_config.json under which transformers 4 and 5 use the new tokens.

    A model's own class takes only the tokens and the merges from a tokenizer.json. If those are
    not enough, the generic class replaces it, and is told the `defaults` that it had.
    """
    config = {k: v for k, v in given.items() if k not in _DROPPED and not k.endswith("_file")}
    if isinstance(extra := config.get("extra_special_tokens"), list):  # only 5 reads that
        del config["extra_special_tokens"]
        config |= {"additional_special_tokens": extra} if extra else {}
    kind = str(config.get("tokenizer_class") or "")
    has_class = kind not in GENERIC_CLASSES if kind else bool(folder.config and folder.tokenizer)
    keeps_class = has_class and is_plain_bpe
    if kind.startswith("Llama"):
        # Told of a prefix, this class in transformers 4 wants a tokenizer.model. Beside
        # byte-level tokens, both 4 and 5 take the file as it is.
        keeps_class = config.pop("add_prefix_space", None) is not False or not is_plain_bpe
    if keeps_class and "auto_map" not in given:
        return config
    usual: Json = {"model_input_names": ["input_ids", "attention_mask"]}
    usual |= {"padding_side": "left"} if kind.startswith(_LEFT_PADDING) else {}
    return usual | defaults | config | {"tokenizer_class": GENERIC_CLASSES[0]}


def _renumbered(value: Any, ids: dict[str, int]) -> Any:
    """A part of a tokenizer.json, with these IDs for the specials that it adds or pads with."""
    if isinstance(value, list):
        return [_renumbered(each, ids) for each in value]
    if not isinstance(value, dict):
        return value
    if "pad_id" in value:
        return value | {"pad_id": ids.get(value["pad_token"], value["pad_id"])}
    if "ids" in value and "tokens" in value:
        return value | {"ids": list(map(ids.get, value["tokens"], value["ids"]))}
    return {key: _renumbered(each, ids) for key, each in value.items()}
