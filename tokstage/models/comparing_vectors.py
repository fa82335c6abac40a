"""Has two encoders turn the same passages into vectors, and tells how alike those are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokstage.corpus.reader import Progress
from tokstage.corpus.sources import Skipped
from tokstage.errors import ModelError
from tokstage.extras import optional_module
from tokstage.formats.model_folder import ModelFolder
from tokstage.models import loading
from tokstage.options import ModelComparing

KEEP_MORE = "If the model was trimmed, trim it on more such text, or to a larger --vocab-size."
_ONLY_ENCODERS = (
    "Warning: this tells only how the models read. Check what they write as well, since a trimmed "
    "one cannot write a dropped token."
)
_AT_ONCE = 8  # passages
_ROUNDING = 1e-6


class VectorScores(NamedTuple):
    folder: str
    passages: int
    original_ids: int
    changed_ids: int
    mean_cosine: float
    worst_cosine: float
    same_neighbour: float | None
    """The share of passages whose nearest other one is the same for both. It takes three."""


@dataclass(frozen=True)
class VectorComparison:
    ok: bool
    """Whether no folder's mean cosine is more points below 1 than `max_loss`."""
    folders: tuple[VectorScores, ...]
    device: str
    notes: tuple[str, ...] = ()
    skipped: tuple[Skipped, ...] = ()

    def why_not_ok(self) -> str:
        worst = min(self.folders, key=lambda scores: scores.mean_cosine)
        return (
            f"On {worst.folder} the mean cosine is {worst.mean_cosine:.5f}, which is past "
            f"--max-loss. {KEEP_MORE}"
        )


class _Read(NamedTuple):
    ids: int
    vectors: NDArray[np.float32]
    """Each of length 1."""


def compare_vectors(
    folders: Sequence[ModelFolder],
    passages: dict[str, list[str]],
    comparing: ModelComparing,
    progress: Progress | None,
) -> VectorComparison:
    """One model is in memory at a time."""
    device, steps = loading.device_named(comparing.device), count(1)
    passages = {name: list(dict.fromkeys(texts)) for name, texts in passages.items()}
    total = 2 * sum(len(range(0, len(texts), _AT_ONCE)) for texts in passages.values())

    def tick() -> None:
        if progress:
            progress(next(steps), total)

    with loading.within_memory(device):
        before, after = (_read_all(folder, device, passages, tick) for folder in folders)
    if before[0].vectors.shape != after[0].vectors.shape:
        raise ModelError(
            f"{folders[0].path} and {folders[1].path} give vectors of different sizes. Compare a "
            "model with its own grown or trimmed copy."
        )
    scores = tuple(map(_scores, passages, before, after))
    loss = 1 - min(each.mean_cosine for each in scores) - _ROUNDING
    ok = comparing.max_loss is None or 100 * loss <= comparing.max_loss
    notes = (_ONLY_ENCODERS,) if folders[0].config.get("is_encoder_decoder") else ()
    return VectorComparison(ok, scores, str(device), notes)


def _read_all(
    folder: ModelFolder, device: Any, passages: dict[str, list[str]], tick: Callable[[], None]
) -> list[_Read]:
    """With the model's own pooling, or else the mean of its last layer."""
    library = optional_module("sentence_transformers", "models")
    with loading.explained(folder), loading.quietly(), loading.without_warnings():
        model = library.SentenceTransformer(
            str(folder.path), device=str(device), model_kwargs={"dtype": "float32"}
        )
    if not model.tokenizer.pad_token:  # the mask hides it
        model.tokenizer.pad_token = model.tokenizer.convert_ids_to_tokens(0)

    def read(texts: list[str]) -> _Read:
        batches = []
        for start in range(0, len(texts), _AT_ONCE):
            batch = model.encode(
                texts[start : start + _AT_ONCE],
                normalize_embeddings=True,
                convert_to_tensor=True,
                show_progress_bar=False,
            )
            loading.require_finite(batch, str(folder.path))
            batches.append(batch.cpu().numpy())
            tick()
        rows = model.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
        return _Read(sum(map(len, rows)), np.concatenate(batches))

    return list(map(read, passages.values()))


def _scores(folder: str, before: _Read, after: _Read) -> VectorScores:
    cosines = np.minimum((before.vectors * after.vectors).sum(1, dtype=float), 1)
    is_same = np.equal(_neighbours(before.vectors), _neighbours(after.vectors))
    return VectorScores(
        folder,
        len(cosines),
        before.ids,
        after.ids,
        float(cosines.mean()),
        float(cosines.min()),
        float(is_same.mean()) if len(cosines) > 2 else None,
    )


def _neighbours(vectors: NDArray[np.float32]) -> list[int]:
    """One row at a time, since there may be 100,000."""
    others = np.arange(len(vectors))
    return [
        int(np.where(others == at, -2, vectors @ row).argmax()) for at, row in enumerate(vectors)
    ]
