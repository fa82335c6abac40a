"""Trains a small Llama-like model on a stream of IDs, and measures it in bits per byte."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from tokstage.models import fold_rows, share_rows

Ids = NDArray[np.int64]
Tensor = Any
Key = TypeVar("Key")
Run = Generator[None, None, float]
"""Pauses after each step, and ends with its bits per byte."""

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
    """Rotary attention, RMS norms, SwiGLU and a tied head. Unlike transformers' own, it can be
    replayed as a CUDA graph."""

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
        table, loss = self.embedding.weight, _loss if rows.is_cuda else _compiled_loss
        return loss(
            self, nn.functional.embedding(rows[:, :-1], table), table, rows[:, 1:].flatten()
        )


def _loss(model: Model, x: Tensor, table: Tensor, targets: Tensor) -> Tensor:
    with torch.autocast(x.device.type, torch.bfloat16, cache_enabled=False):
        for block in model.blocks:
            x = block(x, model.cos, model.sin)
        logits = nn.functional.linear(model.norm(x), table)
    return nn.functional.cross_entropy(logits.flatten(0, 1).float(), targets)


_compiled_loss = torch.compile(_loss, dynamic=False)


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

    def rows(self, ids: Ids) -> Tensor:
        return torch.from_numpy(ids).to(self.device).unfold(0, self.context + 1, self.context)

    def run(self, text: "Encoded", embedding_rate: float, is_shared: bool, seed: int) -> Run:
        torch.manual_seed(seed)
        model = Model(len(text.strings), self.layers, self.width, self.context).to(self.device)
        if is_shared:
            share_rows(model.embedding, text.strings)
        rows = self.rows(text.train)
        order = np.random.default_rng(seed).permutation(len(rows))
        batches = torch.from_numpy(np.resize(order, (self.steps, self.batch))).to(self.device)
        yield from _repeated(
            self.stepper(model, rows, batches, embedding_rate), self.steps, rows.is_cuda
        )
        if is_shared:
            fold_rows(model.embedding)
        rows = self.rows(text.test)
        rows = rows[: len(rows) // self.batch * self.batch]  # another shape would be compiled anew
        nats = sum(model(batch).detach() * len(batch) for batch in rows.split(self.batch))
        return float(nats) / len(rows) * len(text.test) / text.test_bytes / math.log(2)

    def stepper(
        self, model: Model, rows: Tensor, batches: Tensor, embedding_rate: float
    ) -> Callable[[], None]:
        """Takes a step on each call. All that changes from step to step is on the device."""
        table = list(model.embedding.parameters())
        others = [each for each in model.parameters() if each is not table[0]]
        groups = [
            (table, embedding_rate, 0.0),
            ([each for each in others if each.ndim == 2], self.rate, 0.1),
            ([each for each in others if each.ndim == 1], self.rate, 0.0),
        ]
        done = torch.arange(1, len(batches) + 1, device=self.device) / (len(batches) + 1)
        shape = torch.minimum(done / _WARM_UP, (1 - done) / _DECAY).clamp(max=1)
        schedule = shape[:, None] * shape.new_tensor([rate for _, rate, _ in groups])
        rates, step = schedule[0].clone(), torch.zeros(1, dtype=torch.int64, device=self.device)
        optimizer = torch.optim.AdamW(
            [
                {"params": own, "lr": rates[n], "weight_decay": decay}
                for n, (own, _, decay) in enumerate(groups)
            ],
            betas=(0.9, 0.99),
            fused=True,
            capturable=rows.is_cuda,
        )

        def take_step() -> None:
            rates.copy_(schedule[step][0])
            model(rows[batches[step][0]]).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            optimizer.zero_grad()
            step.add_(1)

        return take_step


@dataclass(frozen=True)
class Encoded:
    """A corpus under one vocabulary."""

    strings: list[bytes]
    train: Ids
    test: Ids
    test_bytes: int


def _repeated(step: Callable[[], None], times: int, is_cuda: bool) -> Iterator[None]:
    """A GPU replays a recorded step, since launching so small a model's kernels takes longest."""
    for number in range(times):
        if is_cuda and number == 3:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
                step()
            recorded, step = step, graph.replay  # noqa: F841 - it holds the optimizer's state
        step()
        yield


def side_by_side(
    runs: Iterable[tuple[Key, Run]], device: str, at_once: int
) -> Iterator[tuple[Key, float]]:
    """Each run's result as it comes. On a GPU, each has a stream of its own."""
    waiting, active = iter(runs), list[tuple[Key, Run, Any]]()
    idle = [
        torch.cuda.Stream(device) if device.startswith("cuda") else None for _ in range(at_once)
    ]
    while True:
        while idle and (new := next(waiting, None)):
            active.append((*new, idle.pop()))
        if not active:
            return
        for key, run, stream in active.copy():
            try:
                with torch.cuda.stream(stream) if stream else nullcontext():
                    next(run)
            except StopIteration as end:
                active.remove((key, run, stream))
                idle.append(stream)
                yield key, end.value
