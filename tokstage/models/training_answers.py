"""Trains an adapter beside the new rows, to predict the next ID of what the assistant writes."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

import numpy as np
import torch

from tokstage.corpus.sources import Corpus
from tokstage.formats.weights import Role
from tokstage.learn.pruning import Array
from tokstage.models.adapter import Adapter, descend
from tokstage.models.embeddings import Tensor, as_table
from tokstage.models.examples import Example, Pack, example_batches, packs_of, read_examples
from tokstage.models.held_out import MEASURING_TIME, split_chats
from tokstage.models.loading import context_of
from tokstage.models.rows import Additions, Table, TrainedRows, input_start
from tokstage.models.training_loop import Budget, Plan
from tokstage.models.training_loss import Runner
from tokstage.options import CHAT_BATCH_SIZE, PASSES, RowTraining

_MOST_STEPS = 3000  # by default
_RATE = 5e-4
_INPUT_RATE, _OUTPUT_RATE = 0.03, 0.01  # of each table's deviation
_LOGITS_AT_ONCE = 16  # positions; so few stay in the processor's cache


def plan_for_answers(
    runner: Runner, adapter: Adapter, additions: Additions, corpus: Corpus, training: RowTraining
) -> Plan:
    found, dropped = read_examples(corpus, additions, context_of(runner.model))
    examples, held_out = split_chats(found, additions)
    # Counted in old IDs, so that a model with phrases and its baseline train on equally many.
    old_ids = sum(each.size_before(additions) for each in examples)
    budget = Budget(steps=_MOST_STEPS, ids=PASSES * old_ids)
    if training.minutes or training.train_tokens:
        seconds = training.seconds_for(1 - MEASURING_TIME)
        budget = Budget(ids=training.train_tokens or math.inf, seconds=seconds)

    def batches(skipped: int) -> Iterator[list[Example]]:
        size = training.batch_size or CHAT_BATCH_SIZE
        return islice(example_batches(examples, additions, size, training.seed), skipped, None)

    step = AnswerStep(runner, adapter, additions, training.tied)
    return Plan(step, batches, budget, list(chain(*examples)), held_out, dropped)


class AnswerStep:
    """One step of AdamW for the adapter and the new rows."""

    def __init__(
        self, runner: Runner, adapter: Adapter, additions: Additions, is_tied: bool
    ) -> None:
        self._runner = runner
        embedding, head = (
            as_table(t.weight[: runner.known]) for t in (runner.embedding, runner.head)
        )
        firsts = [parts[0] for parts in additions.parts]
        inputs = input_start(embedding, additions.parts)
        self._inputs = self._outputs = self._trainable(inputs)
        self._biases = None if runner.head.bias is None else runner.head.bias[firsts].float()
        groups = [([self._inputs], _INPUT_RATE * float(embedding.std()))]
        if not is_tied:
            self._outputs = self._trainable(head[firsts])
            groups.append(([self._outputs], _OUTPUT_RATE * float(head.std())))
        self._optimizer = adapter.optimizer(_RATE, *groups)
        rows = {"inputs": self._inputs, "outputs": self._outputs}
        self.state = adapter.parameters | rows | {"optimizer": self._optimizer}
        self._longest_packed = self._longest_in_a_pack()

    def _trainable(self, rows: Table) -> Tensor:
        return torch.tensor(rows, dtype=torch.float32, device=self._runner.device).requires_grad_()

    def rows(self) -> TrainedRows:
        found: dict[Role, Tensor] = {"embedding": self._inputs, "head": self._outputs}
        found |= {} if self._biases is None else {"bias": self._biases}
        return TrainedRows({role: as_table(each) for role, each in found.items()})

    def __call__(self, batch: Sequence[Example], number: int, pace: float) -> tuple[Array, float]:
        counted, total = sum(int(each.is_counted.sum()) for each in batch), 0.0
        for pack in packs_of(batch, self._longest_packed):
            logits = self._logits(pack)
            targets = torch.from_numpy(pack.targets).to(self._runner.device)
            loss, gradients = _cross_entropy(logits, targets, 1 / counted)
            torch.autograd.backward(logits, gradients)
            total += loss
        descend(self._optimizer, number, pace)
        return np.concatenate([each.rows for each in batch]), total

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
        known, last = runner(inputs, (torch.zeros_like(asked)[None], asked[None]), **packing)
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


def _cross_entropy(
    logits: tuple[Tensor, Tensor], targets: Tensor, weight: float
) -> tuple[float, list[Tensor]]:
    """Over both, with its gradients. Autograd would hold the logits in float32 three times."""
    loss, found = logits[1].new_zeros(()), [torch.empty_like(each) for each in logits]
    for start in range(0, len(targets), _LOGITS_AT_ONCE):
        some = slice(start, start + _LOGITS_AT_ONCE)
        errors = torch.cat([each[some].detach() for each in logits], 1).softmax(1)
        right = torch.arange(len(errors)), targets[some]
        loss -= errors[right].clamp(min=1e-30).log().sum()
        errors[right] -= 1
        found[0][some], found[1][some] = errors.mul_(weight).tensor_split([logits[0].shape[1]], 1)
    return float(loss) * weight, found
