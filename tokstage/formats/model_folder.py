"""A model's folder: its configs, its tokenizer and the headers of its weights."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tokstage.chat.templates import CHATML, ChatTemplate, read_template, template_named
from tokstage.errors import MALFORMED, ModelError, VocabularyError
from tokstage.formats.hub import TOKENIZER, read_object
from tokstage.formats.tokenizer_files import CONFIG, OTHER_FORMS, read_tokenizer, template_in_files
from tokstage.formats.tokenizer_json import Json
from tokstage.formats.weights import Header, Weights
from tokstage.options import Exporting
from tokstage.vocabulary import Vocabulary, templates_by_name

MODEL_CONFIG, GENERATION_CONFIG = "config.json", "generation_config.json"
STAMP = "tokstage_fingerprint"
OWN_TOKENIZER = "tokstage.jsonl"
"""What `TokstageTokenizer` saves in place of a tokenizer.json."""

_TEXT_CONFIGS = ("thinker_config", "text_config", "llm_config", "language_config")


@dataclass(frozen=True)
class ModelFolder:
    """Each file that it lacks reads as empty."""

    path: Path

    def find(self, name: str) -> Path | None:
        path = self.path / name
        return path if path.is_file() and path.stat().st_size else None

    def read(self, name: str) -> Json:
        return read_object(path) if (path := self.find(name)) else {}

    @cached_property
    def config(self) -> Json:
        return self.read(MODEL_CONFIG)

    @property
    def architecture(self) -> str:
        """The name of its class in transformers."""
        names = self.config.get("architectures")
        return str(names[0]) if names and isinstance(names, list) else ""

    @property
    def tokenizer(self) -> Json:
        """Its tokenizer.json, with the tokens that only other files name."""
        return self._tokenizer_files[0]

    @property
    def has_tokenizer(self) -> bool:
        """In any form, such as a vocab.txt."""
        return bool(self.tokenizer) or any(any(self.path.glob(each)) for each in OTHER_FORMS)

    @property
    def tokenizer_config(self) -> Json:
        """With every role and the chat template, wherever they are kept."""
        return self._tokenizer_files[1]

    @cached_property
    def _tokenizer_files(self) -> tuple[Json, Json]:
        if not (content := self.read(TOKENIZER)):
            return {}, {}
        try:
            return read_tokenizer(content, self.find)
        except MALFORMED:
            raise ModelError(f"{self.path} has a damaged tokenizer. Fetch it again.") from None
        except VocabularyError as error:
            raise VocabularyError(f"{self.path}: {error}") from None

    @property
    def chat_template(self) -> Any:
        """A source, or a list of named ones."""
        return template_in_files(self.find, read_template) or self.read(CONFIG).get("chat_template")

    @cached_property
    def weights(self) -> Weights:
        return Weights(self.path)

    @cached_property
    def embedding(self) -> Header | None:
        return self.weights.embedding(self.stated_rows)

    @property
    def stated_rows(self) -> int | None:
        rows = text_config_in(self.config).get("vocab_size", self.config.get("vocab_size"))
        return rows if isinstance(rows, int) else None

    @property
    def rows(self) -> int | None:
        """Of its embedding, or else as its config states them."""
        return self.embedding.shape[0] if self.embedding else self.stated_rows


def text_config_in(config: Json) -> Json:
    """The part of a model's config that is about text, which may be all of it."""
    inner = next((each for key in _TEXT_CONFIGS if isinstance(each := config.get(key), dict)), None)
    return config if inner is None else text_config_in(inner)


def serialize_config(config: Json) -> bytes:
    return (json.dumps(config, indent=2) + "\n").encode()


def adds_bos(tokenizer: Json) -> bool:
    """Whether a tokenizer.json starts each text with a special."""
    return '"single": [{"SpecialToken"' in json.dumps(tokenizer.get("post_processor"))


def template_for(vocabulary: Vocabulary, exporting: Exporting, folder: ModelFolder | None) -> Any:
    """The chat template that was asked for, or else the folder's, or else the original's."""
    inherited = vocabulary.chat_template
    if exporting.chat_template is None:
        return (folder and folder.chat_template) or inherited
    source = template_named(exporting.chat_template, vocabulary).source
    if inherited and exporting.chat_template == "original":
        return inherited
    # transformers leaves it to the template to begin a chat with <BOS>.
    return "{{ bos_token }}" + CHATML if source == CHATML and exporting.add_bos else source


def end_of_turn(vocabulary: Vocabulary, template: Any) -> int | None:
    if not (source := templates_by_name(template).get("default")):
        return None
    specials = vocabulary.spellable_specials
    parsed = ChatTemplate("of the model", vocabulary.role_texts, source)
    return specials.get(parsed.end_of_turn_among(specials))


def token_ids(config: Json, role: str) -> list[Any]:
    found = config.get(f"{role}_token_id")
    return found if isinstance(found, list) else [] if found is None else [found]


def with_token_ids(config: Json, vocabulary: Vocabulary, turn_end: int | None) -> Json:
    """A model that came with its tokenizer keeps the IDs that it has, and may gain a stop."""
    roles = vocabulary.roles
    ids = {"bos_token_id": roles.bos, "pad_token_id": roles.pad}
    others = set(vocabulary.special_ids.values()) - vocabulary.reserved_ids
    kept = [id for id in token_ids(config, "eos") if isinstance(id, int) and id in others]
    own = [roles.eos] if vocabulary.reserved_ids or not kept else []
    stops = [id for id in dict.fromkeys([*own, *kept, turn_end]) if id is not None]
    known = {key: id for key, id in ids.items() if id is not None}
    merged = config | known if vocabulary.reserved_ids else known | config
    return merged | {"eos_token_id": stops[0] if len(stops) == 1 else stops or None}
