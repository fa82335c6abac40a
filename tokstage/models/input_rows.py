"""Trains the new input rows: the model, reading new IDs, learns to predict as it does from old."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

from tokstage.errors import ModelError
from tokstage.models.embeddings import Parts, Tensor, mean_of_parts, tables_of
from tokstage.models.lessons import Lesson
from tokstage.models.method import Method

_LARGEST_MEMORY = 1 << 30  # for the states that are kept
_WARM_UP = 0.03


class States(NamedTuple):
    """What the model made of some positions, which is all that the output rows need."""

    last: Tensor
    """What the head reads."""
    known: Tensor
    """The log-sum-exp of the known rows' logits."""
    targets: Tensor
    """The row that came next."""
    weights: Tensor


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
        logits, last, _ = self(heaviest.view(1, 1))
        if not torch.allclose(
            self.finished(self.head(last).float())[..., :known], logits.float(), 0.03, 0.03
        ):
            raise ModelError("This model changes its logits in a way that tokstage cannot follow.")

    def finished(self, products: Tensor) -> Tensor:
        """Some models scale or cap what their head gives."""
        products = products if self._factor == 1 else products * self._factor
        return torch.tanh(products / self._cap) * self._cap if self._cap else products

    def __call__(
        self, rows: Tensor, new: Tensor = None, hidden: bool = False
    ) -> tuple[Tensor, Tensor, Any]:
        """The known rows' logits, and what the head read."""
        inputs = self.embedding(rows.clamp(max=self.known - 1))
        if new is not None:
            fresh = torch.nn.functional.embedding((rows - self.known).clamp(min=0), new)
            inputs = torch.where(
                (rows >= self.known)[..., None], (fresh * self._scale).to(inputs), inputs
            )
        read: list[Tensor] = []
        with self.head.register_forward_pre_hook(lambda _, given: read.append(given[0])):
            found = self.model(inputs_embeds=inputs, use_cache=False, output_hidden_states=hidden)
        return found.logits[..., : self.known], read[0], found.hidden_states


def train_inputs(
    runner: Runner,
    parts: Parts,
    lessons: Iterable[tuple[float, Lesson]],
    method: Method,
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
    rates = method.own_rate * float(table.std()), method.shared_rate * float(table.std()) / centred.shape[1] ** 0.5
    optimizer = torch.optim.Adam(
        [{"params": [own]}, {"params": [shared]}], betas=(method.beta, 0.99)
    )
    kept: list[States] = []

    for done, lesson in lessons:
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * min(done / _WARM_UP + 0.1, 1, (1 - done) / method.decay + 0.02)
        student, teacher, (lines, here, there), weights = (
            torch.from_numpy(each).to(runner.device) for each in lesson
        )
        rows = start + own + centred @ shared
        with torch.no_grad():
            wanted, _, wanted_hidden = runner(teacher, hidden=bool(method.matching))
            wanted = wanted[lines, there].float().softmax(-1)
            if method.truth:
                wanted *= 1 - method.truth
                wanted[
                    torch.arange(len(lines)),
                    teacher[lines, (there + 1).clamp(max=teacher.shape[1] - 1)],
                ] += method.truth
        logits, last, hidden = runner(student, rows, hidden=bool(method.matching))
        logits = logits.float()
        known = logits.logsumexp(-1)
        loss = (known[lines, here] - (wanted * logits[lines, here]).sum(-1)).mean()
        if method.matching:
            for layer in (len(hidden) // 3, 2 * len(hidden) // 3):
                a, b = (
                    hidden[layer][lines, here].float(),
                    wanted_hidden[layer][lines, there].float(),
                )
                loss = (
                    loss + method.matching * ((a - b).square().sum(-1) / b.square().sum(-1)).mean()
                )
        if tied_start is not None:
            new_logits = runner.finished(last[:, :-1].float() @ rows.T)
            both = torch.cat([logits[:, :-1], new_logits], -1)
            loss = loss + torch.nn.functional.cross_entropy(
                both.flatten(0, 1), student[:, 1:].flatten()
            )
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if done >= method.stale:
            columns = (
                last[:, :-1],
                known[:, :-1],
                student[:, 1:],
                weights[:, None].expand_as(known[:, 1:]).float(),
            )
            kept.append(States(*(each.detach().flatten(0, 1) for each in columns)))
            del kept[: -max(_LARGEST_MEMORY // kept[-1].last.nbytes, 1)]
    rows = (start + own + centred @ shared).detach()
    return rows, States(*map(torch.cat, zip(*kept, strict=True)))
