"""Trains a LoRA beside the new rows, to predict the next ID of what the assistant writes."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from os.path import commonprefix
from typing import Any

import numpy as np
import peft
import torch

from tokstage.corpus.reader import Progress
from tokstage.corpus.sources import Corpus
from tokstage.errors import ModelError
from tokstage.formats.weights import Role, Weights
from tokstage.learn.pruning import Array
from tokstage.models.embeddings import Tensor, as_table
from tokstage.models.examples import (
    Example,
    Pack,
    example_batches,
    packs_of,
    read_examples,
)
from tokstage.models.loading import context_of, require_finite, seeded
from tokstage.models.patching import Deltas
from tokstage.models.rows import Additions, Table, input_start
from tokstage.models.training_loop import Budget, Trained, run_training
from tokstage.models.training_loss import Runner
from tokstage.options import PASSES, RowTraining

_MOST_STEPS = 3000  # by default
_RANK, _ALPHA = 16, 32
_RATE, _RATE_WIDTH = 5e-4, 576  # a wider model gets a lower rate
_INPUT_RATE, _OUTPUT_RATE = 0.03, 0.01  # of each table's deviation
_WARM_UP = 10  # steps
_LOGITS_AT_ONCE = 16  # positions; so few stay in the processor's cache


def train_adapter(
    model: Any,
    weights: Weights,
    additions: Additions,
    corpus: Corpus,
    training: RowTraining,
    progress: Progress | None,
) -> Trained:
    """`weights` are the files that `model` came from."""
    examples, old_ids, dropped = read_examples(corpus, additions, context_of(model))
    # Counted in old IDs, so that a model with phrases and its baseline train on equally many.
    budget = Budget(steps=_MOST_STEPS, ids=PASSES * old_ids)
    if training.minutes or training.train_tokens:
        budget = Budget(ids=training.train_tokens or math.inf, minutes=training.minutes or math.inf)
    runner, layers = Runner(model, len(additions.known)), _linear_layers(model, weights)
    with seeded(runner.device, training.seed):
        config = peft.LoraConfig(r=_RANK, lora_alpha=_ALPHA, target_modules=list(layers))
        config.fan_in_fan_out = not isinstance(model.get_submodule(min(layers)), torch.nn.Linear)
        peft.get_peft_model(model, config)
    step = AdapterStep(runner, additions, training.tied)
    met = run_training(step, example_batches(examples, additions, training.seed), budget, progress)

    def delta(layer: str) -> Table:
        return as_table(model.get_submodule(layer).get_delta_weight("default"))

    deltas: Deltas = {tensor: partial(delta, layer) for layer, tensor in layers.items()}
    return Trained(step.rows(), met, dropped, deltas)


def _linear_layers(model: Any, weights: Weights) -> dict[str, str]:
    """Each but the head, and its tensor in the files, which loading may have given another name."""
    layers = {}
    for name, module in model.named_modules():
        if _takes_an_adapter(model, name) and module is not model.get_output_embeddings():
            own = f"{name}.weight"[::-1]
            alike = [
                t for t, header in weights.headers.items() if header.shape == module.weight.shape
            ]
            tensor = max(alike, key=lambda each: len(commonprefix([own, each[::-1]])), default="")
            if tensor and np.array_equal(weights.first_row(tensor), as_table(module.weight[:1])):
                layers[name] = tensor
    if not layers:
        raise ModelError(
            f"{weights.folder} has no layer that an adapter fits. Leave --adapter out."
        )
    return layers


def _takes_an_adapter(model: Any, name: str) -> bool:
    """A router of experts gives more than its product, and Mamba never calls its `out_proj`."""
    module, (parent, _, own) = model.get_submodule(name), name.rpartition(".")
    is_linear = isinstance(module, torch.nn.Linear) or type(module).__name__ == "Conv1D"
    is_bypassed = own == "out_proj" and hasattr(model.get_submodule(parent), "conv1d")
    return is_linear and own != "router" and not is_bypassed


class AdapterStep:
    """One step of AdamW for the adapter and the new rows."""

    def __init__(self, runner: Runner, additions: Additions, is_tied: bool) -> None:
        self._runner, self._steps = runner, 0
        embedding, head = (
            as_table(t.weight[: runner.known]) for t in (runner.embedding, runner.head)
        )
        firsts = [parts[0] for parts in additions.parts]
        inputs = input_start(embedding, additions.parts)
        self._inputs = self._outputs = self._trainable(inputs)
        self._biases = None if runner.head.bias is None else runner.head.bias[firsts].float()
        adapter = [each for each in runner.model.parameters() if each.requires_grad]
        groups = [
            {"params": adapter, "rate": _RATE * min(_RATE_WIDTH / embedding.shape[1], 1) ** 0.5},
            {"params": [self._inputs], "rate": _INPUT_RATE * float(embedding.std())},
        ]
        if not is_tied:
            self._outputs = self._trainable(head[firsts])
            groups.append({"params": [self._outputs], "rate": _OUTPUT_RATE * float(head.std())})
        self._optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0, fused=True)
        self._longest_packed = self._longest_in_a_pack()

    def _trainable(self, rows: Table) -> Tensor:
        return torch.tensor(rows, dtype=torch.float32, device=self._runner.device).requires_grad_()

    def rows(self) -> dict[Role, Table]:
        found: dict[Role, Tensor] = {"embedding": self._inputs, "head": self._outputs}
        found |= {} if self._biases is None else {"bias": self._biases}
        return {role: as_table(each) for role, each in found.items()}

    def __call__(self, batch: Sequence[Example], pace: float) -> Array:
        counted = sum(int(each.is_counted.sum()) for each in batch)
        for pack in packs_of(batch, self._longest_packed):
            logits = self._logits(pack)
            targets = torch.from_numpy(pack.targets).to(self._runner.device)
            torch.autograd.backward(logits, _gradients(logits, targets, 1 / counted))
        groups, self._steps = self._optimizer.param_groups, self._steps + 1
        norm = torch.nn.utils.clip_grad_norm_([p for each in groups for p in each["params"]], 1)
        require_finite(norm, "Training")
        for group in groups:
            group["lr"] = group["rate"] * pace * min(self._steps / _WARM_UP, 1)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return np.concatenate([each.rows for each in batch])

    def _logits(self, pack: Pack) -> tuple[Tensor, Tensor]:
        """At the places that are asked, of the known rows and of the new."""
        runner = self._runner
        rows, positions, owners, asked, _ = (torch.from_numpy(c).to(runner.device) for c in pack)
        inputs = runner.embedded(rows[None], self._inputs if len(self._inputs) else None)
        packing = {}
        if owners[-1] > 1:
            sees = ((owners[:, None] == owners) | (owners == 0)).tril()
            mask = torch.where(sees, 0, torch.finfo(inputs.dtype).min).to(inputs)
            packing = {"attention_mask": mask[None, None], "position_ids": positions[None]}
        with torch.autocast(runner.device.type, torch.bfloat16, inputs.dtype == torch.bfloat16):
            known, last = runner(inputs, asked, **packing)
        new = torch.nn.functional.linear(last[0].float(), self._outputs, self._biases)
        return known[0], runner.finished(new)

    def _longest_in_a_pack(self) -> int:
        """0 if the examples of a pack would see each other, as in a recurrent model."""
        is_counted, known = np.arange(8) > 2, self._runner.known
        first, other, second = (
            Example((np.arange(8) * n + 9) % known, is_counted) for n in (1, 2, 3)
        )
        with suppress(IndexError, RuntimeError, TypeError, ValueError), torch.no_grad():
            after, after_other, alone = (
                self._logits(next(packs_of([*before, second], 8)))[0][-5:].float()
                for before in ([first], [other], [])
            )
            if torch.equal(after, after_other) and (after - alone).std() < 0.1 * alone.std():
                config = self._runner.model.config.get_text_config()
                return getattr(config, "sliding_window", None) or context_of(self._runner.model)
        return 0


def _gradients(logits: tuple[Tensor, Tensor], targets: Tensor, weight: float) -> list[Tensor]:
    """Of the cross-entropy over both. Autograd would hold the logits in float32 three times."""
    found = [torch.empty_like(each) for each in logits]
    for start in range(0, len(targets), _LOGITS_AT_ONCE):
        some = slice(start, start + _LOGITS_AT_ONCE)
        errors = torch.cat([each[some].detach() for each in logits], 1).softmax(1)
        errors[torch.arange(len(errors)), targets[some]] -= 1
        found[0][some], found[1][some] = errors.mul_(weight).tensor_split([logits[0].shape[1]], 1)
    return found
