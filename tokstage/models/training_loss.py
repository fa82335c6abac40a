"""Runs a model on rows that it does not have yet, and measures how well they do."""

from typing import Any, NamedTuple

import torch

from tokstage.errors import ModelError
from tokstage.learn.pruning import Array
from tokstage.models.embeddings import Tensor, tables_of
from tokstage.models.loading import require_finite

_LARGEST_MEMORY = 1 << 30
_ALL = slice(None)


class DistilBatch(NamedTuple):
    """Several passages, a line of each matrix for each."""

    student: Array
    """In all rows."""
    teacher: Array
    """In the known rows, with padding at the end."""
    aligned: Array
    """Three lines: a passage, and a position in each where both have read the same text."""


class States(NamedTuple):
    """What the model made of some positions, which is all that the output rows need."""

    last: Tensor
    """What the head reads."""
    known: Tensor
    """The log-sum-exp of the known rows' logits."""
    targets: Tensor
    """The row that came next."""


class Memory:
    """The latest states, in one block. Many small ones would pin the heap between the logits."""

    def __init__(self) -> None:
        self._columns: list[Tensor] = []
        self._count = 0

    def keep(self, states: States) -> None:
        if not self._columns:
            size = _LARGEST_MEMORY // max(states.last[0].nbytes, 1024)
            self._columns = [each.new_empty(size, *each.shape[1:]) for each in states]
        places = self._count + torch.arange(len(states.last), device=states.last.device)
        for column, each in zip(self._columns, states, strict=True):
            column[places % len(column)] = each
        self._count += len(places)

    @property
    def states(self) -> States:
        return States(*(column[: self._count] for column in self._columns))


class Runner:
    """The model has been trained with its first `known` rows."""

    def __init__(self, model: Any, known: int) -> None:
        self.model, self.known = model, known
        self.embedding, self.head = tables_of(model)
        self.device = self.embedding.weight.device
        heaviest = self.embedding.weight[:known].norm(dim=1).argmax()
        self._scale = (
            self.embedding(heaviest).float().norm() / self.embedding.weight[heaviest].float().norm()
        )
        config = model.config.get_text_config()
        self._cap = getattr(config, "final_logit_softcapping", None)
        self._factor = (getattr(config, "logit_scale", None) or 1) / (
            getattr(config, "logits_scaling", None) or 1
        )
        logits, last = self._trial(heaviest.view(1, 1))
        if not torch.allclose(
            self.finished(self.head(last).float())[..., :known], logits.float(), 0.03, 0.03
        ):
            raise ModelError("This model changes its logits in a way that tokstage cannot follow.")

    def _trial(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        try:
            logits, last = self(self.embedded(rows))
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            raise ModelError(
                f"This model does not run from embeddings alone ({type(error).__name__}), so "
                "tokstage cannot train its rows. Grow it with no corpus."
            ) from error
        require_finite(logits, "The model")
        return logits, last

    def finished(self, products: Tensor) -> Tensor:
        """Some models scale or cap what their head gives."""
        products = products if self._factor == 1 else products * self._factor
        return torch.tanh(products / self._cap) * self._cap if self._cap else products

    def embedded(self, rows: Tensor, new: Tensor = None) -> Tensor:
        inputs = self.embedding(rows.clamp(max=self.known - 1))
        if new is None:
            return inputs
        fresh = torch.nn.functional.embedding((rows - self.known).clamp(min=0), new) * self._scale
        return torch.where((rows >= self.known)[..., None], fresh.to(inputs), inputs)

    def __call__(self, inputs: Tensor, at: Tensor = _ALL, **more: Tensor) -> tuple[Tensor, Tensor]:
        """The known rows' logits at some positions, and what the head read there."""
        read: list[Tensor] = []

        def only_those(_: Any, given: tuple[Tensor]) -> Tensor:
            read.append(given[0][:, at])
            return read[-1]

        with self.head.register_forward_pre_hook(only_those):
            found = self.model(inputs_embeds=inputs, use_cache=False, **more)
        return found.logits[..., : self.known], read[0]


def distillation_gradients(
    runner: Runner, new: Tensor, batch: DistilBatch
) -> tuple[Tensor, Tensor, States]:
    """The model, reading new IDs, is to predict as it does from the old ones of the same text.

    Gives the gradient of that divergence at each position, the row read there, and the states.
    """
    student, teacher, (lines, here, there) = (
        torch.from_numpy(each).to(runner.device) for each in batch
    )
    wanted = runner(runner.embedded(teacher))[0][lines, there].softmax(-1)
    inputs = runner.embedded(student, new).requires_grad_()
    logits, last = runner(inputs)
    aligned = logits[lines, here]
    aligned.backward(aligned.detach().softmax(-1) - wanted)
    columns = last[:, :-1], logits.detach().float().logsumexp(-1)[:, :-1], student[:, 1:]
    states = States(*(each.detach().flatten(0, 1) for each in columns))
    return inputs.grad.flatten(0, 1).float(), student.flatten(), states


def output_loss(runner: Runner, new: Tensor, states: States, biases: Tensor = None) -> Tensor:
    """Of predicting with these new rows in the head. All the known rows are one class."""
    products = (states.last @ new.to(states.last).T).float()
    logits = runner.finished(products if biases is None else products + biases)
    classes = (states.targets - runner.known + 1).clamp(min=0)
    return torch.nn.functional.cross_entropy(torch.cat([states.known[:, None], logits], 1), classes)
