"""Trains a small GPT-2 on a stream of IDs, and measures it in bits per byte."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import GPT2Config, GPT2LMHeadModel

Ids = NDArray[np.int64]
Model = Any

_WARM_UP = 30  # steps
_AVERAGED = 0.05  # the share of the steps so far that the averaged weights reach back over


@dataclass(frozen=True)
class Recipe:
    """The model and its training. Each field is a flag."""

    layers: int = 3
    width: int = 128
    context: int = 128
    batch: int = 8
    steps: int = 1500
    rate: float = 2e-3
    device: str = "cpu"
    dtype: str = "float32"
    """`bfloat16` is faster where the processor has it, and far slower elsewhere."""

    def model(self, vocab_size: int, seed: int, *, tied: bool = True) -> Model:
        torch.manual_seed(seed)
        no_dropout = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
        shape = {"n_layer": self.layers, "n_embd": self.width, "n_head": max(self.width // 64, 1)}
        config = GPT2Config(
            vocab_size=vocab_size,
            n_positions=self.context,
            activation_function="gelu",
            tie_word_embeddings=tied,
            attn_implementation="eager" if self.device == "cpu" else "sdpa",  # the faster there
            bos_token_id=None,
            eos_token_id=None,
            **shape | no_dropout,
        )
        return GPT2LMHeadModel(config).to(self.device)

    def train(self, model: Model, ids: Ids, seed: int) -> Iterator[Model]:
        """Yields a running average of the weights after each step.

        The rate stays level, so the average is a fair finished model wherever one stops.
        """
        optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.99), fused=True)
        average = torch.optim.swa_utils.AveragedModel(model).module
        rows = np.random.default_rng(seed).permutation(self._rows(ids))
        for step in range(1, self.steps + 1):
            optimizer.param_groups[0]["lr"] = self.rate * min(step / _WARM_UP, 1)
            batch = rows.take(range(step * self.batch, (step + 1) * self.batch), 0, mode="wrap")
            self._backward(model, batch)
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            optimizer.zero_grad()
            with torch.no_grad():
                for kept, now in zip(average.parameters(), model.parameters(), strict=True):
                    kept.lerp_(now, min(1 / (_AVERAGED * step), 1))
            yield average

    def bits_per_byte(self, model: Model, ids: Ids, size: int) -> float:
        """`ids` write `size` bytes."""
        rows = self._rows(ids)
        with torch.no_grad():
            batches = np.array_split(rows, -(-len(rows) // self.batch))
            nats = sum(self._nats(model, batch) for batch in batches)
        return nats / rows[:, 1:].size * len(ids) / size / math.log(2)

    def bytes_a_second(
        self, model: Model, size_of: Callable[[Sequence[int]], int], ids: Ids
    ) -> float:
        """Sampling a batch to the end of the context."""
        prompts = torch.from_numpy(self._rows(ids)[: self.batch, :8]).to(self.device)
        start = time.perf_counter()
        rows = model.eval().generate(prompts, max_length=self.context, do_sample=True, top_k=0)
        written = rows[:, prompts.shape[1] :].tolist()
        return sum(map(size_of, written)) / (time.perf_counter() - start)

    def _rows(self, ids: Ids) -> Ids:
        return np.lib.stride_tricks.sliding_window_view(ids, self.context + 1)[
            :: self.context
        ].copy()

    def _predict(self, model: Model, rows: Ids) -> tuple[Any, Any]:
        """The logits and the right ID for each position."""
        batch = torch.from_numpy(rows).to(self.device)
        with torch.autocast(batch.device.type, getattr(torch, self.dtype), self.dtype != "float32"):
            logits = model(batch[:, :-1], use_cache=False).logits
        return logits.flatten(0, 1), batch[:, 1:].flatten()

    def _nats(self, model: Model, rows: Ids) -> float:
        logits, targets = self._predict(model, rows)
        return float(torch.nn.functional.cross_entropy(logits.float(), targets, reduction="sum"))

    def _backward(self, model: Model, rows: Ids) -> None:
        """The gradient of the cross-entropy, written out: autograd's takes a third of a step."""
        logits, targets = self._predict(model, rows)
        errors = logits.detach().softmax(-1)
        errors[range(len(targets)), targets] -= 1
        logits.backward(errors.div_(len(targets)))
