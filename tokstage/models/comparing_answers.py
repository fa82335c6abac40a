"""Has two models answer the last turn of the same chats: how often exactly, and how fast."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch

from tokstage.chat.messages import Turn, last_turns
from tokstage.corpus.reader import Dropped, Progress
from tokstage.corpus.sources import Corpus, Skipped
from tokstage.errors import CorpusError
from tokstage.formats.model_folder import ModelFolder
from tokstage.models import loading
from tokstage.options import ModelComparing

_AT_ONCE, _TIMED = 25, 16  # records
_SPARE_IDS = 32
_Z = 1.96  # for 95%


class Written(NamedTuple):
    text: str
    ids: int
    """With the one that ends it."""
    exact: bool


class AnsweredChat(NamedTuple):
    prompt: str
    expected: str
    original: Written
    grown: Written


class AnswerScore(NamedTuple):
    exact: float
    """The share of its answers that equal the records'."""
    ids: float
    """An answer, on average."""
    answers_a_second: float
    """One at a time, with the reading of the prompt."""


@dataclass(frozen=True)
class AnswerComparison:
    ok: bool
    """Whether the exact answers fell by no more points than `max_loss`."""
    original: AnswerScore
    grown: AnswerScore
    change: float
    """In the share of exact answers."""
    interval: tuple[float, float]
    """Of the change, at 95%, with the answers in pairs."""
    answers: tuple[AnsweredChat, ...]
    device: str
    dropped: Dropped
    skipped: tuple[Skipped, ...] = ()

    def why_not_ok(self) -> str:
        return (
            f"The exact answers fell by {-100 * self.change:.1f} points, which is past "
            "--max-loss. Train on more chats, or add fewer IDs."
        )


def compare_answers(
    folders: Sequence[ModelFolder],
    corpus: Corpus,
    comparing: ModelComparing,
    progress: Progress | None,
) -> AnswerComparison:
    """One model is in memory at a time."""
    device, steps = loading.device_named(comparing.device), count(1)
    name = str(comparing.chat_template)
    formats = [loading.chat_format_of(each, loading.load_tokenizer(each), name) for each in folders]
    turns, dropped = last_turns(corpus, formats, comparing.records)
    total, written, scores = 2 * (len(turns[0]) + min(len(turns[0]), _TIMED)), [], []

    def tick(records: int) -> None:
        done = [next(steps) for _ in range(records)]
        if progress:
            progress(done[-1], total)

    for folder, own in zip(folders, turns, strict=True):
        with loading.within_memory(device):
            answerer = Answerer(folder, device)
            written.append(answerer.answer_all(own, tick))
            seconds = answerer.seconds_for(own[:_TIMED], tick)
            del answerer
        _, ids, exact = zip(*written[-1], strict=True)
        scores.append(AnswerScore(float(np.mean(exact)), float(np.mean(ids)), 1 / np.mean(seconds)))
    change, interval = paired_change(*([each.exact for each in own] for own in written))
    return AnswerComparison(
        ok=comparing.max_loss is None or -100 * change <= comparing.max_loss + 1e-9,
        original=scores[0],
        grown=scores[1],
        change=change,
        interval=interval,
        answers=tuple(
            AnsweredChat(t.prompt, t.answer, a, b)
            for t, a, b in zip(turns[1], *written, strict=True)
        ),
        device=str(device),
        dropped=dropped,
        skipped=corpus.skipped,
    )


class Answerer:
    """A model that answers greedily, in transformers as it comes."""

    def __init__(self, folder: ModelFolder, device: Any) -> None:
        self.tokenizer = loading.load_tokenizer(folder)
        self.model = loading.load_to_run(folder, device)
        own = self.model.generation_config
        stops = self.tokenizer.eos_token_id if own.eos_token_id is None else own.eos_token_id
        self._stops = np.ravel(stops).tolist()
        # Without the folder's sampling, penalties or beams.
        self.model.generation_config = type(own)(
            eos_token_id=self._stops,
            pad_token_id=self._stops[0],
            suppress_tokens=own.suppress_tokens,
        )

    def answer_all(self, turns: Sequence[Turn], tick: Any = lambda records: None) -> list[Written]:
        """In batches of like length, which waste the fewest steps."""
        order, found = (
            sorted(range(len(turns)), key=lambda at: len(turns[at].answer)),
            dict[int, Written](),
        )
        for start in range(0, len(order), _AT_ONCE):
            some = order[start : start + _AT_ONCE]
            found.update(zip(some, self.answer([turns[at] for at in some]), strict=True))
            tick(len(some))
        return [found[at] for at in range(len(turns))]

    def seconds_for(self, turns: Sequence[Turn], tick: Any) -> list[float]:
        seconds = []
        for turn in turns:
            started = time.perf_counter()
            self.answer([turn])
            seconds.append(time.perf_counter() - started)
            tick(1)
        return seconds

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def answer(self, turns: Sequence[Turn], **settings: Any) -> list[Written]:
        """Cut off at about twice the longest record's length. `settings` go to `generate`."""
        prompts = [self.encode(turn.prompt) for turn in turns]
        width, context = max(map(len, prompts)), loading.context_of(self.model)
        if width >= context:
            raise CorpusError(
                f"A prompt fills the model's context of {context:,} IDs. Leave it out."
            )
        # A model with phrases may also spell an answer out.
        sizes = (max(2 * len(self.encode(text)), len(text) // 2) for _, text in turns)
        most = max(sizes) + _SPARE_IDS
        rows = [[0] * (width - len(ids)) + ids for ids in prompts]
        mask = [[0] * (width - len(ids)) + [1] * len(ids) for ids in prompts]
        written = self.model.generate(
            torch.tensor(rows, device=self.model.device),
            attention_mask=torch.tensor(mask, device=self.model.device),
            max_new_tokens=min(most, context - width),
            **settings,
        )
        return list(map(self._written, written[:, width:].tolist(), turns))

    def _written(self, ids: list[int], turn: Turn) -> Written:
        end = next((at + 1 for at, id in enumerate(ids) if id in self._stops), len(ids))
        text = self.tokenizer.decode(ids[:end], skip_special_tokens=True)
        return Written(text, end, is_same_answer(text, turn.answer))


def is_same_answer(first: str, second: str) -> bool:
    """Any JSON in them is compared as values, and the text around it without its outer spaces.
    Reasoning is left out."""
    first, second = (text.rpartition("</think>")[2] for text in (first, second))
    return list(_parts_of(first)) == list(_parts_of(second))


def _parts_of(text: str) -> Iterator[str]:
    decode, done = json.JSONDecoder(parse_float=_number).raw_decode, 0
    for at, character in enumerate(text):
        if at >= done and character in "{[":
            with suppress(ValueError, RecursionError):
                value, end = decode(text, at)
                yield from (text[done:at].strip(), json.dumps(value, sort_keys=True))
                done = end
    yield text[done:].strip()


def _number(text: str) -> float:
    return int(value) if (value := float(text)).is_integer() else value


def paired_change(
    before: Sequence[bool], after: Sequence[bool]
) -> tuple[float, tuple[float, float]]:
    """The change in a share, and its interval by Bonett and Price's rule.

    That adds one pair of each kind that disagrees, so even equal answers leave some doubt.
    """
    differences = np.subtract(after, before, dtype=float)
    padded = np.r_[differences, 1, -1]
    middle, margin = padded.mean(), _Z * padded.std() / len(padded) ** 0.5
    return float(differences.mean()), (max(middle - margin, -1.0), min(middle + margin, 1.0))
