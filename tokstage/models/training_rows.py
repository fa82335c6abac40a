"""Fits new rows to plain text: input rows a batch at a time, and output rows by a regression."""

import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch.nn.functional import linear, normalize

from tokstage.formats.weights import Role
from tokstage.learn.pruning import Array
from tokstage.models.embeddings import Tensor, as_table
from tokstage.models.loading import require_finite
from tokstage.models.rows import (
    Additions,
    Parts,
    TrainedRows,
    input_start,
    mean_of_parts,
    quiet_start,
)
from tokstage.models.training_loss import Distilled, Memory, Runner, States, output_loss

# How far one use of a token moves, in row lengths: its row, the rows of tokens with like parts, all
# rows alike, and all rows along their own parts.
_OWN_STEP, _LIKE_STEP, _COMMON_STEP, _PARTS_STEP = 0.04, 0.05, 0.01, 0.035
_USUAL_USES = 40  # in a batch; more of them move the other rows no further
_WHITENING, _RIDGE = 0.5, 0.1
_TIED_RATE = 0.03  # of the embedding's deviation

_BATCH, _STEPS = 4096, 300  # of the regression
_OUTPUT_RIDGE = 0.01
_REPLACED, _LEAST_SHARE = 0.5, 0.02  # of an old token's uses
# For a row's own term, the shared map, the mix of parts, a row's bias, and the bias of all.
_RATES = 0.002, 0.001, 0.01, 0.03, 0.03
_DECAYS = 150, 100, 0, 0.3, 0


def features_of(rows: Tensor, parts: Parts) -> Tensor:
    """For each new token: its first, second, last but one and last parts, and their mean."""
    places = [[ids[0], ids[:2][-1], ids[-2:][0], ids[-1]] for ids in parts]
    picked = rows[torch.tensor(places, device=rows.device)].detach().float()
    means = torch.from_numpy(mean_of_parts(as_table(rows), parts)).to(picked)
    return torch.cat([picked, means[:, None]], 1)


class _Descent:
    """Moves rows against the gradient at each use of their tokens.

    Most tokens are used a dozen times in all, and a few gradients are a hundred times the others.
    So a use gives a step of bounded length, which shrinks as the token is met again, and it also
    teaches the other rows. Adam, in its place, turns the rows of rare tokens into noise.
    """

    def __init__(self, rows: Tensor, features: Tensor, length: float) -> None:
        self.rows, self._length = rows, length
        centred = features - features.mean(0)
        self._likeness, self._parts = normalize(centred.flatten(1)), normalize(centred, dim=-1)
        self._uses = rows.new_zeros(len(rows))
        self._moments = rows.new_zeros(rows.shape[1], rows.shape[1])
        self._whiten = torch.zeros_like(self._moments)
        self.state = {
            "rows": rows,
            "uses": self._uses,
            "moments": self._moments,
            "whiten": self._whiten,
        }

    def step(self, gradients: Tensor, tokens: Tensor, number: int, pace: float) -> None:
        """For each position, its gradient and its new row, which is negative for a known one."""
        self._note(normalize(gradients), number)
        gradients, tokens = gradients[tokens >= 0], tokens[tokens >= 0]
        if not len(tokens):
            return
        self._uses += torch.bincount(tokens, minlength=len(self._uses))
        norms = gradients.norm(dim=1)
        sizes = ((norms / (norms.median() + 1e-20)).clamp(max=2) / self._uses[tokens]).sqrt()
        moves = normalize(gradients @ self._whiten) * sizes[:, None] * self._length
        self.rows.index_add_(0, tokens, moves, alpha=-_OWN_STEP * (1 + pace) / 2)
        like = self._likeness @ self._likeness[tokens].T
        along = torch.einsum("upw,uw->p", self._parts[tokens], moves)
        shared = (_LIKE_STEP * like + _COMMON_STEP) @ moves + _PARTS_STEP * along @ self._parts
        self.rows -= shared * pace * min(_USUAL_USES / len(tokens), 1)

    def _note(self, directions: Tensor, number: int) -> None:
        """The directions that most gradients have are the steep ones, so they are damped."""
        self._moments += directions.T @ directions
        if number.bit_count() == 1:
            values, vectors = spectrum_of(self._moments)
            self._whiten.copy_(
                vectors * (values + _RIDGE * values.mean() + 1e-9) ** -_WHITENING @ vectors.T
            )


def spectrum_of(moments: Tensor) -> tuple[Tensor, Tensor]:
    """Their eigenvalues and vectors, which not every device can find."""
    values, vectors = (each.to(moments) for each in torch.linalg.eigh(moments.cpu().double()))
    return values.clamp(min=0), vectors


class Fitting(NamedTuple):
    """Of the regression. If its steps would not be done by `end`, it takes fewer."""

    seed: int
    end: float

    def paces(self) -> Iterator[float]:
        """One for each step, falling from 1."""
        start = time.monotonic()
        yield 1
        for step in range(1, _STEPS):
            if (now := time.monotonic()) >= self.end:
                return
            yield 1 - max(step / _STEPS, (now - start) / (self.end - start))


class NewRows:
    """The input rows are trained. Tied ones also learn to be predicted, and others get output rows
    of their own at the end."""

    def __init__(self, runner: Runner, additions: Additions, is_tied: bool) -> None:
        table, parts = runner.embedding.weight[: runner.known], additions.parts
        self._runner, self._is_tied = runner, is_tied
        old = as_table(table)
        start = quiet_start(old, additions) if is_tied else input_start(old, parts)
        self.rows = torch.from_numpy(start).to(runner.device)
        length = float(table.norm(dim=1).float().mean())
        self._descent = _Descent(self.rows, features_of(table, parts), length)
        self._as_outputs = torch.optim.Adam([self.rows])
        self._tied_rate = _TIED_RATE * float(table.std())
        self._parts, self._memory = parts, Memory(runner.device)
        outputs = {"as outputs": self._as_outputs} if is_tied else {"memory": self._memory}
        self.state = self._descent.state | outputs

    def step(self, read: Array, distilled: Distilled, number: int, pace: float) -> None:
        tokens = torch.from_numpy(read.ravel() - self._runner.known).to(self._runner.device)
        self._descent.step(distilled.gradients, tokens, number, pace)
        if not self._is_tied:
            self._memory.keep(distilled.states)
            return
        outputs = self.rows.clone().requires_grad_()
        output_loss(self._runner, outputs, distilled.states).backward()
        self.rows.grad = outputs.grad
        self._as_outputs.param_groups[0]["lr"] = self._tied_rate * pace
        self._as_outputs.step()

    def finished(self, uses: Array, fitting: Fitting, lowers_old: bool) -> TrainedRows:
        """`uses` counts each row in the corpus."""
        found: dict[Role, Tensor] = {"embedding": self.rows, "head": self.rows}
        runner, lowered = self._runner, dict[int, Tensor]()
        if not self._is_tied:
            counts, states = torch.from_numpy(uses).to(self.rows), self._memory.states
            directions = _directions_of(states)
            if lowers_old:
                shares = _shares_left(counts, self._parts)
                lowered, states = _lowered_to(shares, runner, states, directions.constant)
                counts[: runner.known] = (counts[: runner.known] + 1) / shares - 1
            fitted = _fit_outputs(runner, self._parts, counts, states, directions, fitting)
            found["head"], found["bias"] = fitted
        require_finite(torch.cat([self.rows, found["head"]]), "Training")
        return TrainedRows(
            {role: as_table(each) for role, each in found.items() if each is not None},
            {row: as_table(each) for row, each in lowered.items()},
        )


class _Directions(NamedTuple):
    whiten: Tensor
    constant: Tensor
    """Every state has about 1 in this direction, so it serves as a bias."""


def _directions_of(states: States) -> _Directions:
    size = len(states.last)
    blocks = [block.float() for block in states.last[:: size // 50_000 + 1].split(_BATCH)]
    moments: Tensor = sum(block.T @ block for block in blocks) / sum(map(len, blocks))
    values, vectors = spectrum_of(moments)
    whiten = vectors * (values + _OUTPUT_RIDGE * values.median() + values.sum() / size).rsqrt()
    return _Directions(whiten, whiten @ (whiten.T @ torch.cat(blocks).mean(0)))


def _shares_left(uses: Tensor, parts: Parts) -> Tensor:
    """For each known row, the share of its uses that did not become the start of a new token, as
    the first bytes of a character do. It is 1 unless most did."""
    known, firsts = len(uses) - len(parts), torch.tensor([ids[0] for ids in parts]).to(uses.device)
    own = uses[:known] + 1
    shares = own / own.index_add(0, firsts, uses[known:])
    return torch.where(shares < _REPLACED, shares, 1)


def _lowered_to(
    shares: Tensor, runner: Runner, states: States, constant: Tensor
) -> tuple[dict[int, Tensor], States]:
    """The output rows that keep only a share of their probability, and the states with those."""
    rows = (shares < 1).nonzero().flatten()
    before, bias = runner.head.weight[rows], runner.head.bias
    after = before + shares[rows, None].clamp(min=_LEAST_SHARE).log() * constant / runner.factor

    def known_in(last: Tensor, known: Tensor) -> Tensor:
        products = (
            linear(last, e.to(last), bias if bias is None else bias[rows]) for e in (before, after)
        )
        was, left = ((runner.finished(e.float()) - known[:, None]).exp().sum(1) for e in products)
        return known + ((1 - was).clamp(min=0) + left).log()

    known = torch.cat(list(map(known_in, states.last.split(_BATCH), states.known.split(_BATCH))))
    return dict(zip(rows.tolist(), after, strict=True)), states._replace(known=known)


def _fit_outputs(
    runner: Runner,
    parts: Parts,
    uses: Tensor,
    states: States,
    directions: _Directions,
    fitting: Fitting,
) -> tuple[Tensor, Tensor]:
    """Gives the rows, and any biases."""
    table, size = runner.head.weight[: runner.known], len(states.last)
    whiten, constant = directions
    features = features_of(table, parts)
    firsts = torch.tensor([ids[0] for ids in parts], device=runner.device)
    odds = ((uses[runner.known :] + 0.1) / (uses[firsts] + 1)).log()
    start = features[:, 0] + odds.clamp(max=3)[:, None] * constant
    biases = None if runner.head.bias is None else runner.head.bias[firsts].detach().float()
    centred = features - table.mean(0).float()
    flat = (centred.flatten(1) / centred.flatten(1).norm(dim=1).mean()).to(states.last)

    zeros = partial(start.new_zeros, requires_grad=True)
    own = zeros(start.shape)
    shared = zeros((flat.shape[1], start.shape[1]))
    mix = zeros((centred.shape[1], 1))
    shift = zeros((len(start), 1))
    level = zeros(1)
    parameters = own, shared, mix, shift, level

    def rows() -> Tensor:
        return (
            start
            + (centred * mix).sum(1)
            + (shift + level) * constant
            + (own + flat @ shared.to(flat)) @ whiten.T
        )

    optimizer = torch.optim.Adam([{"params": [each]} for each in parameters])
    draw = torch.Generator().manual_seed(fitting.seed)
    for pace in fitting.paces():
        for group, rate in zip(optimizer.param_groups, _RATES, strict=True):
            group["lr"] = rate * pace
        batch = torch.randint(size, (min(_BATCH, size),), generator=draw).to(runner.device)
        loss = output_loss(runner, rows(), States(*(column[batch] for column in states)), biases)
        penalty = sum(
            decay * each.square().sum() for decay, each in zip(_DECAYS, parameters, strict=True)
        )
        (loss + penalty / size).backward()
        optimizer.step()
        optimizer.zero_grad()
    return rows().detach(), biases
