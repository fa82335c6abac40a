"""Says in a model's folder what was done to it: README.md for people, tokstage.json for programs.

Neither holds a local path, or any text of the corpus.
"""

import shlex
from pathlib import Path

from tokstage import __version__
from tokstage.errors import ModelError
from tokstage.extras import optional_module
from tokstage.formats.model_folder import serialize_config
from tokstage.formats.tokenizer_json import Json
from tokstage.models.source import Source
from tokstage.option_parsing import Options, flag_of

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


def command_line(verb: str, source: Source, has_corpus: bool, options: Options) -> str:
    words = ["tokstage", "model", verb, source.name or "MODEL"]
    words += ["CORPUS", "--out", "DIR"] if has_corpus else ["--out", "DIR"]
    for name, value in options.changed().items():
        is_file = name in ("remap", "chat_template") and value not in ("chatml", "original")
        shown = "FILE" if is_file else str(value)
        flag = flag_of(f"no_{name}") if value is False else options.flag(name)
        words += [flag] if isinstance(value, bool) else [flag, shown]
    return shlex.join(words)


def record_change(source: Source, copy: Path, change: Json, summary: list[str]) -> None:
    """`change` has at least its `command` and `left_out`. `summary` tells the rest."""
    earlier = source.read(RECORD)
    record = {
        "base_model": source.name or earlier.get("base_model"),
        "changes": [*earlier.get("changes", ()), {"tokstage": __version__, **change}],
    }
    (copy / RECORD).write_bytes(serialize_config(record))
    if left_out := ", ".join(change["left_out"]):
        summary = [*summary, f"Left out, as they would be out of date: {left_out}."]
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
