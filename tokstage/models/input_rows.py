"""Trains the new input rows: the model, reading new IDs, learns to predict as it does from old."""

from collections.abc import Iterable

import torch
from torch.nn.functional import normalize

from tokstage.models.embeddings import Parts, Tensor, mean_of_parts
from tokstage.models.lessons import Lesson
from tokstage.models.runner import Memory, Runner, States

# How far one use of a token moves, in row lengths: its row, the rows of tokens with like parts, all
# rows alike, and all rows along their own parts.
_OWN_STEP, _LIKE_STEP, _COMMON_STEP, _PARTS_STEP = 0.04, 0.05, 0.01, 0.035
_USUAL_USES = 40  # in a lesson; more of them move the other rows no further
_WHITENING, _RIDGE = 0.5, 0.1
_COOL_DOWN = 0.5  # of the training
_TIED_RATE = 0.03  # of the embedding's deviation


def features_of(rows: Tensor, parts: Parts) -> Tensor:
    """For each new token: its first, second, last but one and last parts, and their mean."""
    places = [[ids[0], ids[:2][-1], ids[-2:][0], ids[-1]] for ids in parts]
    picked = rows[torch.tensor(places, device=rows.device)].detach().float()
    return torch.cat([picked, mean_of_parts(rows, parts)[:, None]], 1)


def input_start(features: Tensor) -> Tensor:
    """A token is read much like its last part."""
    return (features[:, -2] + features[:, -1]) / 2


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
        self._steps = 0

    def step(self, gradients: Tensor, tokens: Tensor, pace: float) -> None:
        """For each position, its gradient and its new row, which is negative for a known one."""
        self._note(normalize(gradients))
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

    def _note(self, directions: Tensor) -> None:
        """The directions that most gradients have are the steep ones, so they are damped."""
        self._moments += directions.T @ directions
        self._steps += 1
        if self._steps.bit_count() == 1:
            values, vectors = spectrum_of(self._moments)
            self._whiten = (
                vectors * (values + _RIDGE * values.mean() + 1e-9) ** -_WHITENING @ vectors.T
            )


def spectrum_of(moments: Tensor) -> tuple[Tensor, Tensor]:
    """Their eigenvalues and vectors, which not every device can find."""
    values, vectors = (each.to(moments) for each in torch.linalg.eigh(moments.cpu().double()))
    return values.clamp(min=0), vectors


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
    rows = input_start(features) if tied_start is None else tied_start
    descent = _Descent(rows, features, float(table.norm(dim=1).float().mean()))
    as_outputs, tied_rate = torch.optim.Adam([rows]), _TIED_RATE * float(table.std())
    memory = Memory()

    for done, lesson in lessons:
        pace = min((1 - done) / _COOL_DOWN + 0.02, 1)
        student, teacher, (lines, here, there) = (
            torch.from_numpy(each).to(runner.device) for each in lesson
        )
        wanted = runner(runner.embedded(teacher))[0][lines, there].softmax(-1)
        inputs = runner.embedded(student, rows).requires_grad_()
        logits, last = runner(inputs)
        met = logits[lines, here]
        met.backward(met.detach().softmax(-1) - wanted)  # the gradient of their divergence
        descent.step(inputs.grad.flatten(0, 1).float(), student.flatten() - runner.known, pace)

        columns = last[:, :-1], logits.detach().float().logsumexp(-1)[:, :-1], student[:, 1:]
        memory.keep(states := States(*(each.detach().flatten(0, 1) for each in columns)))
        if tied_start is not None:
            outputs = rows.clone().requires_grad_()
            runner.output_loss(outputs, states).backward()
            rows.grad, as_outputs.param_groups[0]["lr"] = outputs.grad, tied_rate * pace
            as_outputs.step()
    return rows, memory.states
