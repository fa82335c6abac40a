"""The peers' trainers and encoders. As a script, trains one peer on files and exits."""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any


def train_gigatoken(files: Sequence[Path], size: int) -> Any:
    import gigatoken

    return gigatoken.train_bpe(gigatoken.TextFileSource(list(files)), size, [])


def train_rustbpe(files: Sequence[Path], size: int, pattern: str | None = None) -> Any:
    import rustbpe

    def blocks() -> Iterator[str]:
        for path in files:
            with path.open(encoding="utf-8-sig", newline="") as file:
                while block := file.read(1 << 16):
                    yield block + file.readline()

    tokenizer = rustbpe.Tokenizer()
    tokenizer.train_from_iterator(blocks(), size, buffer_size=256, pattern=pattern)
    return tokenizer


def write_tokenizer_json(files: Sequence[Path], size: int, path: Path) -> None:
    """Byte-level BPE from gigatoken's trainer, in a form that both encoders load."""
    vocabulary, merges = train_gigatoken(files, size)
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in shown]
    alphabet = {byte: byte for byte in shown} | {byte: 256 + n for n, byte in enumerate(hidden)}

    def spelled(token: bytes) -> str:
        return token.decode("latin-1").translate(alphabet)

    level = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": False,
        "use_regex": True,
    }
    model = {
        "type": "BPE",
        "vocab": {spelled(token): id for id, token in vocabulary.items()},
        "merges": [list(map(spelled, pair)) for pair in merges],
    }
    content = {"version": "1.0", "added_tokens": [], "pre_tokenizer": level, "decoder": level}
    path.write_text(json.dumps(content | {"model": model}))


TRAINERS = {"gigatoken": train_gigatoken, "rustbpe": train_rustbpe}

if __name__ == "__main__":
    peer, vocab_size, corpus = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
    paths = [path for path in corpus.rglob("*") if path.is_file()] if corpus.is_dir() else [corpus]
    TRAINERS[peer](paths, vocab_size)
