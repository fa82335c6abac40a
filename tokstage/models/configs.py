"""Gives a model's configs, nested ones too, the sizes and the token IDs of a new vocabulary."""

import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

from transformers import GenerationConfig

from tokstage.errors import ModelError
from tokstage.formats.model_folder import text_config_in
from tokstage.formats.tokenizer_json import Json
from tokstage.learn.pruning import Array

_SUPPRESSED = re.compile(r"(begin_)?suppress_tokens")
_IDS = re.compile(rf"\w*token_(id|ids|index)|(bad|force)_words_ids|{_SUPPRESSED.pattern}")
# Lists of pairs, and the place of the IDs in each.
_PAIRS = {"sequence_bias": 0, "forced_decoder_ids": 1}
_SIZES = re.compile(r"\w*vocab_size\w*|n_vocab")
# With these, a model takes every ID within some range for an image, a sound or a time.
_RANGES = re.compile(
    r"vocab_offset|\w+_token_offset|vocabulary_map|additional_vocab_size|no_timestamps_token_id"
)


class Renumbering(NamedTuple):
    ids: Array
    """The new ID of each that the model had."""
    size: int
    """Of the new vocabulary."""
    old_rows: int
    rows: int

    @property
    def gained(self) -> range:
        """The places that had no token, and now have one."""
        return range(len(self.ids), self.size)

    def applied_to(self, config: Json) -> Json:
        config = deepcopy(config)
        for part in self.parts_of(config):
            for key, value in part.items():
                if _SUPPRESSED.fullmatch(key) and isinstance(value, list):  # padding, until now
                    value = [id for id in value if id not in self.gained]
                part[key] = _with_ids(key, value, self._new_id)
        return config

    def with_sizes(self, config: Json) -> Json:
        """Some configs state the size without its padding too, and some leave it to a default."""
        config = deepcopy(config)
        for part in self.parts_of(config):
            for key in filter(_SIZES.fullmatch, part):
                if part[key] in range(len(self.ids), self.old_rows + 1):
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


def require_free_ids(config: Json, renumbering: Renumbering, path: Path) -> None:
    """Refuses a config that already means something by an ID that the model is to gain."""
    for key, value in _settings_in(config):
        if _RANGES.fullmatch(key) and value:
            raise ModelError(
                f"{path} has {key}: the model counts on a range of IDs, which new tokens would "
                "fall into. This model is not supported."
            )
    for part in renumbering.parts_of(config):
        for key, value in part.items():
            named: list[int] = []
            _with_ids(key, value, named.append)
            taken = [id for id in named if id in renumbering.gained]
            if taken and not _SUPPRESSED.fullmatch(key):
                raise ModelError(
                    f"{path} has the ID {taken[0]} as {key}, but the tokenizer lacks it, and the "
                    "store gave it to a new token. Add it to the tokenizer, and adopt that."
                )


def generation_settings(config: Json) -> Json:
    """Those that transformers takes from a model's config, if it has no config for generation."""
    known = GenerationConfig().to_dict().keys() - {"transformers_version"}
    settings = (*text_config_in(config).items(), *config.items())
    return {key: value for key, value in settings if key in known and value is not None}


def untied(config: Json) -> Json:
    return config | {"tie_word_embeddings": False}


def _settings_in(config: Json) -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        yield key, value
        if isinstance(value, dict):
            yield from _settings_in(value)


def _with_ids(key: str, value: Any, change: Callable[[int], object]) -> Any:
    """A setting's value, with each token ID in it changed."""

    def changed(ids: Any) -> Any:
        if isinstance(ids, list):
            return list(map(changed, ids))
        return change(ids) if type(ids) is int else ids

    if key in _PAIRS and isinstance(value, list) and all(isinstance(p, list) for p in value):
        return [[changed(v) if at == _PAIRS[key] else v for at, v in enumerate(p)] for p in value]
    return changed(value) if _IDS.fullmatch(key) else value
