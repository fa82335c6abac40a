"""Writes a `tokenizer.json`, alone or in the folder that transformers loads it from."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tokstage.errors import MALFORMED, OutputError
from tokstage.files import is_blank, write_together, write_whole
from tokstage.formats.export import Export, Saved
from tokstage.formats.hub import TOKENIZER
from tokstage.formats.model_folder import (
    GENERATION_CONFIG,
    MODEL_CONFIG,
    STAMP,
    ModelFolder,
    end_of_turn,
    names_beside,
    names_in,
    require_fit,
    template_for,
    with_token_ids,
)
from tokstage.formats.tokenizer_files import CONFIG, TEMPLATE
from tokstage.formats.tokenizer_json import Json
from tokstage.options import Exporting
from tokstage.vocabulary import Vocabulary, templates_by_name

_OLDER_FILES = ("tokenizer.model", "vocab.json", "merges.txt", "tekken.json")
# Beside these, AutoTokenizer takes its own class whatever the folder names.
_OVERRIDING_TYPES = (
    "qwen2",
    "qwen3_5",
    "qwen3_5_moe",
    "qwen3_5_moe_text",
    "qwen4_exp",
    "hyperclovax_vision_v2",
)


@dataclass(frozen=True)
class Form:
    """One way to state a vocabulary in a tokenizer.json."""

    content: Callable[[Vocabulary, bool], Json]
    """The file, with or without a <BOS> before each text."""
    config: Callable[[Vocabulary], Json]
    names: Callable[[Vocabulary, list[str]], list[str]]
    """Each ID's string, in a file that now has the strings given."""
    options: tuple[str, ...] = ("add_bos",)
    limits: tuple[str, ...] = ()
    is_plain_bpe: Callable[[Vocabulary], bool] = lambda _: False
    """Whether its tokens and merges alone say how it encodes."""

    def serialize(self, vocabulary: Vocabulary, add_bos: bool = False) -> bytes:
        return json.dumps(self.content(vocabulary, add_bos), separators=(",", ":")).encode()

    def as_file(self) -> Export:
        return Export(self._write_file, self._is_earlier_file, self.options)

    def as_folder(self) -> Export:
        return Export(self._write_folder, self._is_earlier_folder, (*self.options, "chat_template"))

    def _write_file(self, saved: Saved, path: Path, exporting: Exporting) -> Sequence[str]:
        beside = ModelFolder(path.parent)
        notes = require_fit(beside, saved.vocabulary) if path.name == TOKENIZER else []
        write_whole(path, self.serialize(saved.vocabulary, exporting.add_bos))
        return [*self.limits, *notes]

    def _write_folder(self, saved: Saved, path: Path, exporting: Exporting) -> Sequence[str]:
        vocabulary, folder = saved.vocabulary, ModelFolder(path)
        notes = require_fit(folder, vocabulary)
        is_original = len(vocabulary) == vocabulary.own_start
        if not is_original and (others := [n for n in _OLDER_FILES if (path / n).exists()]):
            raise OutputError(
                f"{path} holds {' and '.join(others)}, which some programs would read in place of "
                f"{TOKENIZER}. Move that away first."
            )
        stamp = {STAMP: vocabulary.version.fingerprint}
        config = {"tokenizer_class": "PreTrainedTokenizerFast"} | self.config(vocabulary) | stamp
        files = {TOKENIZER: self.serialize(vocabulary, exporting.add_bos)}
        if template := template_for(vocabulary, exporting, folder):
            config["chat_template"] = template
            if exporting.chat_template and (path / TEMPLATE).exists():  # transformers prefers it
                files[TEMPLATE] = templates_by_name(template)["default"].encode()
        turn_end = end_of_turn(vocabulary, template)
        generation = with_token_ids(folder.read(GENERATION_CONFIG), vocabulary, turn_end)
        if vocabulary.retired:
            suppressed = generation.get("suppress_tokens") or ()
            generation["suppress_tokens"] = sorted(vocabulary.retired.union(suppressed))
        configs = {CONFIG: config, GENERATION_CONFIG: generation}
        if folder.config:
            configs[MODEL_CONFIG] = with_token_ids(folder.config, vocabulary, turn_end) | stamp
        files |= {
            name: (json.dumps(each, indent=2) + "\n").encode() for name, each in configs.items()
        }
        write_together(path, files)
        notes += [] if self.is_plain_bpe(vocabulary) else _overriding(folder)
        return [*self.limits, *notes]

    def _is_earlier_file(self, path: Path, vocabulary: Vocabulary) -> bool:
        """Whether all the IDs of the file mean the same in `vocabulary`."""
        if is_blank(path):
            return True
        try:
            theirs = names_in(json.loads(path.read_bytes()))
            return names_beside(vocabulary, theirs)[: len(theirs)] == theirs
        except MALFORMED:
            return False

    def _is_earlier_folder(self, folder: Path, vocabulary: Vocabulary) -> bool:
        if is_blank(folder / TOKENIZER):
            return is_blank(folder / CONFIG) and not folder.is_file()
        if self._is_earlier_file(folder / TOKENIZER, vocabulary):
            return True
        require_fit(ModelFolder(folder), vocabulary)  # it can say more
        return False


def _overriding(folder: ModelFolder) -> list[str]:
    kind = folder.config.get("model_type")
    if kind not in _OVERRIDING_TYPES:
        return []
    return [
        f"Warning: beside a model of type {kind}, AutoTokenizer puts its own rules in place of "
        "these. Export to a folder of its own too, and load that: vLLM takes it as --tokenizer, "
        "and SGLang as --tokenizer-path. In Python, PreTrainedTokenizerFast also loads this one."
    ]
