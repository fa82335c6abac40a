"""Runs a model on rows that it does not have yet, and measures how well they do."""

from typing import Any, NamedTuple

import torch

from tokstage.errors import ModelError
from tokstage.learn.pruning import Array
from tokstage.models.embeddings import Tensor, tables_of
from tokstage.models.loading import require_finite

_LARGEST_MEMORY = 1 << 30
_ALL = slice(None)
_TRUTH = 0.8  # the share of an adapter's target that is the corpus's own next ID
_BLIND = 4  # positions at a passage's start, whose next ID is mostly chance


class DistilBatch(NamedTuple):
    """Several passages, a line of each matrix for each."""

    student: Array
    """In all rows."""
    teacher: Array
    """In the known rows, with padding at the end."""
    aligned: Array
    """For each place of the student, where the teacher has read the same text; or else -1."""
    is_replay: bool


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

    def __init__(self, device: Any) -> None:
        self._device = device
        self._columns: list[Tensor] = []
        self._count = 0

    def keep(self, states: States) -> None:
        if not self._columns:
            size = _LARGEST_MEMORY // max(states.last[0].nbytes, 1024)
            self._columns = [e.new_empty(size, *e.shape[1:], device=self._device) for e in states]
        places = self._count + torch.arange(len(states.last), device=self._device)
        for column, each in zip(self._columns, states, strict=True):
            column[places % len(column)] = each.to(self._device)
        self._count += len(places)

    @property
    def states(self) -> States:
        return States(*(column[: self._count] for column in self._columns))

    def state_dict(self) -> dict[str, Any]:
        """A view would be saved with all of its block."""
        return {
            "columns": [each.to("cpu", copy=True) for each in self.states],
            "count": self._count,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.keep(States(*saved["columns"]))
        self._count = saved["count"]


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
        self.factor = (getattr(config, "logit_scale", None) or 1) / (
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
        products = products if self.factor == 1 else products * self.factor
        return torch.tanh(products / self._cap) * self._cap if self._cap else products

    def embedded(self, rows: Tensor, new: Tensor = None) -> Tensor:
        inputs = self.embedding(rows.clamp(max=self.known - 1))
        if new is None:
            return inputs
        fresh = torch.nn.functional.embedding((rows - self.known).clamp(min=0), new) * self._scale
        return torch.where((rows >= self.known)[..., None], fresh.to(inputs), inputs)

    def __call__(self, inputs: Tensor, at: Tensor = _ALL, **more: Tensor) -> tuple[Tensor, Tensor]:
        """The known rows' logits, and what the head read. `at` can pick lines and places."""
        read: list[Tensor] = []

        def only_those(_: Any, given: tuple[Tensor]) -> Tensor:
            read.append(given[0][at])
            return read[-1]

        narrow = torch.autocast(self.device.type, torch.bfloat16, inputs.dtype == torch.bfloat16)
        with self.head.register_forward_pre_hook(only_those), narrow:
            found = self.model(inputs_embeds=inputs, use_cache=False, **more)
        return found.logits[..., : self.known], read[0].to(inputs.dtype)


def teacher_targets(runner: Runner, batch: DistilBatch, learns_text: bool) -> Tensor:
    """What the model predicts from the old IDs, at each place of the student."""
    teacher, aligned = (torch.from_numpy(each).to(runner.device) for each in batch[1:3])
    lines = torch.arange(len(teacher), device=runner.device)[:, None]
    wanted = runner(runner.embedded(teacher), (lines, aligned))[0].float().softmax(-1)
    if learns_text and not batch.is_replay:
        is_followed = (aligned >= _BLIND) & (aligned < aligned.amax(1, keepdim=True))
        truth = _TRUTH * is_followed[..., None]
        following = teacher.roll(-1, 1)[lines, aligned]
        wanted.mul_(1 - truth).scatter_add_(2, following[..., None], truth)
    return wanted


class Distilled(NamedTuple):
    loss: float
    gradients: Tensor
    """Of what the model read at each position."""
    states: States


def distil(runner: Runner, new: Tensor, batch: DistilBatch, wanted: Tensor) -> Distilled:
    """The model, reading new IDs, is to predict the known rows as `wanted`. An adapter gets its
    gradients too."""
    student = torch.from_numpy(batch.student).to(runner.device)
    is_aligned = torch.from_numpy(batch.aligned >= 0).to(runner.device)
    inputs = runner.embedded(student, new).requires_grad_()
    logits, last = runner(inputs)
    known = logits.detach().float().logsumexp(-1)
    losses = known - torch.einsum("lpr,lpr->lp", logits.detach().float(), wanted)
    errors = (logits.detach() - known[..., None]).exp_().sub_(wanted).mul_(is_aligned[..., None])
    logits.backward(errors)
    columns = last[:, :-1], known[:, :-1], student[:, 1:]
    states = States(*(each.detach().flatten(0, 1) for each in columns))
    return Distilled(float(losses[is_aligned].mean()), inputs.grad.flatten(0, 1).float(), states)


def output_loss(runner: Runner, new: Tensor, states: States, biases: Tensor = None) -> Tensor:
    """Of predicting with these new rows in the head. All the known rows are one class."""
    products = (states.last @ new.to(states.last).T).float()
    logits = runner.finished(products if biases is None else products + biases)
    classes = (states.targets - runner.known + 1).clamp(min=0)
    return torch.nn.functional.cross_entropy(torch.cat([states.known[:, None], logits], 1), classes)
