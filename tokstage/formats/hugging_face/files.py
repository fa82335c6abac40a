"""What every `tokenizer.json` of ours has, and the folder that transformers loads it from."""

import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokstage.files import cannot_write, draft_of, is_blank, write_draft, write_whole
from tokstage.formats.export import Export, Saved, template_for
from tokstage.options import Exporting
from tokstage.vocabulary import Vocabulary

Json = dict[str, Any]

_TOKENIZER, _CONFIG, _TEMPLATE = "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"
_MODEL_TYPES = (
    "Beside a model of type qwen2, phi3, modernbert or a few others, AutoTokenizer puts its own "
    "rules in place of these. Load the folder with PreTrainedTokenizerFast there."
)


@dataclass(frozen=True)
class Form:
    """One way to state a vocabulary in a tokenizer.json."""

    pipeline: Callable[[Vocabulary], Json]
    """Its normalizer, pre-tokenizer, decoder and model."""
    names: Callable[[Vocabulary, list[str]], list[str]]
    """Each ID's string, in a file that now has the strings given."""
    added: Callable[[Vocabulary], list[int]]
    """The specials that it recognises in text."""
    limits: tuple[str, ...] = ()

    def serialize(self, vocabulary: Vocabulary, add_bos: bool = False) -> bytes:
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
        content = {
            "version": "1.0",
            "truncation": None,
            "padding": None,
            "added_tokens": [
                {"id": id, "content": vocabulary.text(id), **flags, "special": True}
                for id in self.added(vocabulary)
            ],
            "post_processor": _adding_bos(vocabulary) if add_bos else None,
        }
        return json.dumps(content | self.pipeline(vocabulary), separators=(",", ":")).encode()

    def as_file(self) -> Export:
        return Export(self._write_file, self._is_earlier_file, ("add_bos",))

    def as_folder(self) -> Export:
        return Export(self._write_folder, self._is_earlier_folder, ("add_bos", "chat_template"))

    def _write_file(self, saved: Saved, path: Path, exporting: Exporting) -> Sequence[str]:
        write_whole(path, self.serialize(saved.vocabulary, exporting.add_bos))
        return self.limits

    def _write_folder(self, saved: Saved, folder: Path, exporting: Exporting) -> Sequence[str]:
        vocabulary = saved.vocabulary
        config: Json = {
            "tokenizer_class": "TokenizersBackend",
            **vocabulary.role_texts,
            "clean_up_tokenization_spaces": False,
            "model_input_names": ["input_ids", "attention_mask"],
        }
        files = {_TOKENIZER: self.serialize(vocabulary, exporting.add_bos)}
        if template := template_for(vocabulary, exporting):
            config["chat_template"] = template
            if (folder / _TEMPLATE).exists():  # transformers would prefer it
                files[_TEMPLATE] = template.encode()
        files[_CONFIG] = (json.dumps(config, indent=2) + "\n").encode()
        _write_together(folder, files)
        return [*self.limits, _MODEL_TYPES]

    def _is_earlier_file(self, path: Path, vocabulary: Vocabulary) -> bool:
        """Whether all the IDs of the file mean the same in `vocabulary`."""
        if is_blank(path):
            return True
        try:
            ids = json.loads(path.read_bytes())["model"]["vocab"]
            theirs = sorted(ids, key=ids.get)
            return self.names(vocabulary, theirs)[: len(theirs)] == theirs
        except (LookupError, RecursionError, TypeError, ValueError, AttributeError):
            return False

    def _is_earlier_folder(self, folder: Path, vocabulary: Vocabulary) -> bool:
        if is_blank(folder / _TOKENIZER):
            return is_blank(folder / _CONFIG) and not folder.is_file()
        return self._is_earlier_file(folder / _TOKENIZER, vocabulary)


def split_on(regex: str) -> Json:
    return {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": False}


def replacing(content: str, **pattern: str) -> Json:
    return {"type": "Replace", "pattern": pattern, "content": content}


def without_merges(names: list[str], **settings: object) -> Json:
    """A model in which a string is one token, or else its characters."""
    ids = {name: id for id, name in enumerate(names)}
    return {"type": "BPE", **settings, "ignore_merges": True, "vocab": ids, "merges": []}


def _adding_bos(vocabulary: Vocabulary) -> Json:
    special = vocabulary.text(id := vocabulary.role("bos"))

    def text(name: str, type_id: int) -> list[Json]:
        return [
            {"SpecialToken": {"id": special, "type_id": type_id}},
            {"Sequence": {"id": name, "type_id": type_id}},
        ]

    bos = {"id": special, "ids": [id], "tokens": [special]}
    return {
        "type": "TemplateProcessing",
        "single": text("A", 0),
        "pair": text("A", 0) + text("B", 1),
        "special_tokens": {special: bos},
    }


def _write_together(folder: Path, files: dict[str, bytes]) -> None:
    """No file is replaced before all are written."""
    is_new = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_write(folder, error) from error
    try:
        with ExitStack() as drafts:
            for name, data in files.items():
                write_draft(drafts.enter_context(draft_of(folder / name)), data, folder / name)
    except BaseException:
        with suppress(OSError):
            if is_new:
                folder.rmdir()
        raise
