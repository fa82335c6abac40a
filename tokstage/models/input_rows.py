"""Trains the new input rows: the model, reading new IDs, learns to predict as it does from old."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

from tokstage.errors import ModelError
from tokstage.models.embeddings import Parts, Tensor, mean_of_parts, tables_of
from tokstage.models.lessons import Lesson

_LARGEST_MEMORY = 1 << 30  # for the states that are kept
_OWN_RATE, _SHARED_RATE = 0.075, 0.2  # of the embedding's deviation
_WARM_UP, _COOL_DOWN = 0.03, 0.5  # of the training


class States(NamedTuple):
    """What the model made of some positions, which is all that the output rows need."""

    last: Tensor
    """What the head reads."""
    known: Tensor
    """The log-sum-exp of the known rows' logits."""
    targets: Tensor
    """The row that came next."""


def features_of(rows: Tensor, parts: Parts) -> Tensor:
    """For each new token: its first, second, last but one and last parts, and their mean."""
    places = [[ids[0], ids[:2][-1], ids[-2:][0], ids[-1]] for ids in parts]
    picked = rows[torch.tensor(places, device=rows.device)].detach().float()
    return torch.cat([picked, mean_of_parts(rows, parts)[:, None]], 1)


def input_start(features: Tensor) -> Tensor:
    """A token is read much like its last part."""
    return (features[:, -2] + features[:, -1]) / 2


class Runner:
    """Runs a model on rows that it does not have yet."""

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
        logits, last = self(heaviest.view(1, 1))
        if not torch.allclose(
            self.finished(self.head(last).float())[..., :known], logits.float(), 0.03, 0.03
        ):
            raise ModelError("This model changes its logits in a way that tokstage cannot follow.")

    def finished(self, products: Tensor) -> Tensor:
        """Some models scale or cap what their head gives."""
        products = products if self._factor == 1 else products * self._factor
        return torch.tanh(products / self._cap) * self._cap if self._cap else products

    def __call__(self, rows: Tensor, new: Tensor = None) -> tuple[Tensor, Tensor]:
        """The known rows' logits, and what the head read."""
        inputs = self.embedding(rows.clamp(max=self.known - 1))
        if new is not None:
            fresh = torch.nn.functional.embedding((rows - self.known).clamp(min=0), new)
            inputs = torch.where(
                (rows >= self.known)[..., None], (fresh * self._scale).to(inputs), inputs
            )
        read: list[Tensor] = []
        with self.head.register_forward_pre_hook(lambda _, given: read.append(given[0])):
            found = self.model(inputs_embeds=inputs, use_cache=False)
        return found.logits[..., : self.known], read[0]


def train_inputs(
    runner: Runner,
    parts: Parts,
    lessons: Iterable[tuple[float, Lesson]],
    tied_start: Tensor = None,
) -> tuple[Tensor, States]:
    """Each lesson comes with the share of the training that is done. Given `tied_start`, the rows
    also learn to be predicted."""
    table = runner.embedding.weight[: runner.known]
    features = features_of(table, parts)
    start = input_start(features) if tied_start is None else tied_start
    # What all tokens have in common would let the map move every row at once, and far.
    centred = torch.nn.functional.normalize((features - features.mean(0)).flatten(1))
    own = torch.zeros_like(start, requires_grad=True)
    shared = start.new_zeros(centred.shape[1], start.shape[1], requires_grad=True)
    rates, deviation = (_OWN_RATE, _SHARED_RATE / centred.shape[1] ** 0.5), float(table.std())
    optimizer = torch.optim.Adam([{"params": [own]}, {"params": [shared]}], betas=(0.9, 0.99))
    kept: list[States] = []

    for done, lesson in lessons:
        pace = min(done / _WARM_UP + 0.1, 1, (1 - done) / _COOL_DOWN + 0.02)
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * deviation * pace
        student, teacher, (lines, here, there) = (
            torch.from_numpy(each).to(runner.device) for each in lesson
        )
        rows = start + own + centred @ shared
        with torch.no_grad():
            wanted = runner(teacher)[0][lines, there].float().softmax(-1)
        logits, last = runner(student, rows)
        logits = logits.float()
        known = logits.logsumexp(-1)
        loss = (known[lines, here] - (wanted * logits[lines, here]).sum(-1)).mean()
        if tied_start is not None:
            new_logits = runner.finished(last[:, :-1].float() @ rows.T)
            both = torch.cat([logits[:, :-1], new_logits], -1)
            loss = loss + torch.nn.functional.cross_entropy(
                both.flatten(0, 1), student[:, 1:].flatten()
            )
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        columns = last[:, :-1], known[:, :-1], student[:, 1:]
        kept.append(States(*(each.detach().flatten(0, 1) for each in columns)))
        del kept[: -max(_LARGEST_MEMORY // kept[-1].last.nbytes, 1)]
    rows = (start + own + centred @ shared).detach()
    return rows, States(*map(torch.cat, zip(*kept, strict=True)))
