"""Says in a model's folder what was done to it: README.md for people, tokstage.json for programs.

Neither holds a local path, or any text of the corpus.
"""

from pathlib import Path

from tokstage import __version__
from tokstage.errors import ModelError
from tokstage.extras import optional_module
from tokstage.formats.model_folder import serialize_config
from tokstage.formats.tokenizer_json import Json
from tokstage.models.source import Source

CARD, RECORD = "README.md", "tokstage.json"


def prepare(source: Source, copy: Path) -> None:
    """Does early what can fail, and names the base model in the card, if it has a name."""
    if not isinstance(source.read(RECORD).get("changes", []), list):
        raise ModelError(f"{source.path / RECORD} has no list of changes. Move it away.")
    if not source.name:
        return
    cards = optional_module("huggingface_hub.repocard", "models")
    try:
        metadata = (cards.metadata_load(copy / CARD) if source.find(CARD) else None) or {}
        cards.metadata_save(copy / CARD, metadata | {"base_model": source.name})
    except OSError:
        raise
    except Exception as error:  # YAML's errors, and its own
        raise ModelError(
            f"The {CARD} of {source.name} starts with metadata that cannot be read. Download the "
            "model, mend that, and give its folder."
        ) from error


def record_change(source: Source, copy: Path, change: Json, summary: list[str]) -> None:
    """`change` has at least its `command`. `summary` says the rest of it in sentences."""
    earlier = source.read(RECORD)
    record = {
        "base_model": source.name or earlier.get("base_model"),
        "changes": [*earlier.get("changes", ()), {"tokstage": __version__, **change}],
    }
    (copy / RECORD).write_bytes(serialize_config(record))
    lines = [
        "## Its vocabulary was changed",
        "",
        f"tokstage {__version__} made this model from {source.name or 'a local folder'}. Any text "
        "above describes that model, and not this one.",
        "",
        f"    {change['command']}",
        "",
        *(f"- {sentence}" for sentence in summary),
    ]
    with (copy / CARD).open("a", encoding="utf-8") as card:
        card.write(("\n\n" if card.tell() else "") + "\n".join(lines) + "\n")
