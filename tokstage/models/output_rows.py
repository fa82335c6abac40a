"""Fits the new output rows to the model's states: a small softmax regression."""

import torch

from tokstage.models.embeddings import Parts, Tensor
from tokstage.models.input_rows import features_of, spectrum_of
from tokstage.models.runner import Runner, States

_BATCH, _STEPS = 4096, 300
_RIDGE = 0.01
# For a row's own term, the shared map, the mix of parts, a row's bias, and the bias of all.
_RATES = 0.002, 0.001, 0.01, 0.03, 0.03
_DECAYS = 150, 100, 0, 0.3, 0


def fit_outputs(
    runner: Runner, parts: Parts, uses: Tensor, states: States, seed: int
) -> tuple[Tensor, Tensor]:
    """`uses` counts each row in a larger sample. Gives the rows, and any biases."""
    table, size = runner.head.weight[: runner.known], len(states.last)
    blocks = [block.float() for block in states.last[:: size // 50_000 + 1].split(_BATCH)]
    moments: Tensor = sum(block.T @ block for block in blocks) / sum(map(len, blocks))
    values, vectors = spectrum_of(moments)
    whiten = vectors * (values + _RIDGE * values.median() + values.sum() / size).rsqrt()
    # Every state has about 1 in this direction, so it serves as a bias.
    constant = whiten @ (whiten.T @ torch.cat(blocks).mean(0))

    features = features_of(table, parts)
    firsts = torch.tensor([ids[0] for ids in parts], device=runner.device)
    odds = ((uses[runner.known :] + 0.1) / (uses[firsts] + 1)).log()
    start = features[:, 0] + odds.clamp(max=3)[:, None] * constant
    biases = None if runner.head.bias is None else runner.head.bias[firsts].detach().float()
    centred = features - table.mean(0).float()
    flat = (centred.flatten(1) / centred.flatten(1).norm(dim=1).mean()).to(states.last)

    own, shared, mix, shift, level = parameters = [
        start.new_zeros(shape, requires_grad=True)
        for shape in (
            start.shape,
            (flat.shape[1], start.shape[1]),
            (centred.shape[1], 1),
            (len(start), 1),
            1,
        )
    ]

    def rows() -> Tensor:
        return (
            start
            + (centred * mix).sum(1)
            + (shift + level) * constant
            + (own + flat @ shared.to(flat)) @ whiten.T
        )

    groups = [{"params": [each], "lr": rate} for each, rate in zip(parameters, _RATES, strict=True)]
    optimizer = torch.optim.Adam(groups)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, _STEPS)
    draw = torch.Generator().manual_seed(seed)
    for _ in range(_STEPS):
        batch = torch.randint(size, (min(_BATCH, size),), generator=draw).to(runner.device)
        loss = runner.output_loss(rows(), States(*(column[batch] for column in states)), biases)
        penalty = sum(
            decay * each.square().sum() for decay, each in zip(_DECAYS, parameters, strict=True)
        )
        (loss + penalty / size).backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return rows().detach(), biases
