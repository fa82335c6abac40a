"""Gives a model's configs, nested ones too, the sizes and the token IDs of a new vocabulary."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import transformers

from tokstage.errors import ModelError
from tokstage.formats.model_folder import ModelFolder, text_config_in
from tokstage.formats.tokenizer_json import Json
from tokstage.learn.pruning import Array
from tokstage.models.loading import explained

_SUPPRESSED = re.compile(r"(begin_)?suppress_tokens")
_IDS = re.compile(rf"\w*token_(id|ids|index)|(bad|force)_words_ids|{_SUPPRESSED.pattern}")
# These may name a token of the text, or else a layer, or a code for a sound.
_MAYBE_IDS = re.compile(r"\w+_(ids?|index|idx)")
_CODES = re.compile(r"(codebook|codec|t2u|tts|audio_(bos|eos|pad|delay))_\w+")
# Lists of pairs, and the place of the IDs in each.
_PAIRS = {"sequence_bias": 0, "forced_decoder_ids": 1}
_SIZES = re.compile(r"\w*vocab_size\w*|n_vocab")
# With these, a model takes every ID within some range for an image, a sound or a time.
_RANGES = re.compile(
    r"vocab_offset|\w+_token_offset|vocabulary_map|additional_vocab_size|no_timestamps_token_id"
)
_HASHES = re.compile(r"ngram_vocab_size\w*")


class Renumbering(NamedTuple):
    ids: Array
    """The new ID of each that the model had, or -1 for one that is dropped."""
    size: int
    """Of the new vocabulary."""
    old_rows: int
    rows: int
    added: Collection[int] = ()
    """The old IDs of added tokens. A setting of an unknown meaning that holds one names it."""

    @property
    def gained(self) -> range:
        """The places that had no token, and now have one."""
        return range(len(self.ids), self.size)

    @property
    def moves_ids(self) -> bool:
        return any(id != new for id, new in enumerate(self.ids.tolist()))

    def applied_to(self, config: Json) -> Json:
        config = deepcopy(config)
        for part in self.parts_of(config):
            for key, value in part.items():
                if _SUPPRESSED.fullmatch(key) and isinstance(value, list):
                    value = [id for id in value if not self.is_lost_padding(id)]
                part[key] = self._with_ids(key, value, self._new_id)
        return config

    def named_in(self, config: Json) -> Iterator[tuple[str, int]]:
        """Each token ID, after its setting. Padding that is only suppressed is not among them."""
        for part in self.parts_of(config):
            for key, value in part.items():
                named: list[int] = []
                self._with_ids(key, value, named.append)
                is_suppressed = _SUPPRESSED.fullmatch(key)
                yield from ((key, id) for id in named if id < len(self.ids) or not is_suppressed)

    def with_sizes(self, config: Json) -> Json:
        """Some configs state the size without its padding too, and some leave it to a default."""
        config = deepcopy(config)
        for part in self.parts_of(config):
            for key in filter(_SIZES.fullmatch, part):
                if part[key] in range(min(len(self.ids), self.old_rows), self.old_rows + 1):
                    part[key] = self.rows if part[key] == self.old_rows else self.size
        text_config_in(config)["vocab_size"] = self.rows
        return config

    def parts_of(self, config: Json) -> Iterator[Json]:
        """It and those within it, but for any that has a vocabulary of its own."""
        yield config
        for inner in config.values():
            if isinstance(inner, dict) and inner.get("vocab_size") in (None, self.old_rows):
                yield from self.parts_of(inner)

    def _new_id(self, id: int) -> int:
        return int(self.ids[id]) if id in range(len(self.ids)) else id

    def is_lost_padding(self, id: object) -> bool:
        """Whether it had no token, and now has one or has no row."""
        return id in self.gained or id in range(max(len(self.ids), self.rows), self.old_rows)

    def _with_ids(self, key: str, value: Any, change: Callable[[int], object]) -> Any:
        """A setting's value, with each token ID in it changed."""
        if key in _PAIRS and isinstance(value, list) and all(isinstance(p, list) for p in value):
            at = _PAIRS[key]
            return [[*p[:at], *_changed(p[at : at + 1], change), *p[at + 1 :]] for p in value]
        if _IDS.fullmatch(key) and not _CODES.fullmatch(key):
            return _changed(value, change)
        if _MAYBE_IDS.fullmatch(key):
            return _changed(value, lambda id: change(id) if id in self.added else id)
        return value


def require_free_ids(config: Json, renumbering: Renumbering, path: Path) -> None:
    """Refuses a config that means something by an ID which the new vocabulary would not."""
    for key, value in _settings_in(config):
        if _RANGES.fullmatch(key) and value:
            raise ModelError(
                f"{path} has {key}: the model counts on a range of IDs, which another vocabulary "
                "would upset. This model is not supported."
            )
        if _HASHES.fullmatch(key) and value and renumbering.moves_ids:
            raise ModelError(
                f"{path} has {key}: the model looks up runs of IDs by their numbers, so none may "
                "change. This model is not supported."
            )
    for key, id in renumbering.named_in(config):
        if renumbering.is_lost_padding(id):
            raise ModelError(
                f"{path} has the ID {id} as {key}, but the tokenizer lacks it, and the new "
                "vocabulary does not keep its row free. Add it to the tokenizer, and use that."
            )


def with_default_ids(folder: ModelFolder) -> Json:
    """Its config, with each token ID that it leaves to its class, as CLIP's does its EOS."""

    def filled(config: Json, whole: Json) -> Json:
        ids = {k: id for k, id in whole.items() if _IDS.fullmatch(k) and id is not None}
        parts = (
            k for k in config if isinstance(config[k], dict) and isinstance(whole.get(k), dict)
        )
        more = {key: id for key, id in ids.items() if key not in config}
        return config | more | {key: filled(config[key], whole[key]) for key in parts}

    if folder.config.get("model_type") not in transformers.CONFIG_MAPPING:
        return folder.config
    with explained(folder):
        whole = transformers.AutoConfig.from_pretrained(folder.path, trust_remote_code=False)
    return filled(folder.config, json.loads(whole.to_json_string(use_diff=False)))


def generation_settings(config: Json) -> Json:
    """Those that transformers takes from a model's config, if it has no config for generation."""
    known = transformers.GenerationConfig().to_dict().keys() - {"transformers_version"}
    settings = (*text_config_in(config).items(), *config.items())
    return {key: value for key, value in settings if key in known and value is not None}


def untied(config: Json) -> Json:
    return config | {"tie_word_embeddings": False}


def _settings_in(config: Json) -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        yield key, value
        if isinstance(value, dict):
            yield from _settings_in(value)


def _changed(ids: Any, change: Callable[[int], object]) -> Any:
    if isinstance(ids, list):
        return [_changed(each, change) for each in ids]
    return change(ids) if type(ids) is int else ids
