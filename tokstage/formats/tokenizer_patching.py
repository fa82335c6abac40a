"""Puts a vocabulary into a model's own tokenizer files, and changes no more than it must."""

from collections.abc import Callable, Mapping
from typing import Any

from tokstage.formats.hub import TOKENIZER
from tokstage.formats.model_folder import ModelFolder
from tokstage.formats.tokenizer_files import ADDED_FILE, ADDED_KEY, CONFIG, GENERIC_CLASSES
from tokstage.formats.tokenizer_json import Json

# With these, transformers would look for other files.
_DROPPED = ("auto_map", "backend", "is_local", "name_or_path", "vocab_size")
_FRAMING = ("padding", "truncation", "post_processor")
_LEFT_PADDING = ("Llama", "CodeLlama", "Gemma", "Cohere")  # of the classes of transformers


def patched_files(
    folder: ModelFolder, content: Json, config: Json, moved: Mapping[int, int] | None = None
) -> dict[str, Json]:
    """By name. Of the folder's tokenizer.json, `content` keeps how it frames and pads a text.

    `moved` gives the new place of each old ID. By default, only added tokens can have moved.
    """
    own = folder.tokenizer or content
    theirs = {token["content"]: token for token in own["added_tokens"]}
    added = [theirs.get(t["content"], t) | {"id": t["id"]} for t in content["added_tokens"]]
    ids = {token["content"]: token["id"] for token in added}
    places = moved or {theirs[text]["id"]: ids[text] for text in theirs.keys() & ids.keys()}
    framing = framing_of(own, lambda id: places.get(id, id))
    files = {TOKENIZER: content | framing | {"added_tokens": added}, CONFIG: config}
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
    has_class = (
        kind not in GENERIC_CLASSES if kind else bool(folder.config and folder.has_tokenizer)
    )
    keeps_class = has_class and is_plain_bpe
    if kind.startswith(("Llama", "T5")):
        # Told of a prefix, these classes in transformers 4 want SentencePiece's file. Beside
        # byte-level tokens, both 4 and 5 take the file as it is.
        keeps_class = config.pop("add_prefix_space", None) is not False or not is_plain_bpe
    if keeps_class and "auto_map" not in given:
        return config
    usual: Json = {"model_input_names": ["input_ids", "attention_mask"]}
    usual |= {"padding_side": "left"} if kind.startswith(_LEFT_PADDING) else {}
    return usual | defaults | config | {"tokenizer_class": GENERIC_CLASSES[0]}


def framing_of(tokenizer: Json, change: Callable[[int], object]) -> Json:
    """The parts of a tokenizer.json that frame and pad a text, with each ID in them changed."""

    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(changed, value))
        if not isinstance(value, dict):
            return value
        if "pad_id" in value:
            return value | {"pad_id": change(value["pad_id"])}
        if "ids" in value and "tokens" in value:
            return value | {"ids": list(map(change, value["ids"]))}
        if value.get("type") in ("BertProcessing", "RobertaProcessing"):
            return value | {key: [value[key][0], change(value[key][1])] for key in ("sep", "cls")}
        return {key: changed(each) for key, each in value.items()}

    return {key: changed(tokenizer[key]) for key in _FRAMING if key in tokenizer}
