"""A LoRA on each linear layer of a model, and the optimizer that trains it."""

from collections.abc import Sequence
from functools import partial
from os.path import commonprefix
from typing import Any

import torch

from tokstage.errors import ModelError
from tokstage.extras import optional_module
from tokstage.formats.weights import Weights
from tokstage.models.embeddings import Tensor, as_table
from tokstage.models.loading import require_finite, seeded
from tokstage.models.patching import Deltas
from tokstage.models.rows import Table

_RANK, _ALPHA = 16, 32
_RATE_WIDTH = 576  # a wider model gets a lower rate
_WARM_UP = 10  # steps


class Adapter:
    """Changes `model` in place. `weights` are the files that it came from."""

    def __init__(self, model: Any, weights: Weights, seed: int) -> None:
        peft = optional_module("peft", "models")
        self._model, self._layers = model, _linear_layers(model, weights)
        config = peft.LoraConfig(r=_RANK, lora_alpha=_ALPHA, target_modules=list(self._layers))
        first = model.get_submodule(min(self._layers))
        config.fan_in_fan_out = not isinstance(first, torch.nn.Linear)
        with seeded(model.device, seed):
            self.disabled = peft.get_peft_model(model, config).disable_adapter
        self.parameters = {n: each for n, each in model.named_parameters() if each.requires_grad}

    def optimizer(self, rate: float, *others: tuple[Sequence[Tensor], float]) -> Any:
        """`others` are more parameters, with their rates."""
        width = self._model.get_input_embeddings().weight.shape[1]
        own = list(self.parameters.values()), rate * min(_RATE_WIDTH / width, 1) ** 0.5
        groups = [{"params": each, "rate": rate} for each, rate in (own, *others)]
        return torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0, fused=True)

    def deltas(self) -> Deltas:
        return {tensor: partial(self._delta, layer) for layer, tensor in self._layers.items()}

    def _delta(self, layer: str) -> Table:
        return as_table(self._model.get_submodule(layer).get_delta_weight("default"))


def descend(optimizer: Any, number: int, pace: float) -> None:
    """The step of that number, for what `Adapter.optimizer` gave."""
    groups = optimizer.param_groups
    norm = torch.nn.utils.clip_grad_norm_([p for each in groups for p in each["params"]], 1)
    require_finite(norm, "Training")
    for group in groups:
        group["lr"] = group["rate"] * pace * min(number / _WARM_UP, 1)
    optimizer.step()
    optimizer.zero_grad()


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
            loaded = module.weight[:1]
            if tensor and torch.equal(torch.tensor(weights.first_row(tensor)).to(loaded), loaded):
                layers[name] = tensor
    if not layers:
        raise ModelError(f"{weights.folder} has no layer that an adapter fits. Pass --no-adapter.")
    return layers


def _takes_an_adapter(model: Any, name: str) -> bool:
    """A router of experts gives more than its product, and Mamba never calls its `out_proj`."""
    module, (parent, _, own) = model.get_submodule(name), name.rpartition(".")
    is_linear = isinstance(module, torch.nn.Linear) or type(module).__name__ == "Conv1D"
    is_bypassed = own == "out_proj" and hasattr(model.get_submodule(parent), "conv1d")
    return is_linear and own != "router" and not is_bypassed
