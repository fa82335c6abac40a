"""A corpus folder, in the forms that the benchmarks need."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tokstage import Store

VOCAB_SIZE = 32_000
OURS: dict[str, dict[str, Any]] = {
    "literal": {"profile": "literal"},
    "exact": {},
    "exact, 3 stages": {"stages": 3},
}
"""The configurations that are measured, as keywords of `Store.build`."""


def flags_for(name: str) -> list[str]:
    return [f"--{key}={value}" for key, value in OURS[name].items()]


@dataclass
class Corpus:
    folder: Path
    scratch: Path

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    def part(self, name: str) -> Path:
        return self.folder / name if (self.folder / name).is_dir() else self.folder

    def files(self, part: str = "train") -> list[Path]:
        return sorted(path for path in self.part(part).rglob("*") if path.is_file())

    def texts(self, part: str = "train") -> list[str]:
        return [path.read_bytes().decode("utf-8-sig") for path in self.files(part)]

    @cached_property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self.files())

    def one_file(self, copies: int = 1) -> Path:
        path = self.scratch / f"{copies}.txt"
        if not path.exists():
            data = "".join(self.texts()).encode()
            with path.open("wb") as file:
                file.writelines([data] * copies)
        return path

    def json_lines(self, size: int, copies: int = 1) -> Path:
        """As records of `size` characters."""
        path, text = self.scratch / f"{size}-{copies}.jsonl", "".join(self.texts())
        records = ({"id": at, "text": text[at : at + size]} for at in range(0, len(text), size))
        data = "".join([json.dumps(each, ensure_ascii=False) + "\n" for each in records]).encode()
        with path.open("wb") as file:
            file.writelines([data] * copies)
        return path

    def store(self, name: str = "exact", size: int = VOCAB_SIZE, **more: Any) -> Path:
        path = self.scratch / f"{name}-{size}-{more}.db"
        if not path.exists():
            Store.build(path, self.part("train"), vocab_size=size, **OURS[name], **more)
        return path
