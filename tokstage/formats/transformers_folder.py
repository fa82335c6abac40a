"""Writes a `tokenizer.json`, alone or in the folder that transformers loads it from."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tokstage.chat.templates import template_named
from tokstage.errors import MALFORMED, OutputError
from tokstage.files import is_blank, write_together, write_whole
from tokstage.formats.export import Export, Saved
from tokstage.formats.hub import TOKENIZER
from tokstage.formats.model_fit import names_beside, names_in, require_fit
from tokstage.formats.model_folder import (
    GENERATION_CONFIG,
    MODEL_CONFIG,
    STAMP,
    ModelFolder,
    end_of_turn,
    serialize_config,
    template_for,
    with_token_ids,
)
from tokstage.formats.tokenizer_files import (
    CONFIG,
    OTHER_FORMS,
    TEMPLATE,
)
from tokstage.formats.tokenizer_json import Json, adding_bos
from tokstage.formats.tokenizer_patching import patched_config, patched_files
from tokstage.options import Exporting
from tokstage.vocabulary import Vocabulary, templates_by_name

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
    beside: Callable[[Vocabulary, ModelFolder], Vocabulary] = lambda vocabulary, _: vocabulary
    """The vocabulary with the roles and the template of a model that has its own."""

    def serialize(self, vocabulary: Vocabulary, add_bos: bool = False) -> bytes:
        return _serialize(self.content(vocabulary, add_bos))

    def tokenizer_files(
        self, vocabulary: Vocabulary, folder: ModelFolder, defaults: Json | None = None
    ) -> dict[str, Json]:
        """The folder's own, by name, with no more changed than this vocabulary needs.

        `defaults` are settings that its class of transformers has without being told.
        """
        given = folder.read(CONFIG) if folder.tokenizer else self.config(vocabulary)
        is_plain = self.is_plain_bpe(vocabulary)
        config = patched_config(given, folder, is_plain, defaults or vocabulary.role_texts)
        stamp = {STAMP: vocabulary.version.fingerprint}
        return patched_files(folder, self.content(vocabulary, False), config | stamp)

    def warnings(self, vocabulary: Vocabulary, folder: ModelFolder) -> list[str]:
        return [*self.limits, *([] if self.is_plain_bpe(vocabulary) else _overriding(folder))]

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
        folder = ModelFolder(path)
        notes = require_fit(folder, saved.vocabulary)
        vocabulary = self.beside(saved.vocabulary, folder)
        others = [file.name for pattern in OTHER_FORMS for file in sorted(path.glob(pattern))]
        if others and len(vocabulary) > vocabulary.own_start:
            raise OutputError(
                f"{path} holds {' and '.join(others)}, which some programs would read in place of "
                f"{TOKENIZER}. Move that away first."
            )
        contents, files = self.tokenizer_files(vocabulary, folder), {}
        if "add_bos" in self.options:
            adding = adding_bos(vocabulary) if exporting.add_bos else None
            contents[TOKENIZER]["post_processor"] = adding
        if template := template_for(vocabulary, exporting, folder):
            contents[CONFIG]["chat_template"] = template
            if exporting.chat_template and (path / TEMPLATE).exists():  # transformers prefers it
                files[TEMPLATE] = templates_by_name(template)["default"].encode()
        turn_end = end_of_turn(vocabulary, template)
        generation = with_token_ids(folder.read(GENERATION_CONFIG), vocabulary, turn_end)
        contents[GENERATION_CONFIG] = with_retired_suppressed(generation, vocabulary)
        if folder.config:
            stamp = {STAMP: vocabulary.version.fingerprint}
            contents[MODEL_CONFIG] = with_token_ids(folder.config, vocabulary, turn_end) | stamp
        write_together(path, serialize_files(contents) | files)
        return [*self.warnings(vocabulary, folder), *notes]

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


def write_template(path: Path, vocabulary: Vocabulary, name: str) -> None:
    """Makes it the only one in a model's folder, and has the model stop where its turns end."""
    folder, source = ModelFolder(path), template_named(name, vocabulary).source
    generation = with_token_ids(
        folder.read(GENERATION_CONFIG) or {"eos_token_id": folder.config.get("eos_token_id")},
        vocabulary,
        end_of_turn(vocabulary, source),
    )
    config = folder.read(CONFIG) | {"chat_template": source}
    for pattern in ("chat_template.*", "additional_chat_templates/*"):
        for file in path.glob(pattern):
            file.unlink()
    files = serialize_files({CONFIG: config, GENERATION_CONFIG: generation})
    write_together(path, files | {TEMPLATE: source.encode()})


def with_retired_suppressed(generation: Json, vocabulary: Vocabulary) -> Json:
    suppressed = sorted(vocabulary.retired.union(generation.get("suppress_tokens") or ()))
    return generation | {"suppress_tokens": suppressed} if vocabulary.retired else generation


def serialize_files(contents: dict[str, Json]) -> dict[str, bytes]:
    return {
        name: _serialize(content) if name == TOKENIZER else serialize_config(content)
        for name, content in contents.items()
    }


def _serialize(tokenizer: Json) -> bytes:
    return json.dumps(tokenizer, separators=(",", ":")).encode()


def _overriding(folder: ModelFolder) -> list[str]:
    kind = folder.config.get("model_type")
    if kind not in _OVERRIDING_TYPES:
        return []
    return [
        f"Warning: beside a model of type {kind}, AutoTokenizer puts its own rules in place of "
        "these. Export to a folder of its own too, and load that: vLLM takes it as --tokenizer, "
        "and SGLang as --tokenizer-path. In Python, PreTrainedTokenizerFast also loads this one."
    ]
