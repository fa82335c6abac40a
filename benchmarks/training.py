"""Trains a small Llama-like model on a stream of IDs, and measures it in bits per byte."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from tokstage.models import fold_rows, share_rows
from tokstage.models.loading import is_fast_in_bfloat16

Ids = NDArray[np.int64]
Tensor = Any

_WARM_UP, _DECAY = 0.03, 0.4  # shares of the steps
_HEAD_SIZE = 32


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        inner = width * 8 // 3 // 32 * 32
        self.norms = nn.ModuleList([nn.RMSNorm(width, 1e-6), nn.RMSNorm(width, 1e-6)])
        self.heads, self.merge = nn.Linear(width, 3 * width, False), nn.Linear(width, width, False)
        self.up, self.down = nn.Linear(width, 2 * inner, False), nn.Linear(inner, width, False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        heads = (
            self.heads(self.norms[0](x)).unflatten(-1, (3, -1, _HEAD_SIZE)).permute(2, 0, 3, 1, 4)
        )
        turning, values = heads.split([2, 1])
        turned = turning * cos.to(heads) + turning.roll(_HEAD_SIZE // 2, -1) * sin.to(heads)
        # Spelled out, since torch's own attention is slow in bfloat16 on a CPU.
        scores = (turned[0] @ turned[1].mT).float() * _HEAD_SIZE**-0.5
        places = torch.arange(len(cos), device=x.device)
        scores = scores.masked_fill(places > places[:, None], -1e9)
        mixed = scores.softmax(-1).to(values) @ values[0]
        x = x + self.merge(mixed.transpose(1, 2).flatten(2))
        gate, value = self.up(self.norms[1](x)).chunk(2, -1)
        return x + self.down(nn.functional.silu(gate) * value)


class Model(nn.Module):  # type: ignore[misc]
    """Rotary attention, RMS norms, SwiGLU and a tied head."""

    def __init__(self, vocab_size: int, layers: int, width: int, context: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(layers))
        self.norm = nn.RMSNorm(width, 1e-6)
        for weight in (each for each in self.parameters() if each.ndim == 2):
            nn.init.normal_(weight, std=0.02)
        angles = torch.arange(context)[:, None] * 10_000 ** -(
            torch.arange(0, _HEAD_SIZE, 2) / _HEAD_SIZE
        )
        self.register_buffer("cos", angles.cos().repeat(1, 2))
        self.register_buffer("sin", torch.cat([-angles.sin(), angles.sin()], 1))

    def forward(self, rows: Tensor) -> Tensor:
        """The mean loss of each ID after the first."""
        table = self.embedding.weight
        inputs = nn.functional.embedding(rows[:, :-1], table)
        with torch.autocast(rows.device.type, torch.bfloat16, is_fast_in_bfloat16(rows.device)):
            return _loss(self, inputs, table, rows[:, 1:].flatten())


@torch.compile(dynamic=False)  # type: ignore[untyped-decorator]
def _loss(model: Model, x: Tensor, table: Tensor, targets: Tensor) -> Tensor:
    for block in model.blocks:
        x = block(x, model.cos, model.sin)
    logits = nn.functional.linear(model.norm(x), table)
    return nn.functional.cross_entropy(logits.flatten(0, 1).float(), targets)


@dataclass(frozen=True)
class Encoded:
    """A corpus under one vocabulary."""

    strings: list[bytes]
    train: Ids
    test: Ids
    test_bytes: int


@dataclass(frozen=True)
class Recipe:
    """The model and its training. Each field is a flag."""

    layers: int = 3
    width: int = 128
    context: int = 128
    batch: int = 8
    steps: int = 4000
    rate: float = 3e-3
    device: str = "cpu"

    def bits_per_byte(
        self, text: Encoded, embedding_rate: float, is_shared: bool, seed: int
    ) -> float:
        torch.manual_seed(seed)
        model = Model(len(text.strings), self.layers, self.width, self.context).to(self.device)
        if is_shared:
            share_rows(model.embedding, text.strings)
        rows = self._rows(text.train)
        order = np.random.default_rng(seed).permutation(len(rows))
        self._train(model, rows[np.resize(order, (self.steps, self.batch))], embedding_rate)
        if is_shared:
            fold_rows(model.embedding)
        rows = self._rows(text.test)
        rows = rows[: len(rows) // self.batch * self.batch]  # another shape would be compiled anew
        nats = sum(model(batch).detach() * len(batch) for batch in rows.split(self.batch))
        return float(nats) / len(rows) * len(text.test) / text.test_bytes / math.log(2)

    def _rows(self, ids: Ids) -> Tensor:
        return torch.from_numpy(ids).to(self.device).unfold(0, self.context + 1, self.context)

    def _train(self, model: Model, batches: Tensor, embedding_rate: float) -> None:
        (table,) = model.embedding.parameters()
        others = [each for each in model.parameters() if each is not table]
        groups = [
            {"params": [table], "lr": embedding_rate},
            {"params": [each for each in others if each.ndim == 2], "weight_decay": 0.1},
            {"params": [each for each in others if each.ndim == 1]},
        ]
        optimizer = torch.optim.AdamW(groups, self.rate, (0.9, 0.99), weight_decay=0, fused=True)

        def pace(step: int) -> float:
            done = (step + 1) / (self.steps + 1)
            return min(done / _WARM_UP, (1 - done) / _DECAY, 1)

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, pace)
        for batch in batches:
            model(batch).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
