"""What a vocabulary was learned from and under which rules, as far as that is known."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokstage.store.connection import is_database, require_file
from tokstage.store.statistics import counted_files, counted_text_size, settings_by_version
from tokstage.vocabulary import Version, Vocabulary


@dataclass(frozen=True)
class Training:
    """Only a store knows these."""

    bytes: int = 0
    hashes: frozenset[str] = frozenset()
    settings: Mapping[int, dict[str, Any]] = field(default_factory=dict)

    def rules_of(self, version: Version) -> dict[str, Any]:
        return {**json.loads(version.rules), **self.settings.get(version.number, {})}

    def shortfall(self, size: int, plenty: int) -> str | None:
        """A sentence, if `size` bytes cannot stand for this text. `plenty` stands for any."""
        if 2 * size >= min(self.bytes, plenty):
            return None
        return f"The text is {size:,} bytes, and the store learned from about {self.bytes:,}."


def training_of(path: Path | None, vocabulary: Vocabulary) -> Training:
    if path:
        require_file(path)
    if not path or not is_database(path):
        return Training()
    files, settings = counted_files(path), settings_by_version(path)
    own = [file for file in files if file.version <= vocabulary.version.number]
    size = sum(file.size for file in own)
    # A file's size also has its format and compression in it, and the counts have the weights.
    text = counted_text_size(path) * size // max(sum(file.size for file in files), 1)
    if any(each.get("weights") or each.get("counts") for each in settings.values()):
        text = min(text, size)
    return Training(text, frozenset(file.sha256 for file in own), settings)
