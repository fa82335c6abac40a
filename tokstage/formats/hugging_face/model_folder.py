"""What the files in a model's folder say of its vocabulary. No weight is read, only headers."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tokstage.corpus.chat_templates import CHATML, ChatTemplate, read_template, template_named
from tokstage.errors import ModelError
from tokstage.formats.hugging_face.sources import CONFIG, TEMPLATE, TOKENIZER, read_object
from tokstage.options import Exporting
from tokstage.vocabulary import Vocabulary
from tokstage.vocabulary.original import templates_by_name

Json = dict[str, Any]

MODEL_CONFIG, GENERATION_CONFIG = "config.json", "generation_config.json"
STAMP = "tokstage_fingerprint"

_EMBEDDING = re.compile(
    r"(.*\.)?(embed_tokens|wte|word_embeddings|embed_in|tok_embeddings)\.weight"
)
_LARGEST_HEADER = 100 << 20


@dataclass(frozen=True)
class ModelFolder:
    """Each file that it lacks reads as empty."""

    path: Path

    def read(self, name: str) -> Json:
        path = self.path / name
        return read_object(path) if path.is_file() and path.stat().st_size else {}

    @cached_property
    def config(self) -> Json:
        return self.read(MODEL_CONFIG)

    @cached_property
    def tokenizer(self) -> Json:
        return self.read(TOKENIZER)

    @property
    def adds_bos(self) -> bool:
        return adds_bos(self.tokenizer)

    @property
    def stated_rows(self) -> int | None:
        rows = (self.config.get("text_config") or self.config).get("vocab_size")
        return rows if isinstance(rows, int) else None

    @property
    def rows(self) -> int | None:
        return self.embedding.get("rows")

    @cached_property
    def embedding(self) -> Json:
        """Its `rows` and `dtype`, if there are weights in safetensors."""
        for path in sorted(self.path.glob("model*.safetensors")):
            try:
                with path.open("rb") as file:
                    size = int.from_bytes(file.read(8), "little")
                    header = json.loads(file.read(min(size, _LARGEST_HEADER)))
                for name in filter(_EMBEDDING.fullmatch, header):
                    return {"rows": int(header[name]["shape"][0]), "dtype": header[name]["dtype"]}
            except (LookupError, TypeError, ValueError):
                raise ModelError(f"{path} is damaged or cut short. Fetch it again.") from None
        return {}

    @property
    def chat_template(self) -> Any:
        """A source, or a list of named ones."""
        if (self.path / TEMPLATE).is_file():
            return read_template(self.path / TEMPLATE)
        return self.read(CONFIG).get("chat_template")


def adds_bos(tokenizer: Json) -> bool:
    """Whether a tokenizer.json starts each text with a special."""
    return '"single": [{"SpecialToken"' in json.dumps(tokenizer.get("post_processor"))


def template_for(vocabulary: Vocabulary, exporting: Exporting, folder: ModelFolder | None) -> Any:
    """The chat template that was asked for, or else the folder's, or else the original's."""
    adopted = vocabulary.original and vocabulary.original.config.get("chat_template")
    if exporting.chat_template is None:
        return (folder and folder.chat_template) or adopted
    source = template_named(exporting.chat_template, vocabulary).source
    if adopted and exporting.chat_template == "original":
        return adopted
    # transformers leaves it to the template to begin a chat with <BOS>.
    return "{{ bos_token }}" + CHATML if source == CHATML and exporting.add_bos else source


def end_of_turn(vocabulary: Vocabulary, template: Any) -> int | None:
    if not (source := templates_by_name(template).get("default")):
        return None
    specials, parsed = (
        vocabulary.spellable_specials,
        ChatTemplate("of the model", vocabulary.role_texts, source),
    )
    return specials.get(parsed.end_of_turn_among(specials))


def token_ids(config: Json, role: str) -> list[Any]:
    found = config.get(f"{role}_token_id")
    return found if isinstance(found, list) else [] if found is None else [found]


def with_token_ids(config: Json, vocabulary: Vocabulary, turn_end: int | None) -> Json:
    """A model that came with its tokenizer keeps the IDs that it has."""
    roles = vocabulary.roles
    ids = {"bos_token_id": roles.bos, "pad_token_id": roles.pad}
    others = set(vocabulary.special_ids.values()) - (set() if vocabulary.original else set(roles))
    kept = [id for id in token_ids(config, "eos") if isinstance(id, int) and id in others]
    stops = [id for id in dict.fromkeys([roles.eos, *kept, turn_end]) if id is not None]
    known = {key: id for key, id in ids.items() if id is not None}
    merged = known | config if vocabulary.original else config | known
    return merged | {"eos_token_id": stops[0] if len(stops) == 1 else stops or None}
