"""Asks a model how common some texts are in general, for choosing tokens that cost it little."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

import torch

from tokstage.errors import ModelError
from tokstage.files import StrPath
from tokstage.models import loading
from tokstage.models.embeddings import Tensor
from tokstage.models.source import source_named

_WRITTEN = 16, 96  # passages, and IDs in each
_OPENING = 8  # IDs of a passage, which are unlike the rest
_AT_ONCE = 64  # prefixes

Ids = tuple[int, ...]


class Frequencies:
    """For `Store.extend(frequencies=...)`. `model` is a name or a folder.

    A text's frequency is its first token's in the model's own writing, times the probability that
    the model gives the others after it.
    """

    def __init__(self, model: StrPath, *, device: str | None = None) -> None:
        self._source, self._device = source_named(os.fspath(model)), loading.device_named(device)
        if obstacle := loading.why_not_causal(self._source):
            raise ModelError(f"{self._source.path} {obstacle}. Leave --model out.")
        self._tokenizer = loading.load_tokenizer(self._source)
        self._last: dict[Ids, float] = {}  # the probability of each one's last ID

    def __call__(self, texts: Sequence[str]) -> list[float]:
        """For each, how often it would come in text of one ID."""
        runs = [tuple(loading.plain_ids(self._tokenizer, text)) for text in texts]
        with loading.within_memory(self._device):
            self._score({ids for run in runs for ids in _prefixes(run)} - self._last.keys())
        return [math.prod(self._last[ids] for ids in _prefixes(run)) for run in runs]

    def _score(self, runs: Iterable[Ids]) -> None:
        following = defaultdict(list)
        for run in runs:
            following[run[:-1]].append(run[-1])
        for length, group in groupby(sorted(following, key=lambda ids: (len(ids), ids)), len):
            alike = list(group)
            for at in range(0, len(alike), _AT_ONCE):
                some = alike[at : at + _AT_ONCE]
                found = self._next_after(some) if length else [self._anywhere]
                for ids, row in zip(some, found, strict=True):
                    pairs = zip(following[ids], row[following[ids]].tolist(), strict=True)
                    self._last.update(((*ids, id), each) for id, each in pairs)

    def _next_after(self, runs: Sequence[Ids]) -> Tensor:
        opening = loading.opening_of(self._model, self._tokenizer)
        rows = torch.tensor([[opening, *ids] for ids in runs], device=self._device)
        # An index, since after a slice torch may copy the whole head for each line.
        last = torch.tensor([rows.shape[1] - 1], device=self._device)
        return self._probabilities(rows, logits_to_keep=last)[:, -1]

    @cached_property
    def _anywhere(self) -> Tensor:
        first = loading.opening_of(self._model, self._tokenizer)
        shape = _WRITTEN[0], min(_WRITTEN[1], loading.context_of(self._model))
        written = loading.own_writing(self._model, first, shape, seed=0)
        means = [self._probabilities(row[None])[0, _OPENING:].mean(0) for row in written]
        return torch.stack(means).mean(0)

    def _probabilities(self, rows: Tensor, **more: Tensor) -> Tensor:
        logits = self._model(rows, use_cache=False, **more).logits.float()
        loading.require_finite(logits, str(self._source.path))
        return logits.softmax(-1)

    @cached_property
    def _model(self) -> Any:
        return loading.load_to_run(self._source, self._device)


def _prefixes(run: Ids) -> Iterator[Ids]:
    return (run[:end] for end in range(1, len(run) + 1))
