"""Shares rows, while a new model trains, between each token and those that it starts or ends with.

    row(t) = 0.6 × (Σ head[p] over the tokens p that t starts with + Σ tail[s] over its endings)

Both sums include t. At the end they fold into a plain matrix.
"""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import Any

import torch

from tokstage.errors import ModelError
from tokstage.tokenizer import Tokenizer

Tensor = Any

SCALE = 0.6
_LONGEST_BAG = 64  # a GPU sums each bag serially, and half of all tokens start with a space


def share_rows(model: Any, tokenizer: Tokenizer | Sequence[bytes], head: Any = None) -> None:
    """Turns sharing on, which changes no logit. Make the optimizer afterwards.

    `model` is a causal model of transformers, or an `nn.Embedding` with its `head`. In place of a
    tokenizer, each ID's bytes will do. A state dict has the plain weights too, so a checkpoint
    loads with or without sharing.
    """
    strings = tokenizer.token_bytes() if isinstance(tokenizer, Tokenizer) else list(tokenizer)
    embedding, head = _modules_of(model, head)
    if isinstance(embedding, _SharesRows):
        raise ModelError("This model shares its rows already.")
    if len(embedding.weight) < len(strings):
        raise ModelError(
            f"The model has {len(embedding.weight):,} rows, and the vocabulary {len(strings):,} "
            "IDs. Make it with a row for each."
        )
    is_tied = head is not None and head.weight is embedding.weight
    rows = _share(embedding, SharedRows(embedding.weight, strings), is_owner=True)
    if head is not None:
        _share(head, rows if is_tied else SharedRows(head.weight, strings), not is_tied)


def fold_rows(model: Any, head: Any = None) -> None:
    """Turns sharing off, which changes no logit. The model is then a plain one."""
    modules = [each for each in _modules_of(model, head) if each is not None]
    if not isinstance(modules[0], _SharesRows):
        raise ModelError("This model shares no rows. Call share_rows before training.")
    rows = modules[0].source[0]
    weights: dict[SharedRows, Tensor] = {}
    for module in {*modules, *rows.users}:
        (own,) = module.source
        if own not in weights:
            weights[own] = torch.nn.Parameter(own().detach(), own.table.requires_grad)
        module.__class__ = type(module).__bases__[1]
        del module.source
        module._modules.pop("shared_rows", None)
        module.weight = weights[own]


class _Sums(torch.nn.Module):  # type: ignore[misc]
    """For each list, the sum of the rows that it names, times `SCALE`."""

    def __init__(self, lists: list[list[int]]) -> None:
        super().__init__()
        short = [each[:_LONGEST_BAG] for each in lists]
        rests = [
            (n, each[at : at + _LONGEST_BAG])
            for n, each in enumerate(lists)
            for at in range(_LONGEST_BAG, len(each), _LONGEST_BAG)
        ]
        bags = short + [rest for _, rest in rests]
        columns = {
            "members": list(chain.from_iterable(bags)),
            "starts": [0, *accumulate(map(len, bags))][:-1],
            "owners": [owner for owner, _ in rests],
        }
        for name, column in columns.items():
            self.register_buffer(name, torch.tensor(column, dtype=torch.int64), persistent=False)

    def forward(self, table: Tensor) -> Tensor:
        scales = table.new_full((len(self.members),), SCALE)
        sums = torch.nn.functional.embedding_bag(
            self.members, table, self.starts, mode="sum", per_sample_weights=scales
        )
        size = len(sums) - len(self.owners)
        return sums[:size].index_add_(0, self.owners, sums[size:].clone())


class _Product(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, table: Tensor, sums: _Sums, transposed: _Sums) -> Tensor:
        context.transposed = transposed
        return sums(table.detach())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.transposed(gradient.contiguous()), None, None


class SharedRows(torch.nn.Module):  # type: ignore[misc]
    """Its `table` has each token's head, and then each token's tail."""

    def __init__(self, weight: Tensor, strings: list[bytes]) -> None:
        super().__init__()
        size, ids = len(weight), {data: id for id, data in enumerate(strings) if data}
        strings = strings + [b""] * (size - len(strings))
        starts = [[ids[s[:n]] for n in range(1, len(s)) if s[:n] in ids] for s in strings]
        ends = [[ids[s[n:]] for n in range(1, len(s)) if s[n:] in ids] for s in strings]
        members = [
            [id, *starts[id], *(size + each for each in (id, *ends[id]))] for id in range(size)
        ]
        holders: list[list[int]] = [[] for _ in range(2 * size)]
        for id, own in enumerate(members):
            for member in own:
                holders[member].append(id)
        self.sums = _Sums(members).to(weight.device)
        self.transposed = _Sums(holders).to(weight.device)
        parents = torch.tensor([own[-1] if own else -1 for own in starts], device=weight.device)
        self.register_buffer("parents", parents, persistent=False)
        self.table = torch.nn.Parameter(self.table_for(weight), weight.requires_grad)
        self.users: list[Any] = []
        self.latest: Tensor = None

    def forward(self) -> Tensor:
        with torch.autocast(self.table.device.type, enabled=False):
            return _Product.apply(self.table, self.sums, self.transposed)

    def table_for(self, weight: Tensor) -> Tensor:
        """One that gives these rows: each head is the step from the token's longest start."""
        weight = weight.detach().to(self.parents.device)
        heads = (weight - torch.where(self.parents[:, None] < 0, 0, weight[self.parents])) / SCALE
        return torch.cat([heads, torch.zeros_like(heads)])


class _SharesRows:
    """Goes before the class of an embedding or a head. A tied pair computes its rows once."""

    source: tuple[SharedRows]

    @property
    def weight(self) -> Tensor:
        (rows,) = self.source
        return rows() if rows.latest is None else rows.latest

    def forward(self, *arguments: Any, **keywords: Any) -> Tensor:
        (rows,) = self.source
        if self is rows.users[0]:
            rows.latest = rows()
        try:
            return super().forward(*arguments, **keywords)  # type: ignore[misc]
        finally:
            if self is rows.users[-1]:
                rows.latest = None

    def _save_to_state_dict(self, state: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        (rows,) = self.source
        super()._save_to_state_dict(state, prefix, keep_vars)  # type: ignore[misc]
        if self is rows.users[0]:
            rows.latest = rows().detach()
        state[prefix + "weight"] = self.weight.detach()
        if self is rows.users[-1]:
            rows.latest = None

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *arguments: Any) -> None:
        (rows,), weight = self.source, state.pop(prefix + "weight", None)
        if self is rows.users[0] and weight is not None:
            state.setdefault(prefix + "shared_rows.table", rows.table_for(weight))
        super()._load_from_state_dict(state, prefix, *arguments)  # type: ignore[misc]


def _modules_of(model: Any, head: Any) -> tuple[Any, Any]:
    if isinstance(model, torch.nn.Embedding):
        return model, head
    if head is not None or not hasattr(model, "get_input_embeddings"):
        raise TypeError("expected a model of transformers, or an nn.Embedding and its head")
    return model.get_input_embeddings(), model.get_output_embeddings()


def _share(module: Any, rows: SharedRows, is_owner: bool) -> SharedRows:
    del module.weight
    if is_owner:
        module.shared_rows = rows
    module.source = (rows,)  # in a tuple, so that a tied head does not own it too
    module.__class__ = type(type(module).__name__, (_SharesRows, type(module)), {})
    rows.users.append(module)
    return rows
