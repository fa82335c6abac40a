"""Sets two models side by side. Of causal ones: IDs, bits per byte, speed and answers."""

import math
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NamedTuple, Unpack

import numpy as np
import torch

from tokstage.corpus.finding import find_corpus
from tokstage.corpus.reader import Progress
from tokstage.corpus.sources import Paths, Skipped, empty_corpus
from tokstage.counts.sample import passages_by_folder
from tokstage.errors import ModelError, OptionError
from tokstage.files import StrPath
from tokstage.formats.model_folder import STAMP
from tokstage.formats.tokenizer_files import CONFIG
from tokstage.models import loading
from tokstage.models.comparing_answers import AnswerComparison, compare_answers
from tokstage.models.comparing_vectors import KEEP_MORE, VectorComparison, compare_vectors
from tokstage.models.source import Source, source_named
from tokstage.option_keywords import ModelCompareKeywords, Texts
from tokstage.option_parsing import GivenOptions
from tokstage.options import ModelComparing, Reading

PASSAGE_SIZE = 2000
"""In bytes."""
_RESAMPLES = 2000
_WRITTEN_FROM, _PROMPT_SIZE, _WRITTEN_IDS, _ANSWER_IDS = 6, 300, 64, 400


class Score(NamedTuple):
    ids: int
    bits_per_byte: float


class FolderScores(NamedTuple):
    folder: str
    passages: int
    bytes: int
    original: Score
    grown: Score
    ids_saved: float
    """As a share."""
    loss: float
    """The share by which the grown model's bits per byte are more."""
    interval: tuple[float, float]
    """Of the loss, at 95%, by resampling the passages."""


class Speed(NamedTuple):
    """In bytes a second."""

    reading: float
    writing: float


class Answer(NamedTuple):
    text: str
    ids: int
    new_ids: int
    stopped: bool


class Answers(NamedTuple):
    prompt: str
    original: Answer
    grown: Answer


@dataclass(frozen=True)
class ModelComparison:
    ok: bool
    """Whether no folder's loss is past `max_loss`."""
    folders: tuple[FolderScores, ...]
    original_speed: Speed
    grown_speed: Speed
    new_share: float
    """Of the IDs that the grown model wrote, those that the original has no token for."""
    answers: tuple[Answers, ...]
    device: str
    skipped: tuple[Skipped, ...] = ()

    def why_not_ok(self) -> str:
        worst = max(self.folders, key=lambda scores: scores.loss)
        way_out = "Train for longer, or add fewer IDs." if worst.ids_saved > 0 else KEEP_MORE
        return (
            f"On {worst.folder} the bits per byte grew by {worst.loss:.2%}, which is past "
            f"--max-loss. {way_out}"
        )


class _Model:
    def __init__(self, folder: Source, device: Any) -> None:
        self._name = folder.name or str(folder.path)
        self.tokenizer = loading.load_tokenizer(folder)
        self.model = loading.load_to_run(folder, device)
        stamps = {each.get(STAMP) for each in (folder.config, folder.read(CONFIG))} - {None}
        # A special may have no row, as in Gemma 3 1B. No text is read as one.
        beyond = range(len(self.model.get_input_embeddings().weight), len(self.tokenizer))
        specials = {
            id for id, token in self.tokenizer.added_tokens_decoder.items() if token.special
        }
        if len(stamps) > 1 or not specials.issuperset(beyond):
            raise ModelError(
                f"The tokenizer in {self._name} is not its model's. Run `tokstage model check`."
            )
        ends = (
            self.tokenizer.bos_token_id,
            getattr(self.model.config.get_text_config(), "bos_token_id", None),
            self.tokenizer.eos_token_id,
        )
        self._opening = [id for id in ends if id is not None][:1] or self._encode("\n")
        self.context, self.names = loading.context_of(self.model), self.tokenizer.get_vocab()
        self.read_bytes = self.written_bytes = 0
        self.read_seconds = self.written_seconds = 0.0
        self._run(self._opening * 8)  # the first call is slower

    @property
    def speed(self) -> Speed:
        return Speed(self.read_bytes / self.read_seconds, self.written_bytes / self.written_seconds)

    def fits(self, text: str) -> bool:
        return len(self._opening + self._encode(text)) <= self.context

    def read(self, text: str) -> tuple[int, float]:
        """The IDs of a text, and the bits that they take."""
        started, ids = time.perf_counter(), self._encode(text)
        bits = self._run(self._opening + ids)[len(self._opening) - 1 :].sum().item() / math.log(2)
        self.read_seconds += time.perf_counter() - started
        self.read_bytes += len(text.encode())
        return len(ids), bits

    def continued(self, text: str, known: dict[str, int], seed: int) -> Answer:
        with loading.seeded(self.model.device, seed):
            ids = self._opening + self._encode(text)
            return self._write(ids, known, _WRITTEN_IDS, do_sample=True)

    def answer(self, prompt: str, known: dict[str, int]) -> Answer:
        if not self.tokenizer.chat_template:
            return self._write(
                self._opening + self._encode(prompt), known, _WRITTEN_IDS, do_sample=False
            )
        chat = [{"role": "user", "content": prompt}]
        ids = self.tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_dict=False
        )
        return self._write(ids, known, _ANSWER_IDS, do_sample=False)

    def _encode(self, text: str) -> list[int]:
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return list(self.tokenizer(text, **options)["input_ids"])

    def _run(self, ids: list[int]) -> Any:
        row = torch.tensor(ids, device=self.model.device)
        logits = self.model(row[None], use_cache=False).logits[0, :-1].float()
        loading.require_finite(logits, self._name)
        return torch.nn.functional.cross_entropy(logits, row[1:], reduction="none")

    def _write(self, ids: list[int], known: dict[str, int], most: int, do_sample: bool) -> Answer:
        most = min(most, self.context // 2)
        row = torch.tensor([ids[most - self.context :]], device=self.model.device)
        started = time.perf_counter()
        rows = self.model.generate(
            row,
            attention_mask=torch.ones_like(row),
            max_new_tokens=most,
            do_sample=do_sample,
            pad_token_id=0,
        )
        written = rows[0, row.shape[1] :].tolist()
        text = self.tokenizer.decode(written, skip_special_tokens=True)
        self.written_seconds += time.perf_counter() - started
        self.written_bytes += len(text.encode())
        new = sum(name not in known for name in self.tokenizer.convert_ids_to_tokens(written))
        return Answer(text, len(written), new, stopped=len(written) < most)


def compare(
    original: StrPath,
    grown: StrPath,
    corpus: Paths = None,
    *,
    texts: Texts | None = None,
    prompts: Iterable[str] = (),
    progress: Progress | None = None,
    **options: Unpack[ModelCompareKeywords],
) -> ModelComparison | AnswerComparison | VectorComparison:
    """Each model is a name or a folder. `options` are the flags of `tokstage model compare`.

    With a `chat_template` it compares their answers, and otherwise how they read plain text. Of
    models that are not causal, it compares the vectors.
    """
    given = GivenOptions(options, ModelComparing, Reading)
    comparing, reading = given[ModelComparing], given[Reading]
    prompts = [prompts] if isinstance(prompts, str) else list(prompts)
    found, device = find_corpus(corpus, reading, texts), loading.device_named(comparing.device)
    sources = [source_named(os.fspath(each)) for each in (original, grown)]
    if comparing.chat_template:
        if prompts:
            raise OptionError(
                "With --chat-template the chats are the prompts. Leave --prompts out."
            )
        return compare_answers(sources, found, comparing, progress)
    sampled = passages_by_folder(found, 4 * PASSAGE_SIZE * comparing.passages)
    if not any(map(any, sampled.values())):
        raise empty_corpus(found, ())
    if all(map(loading.why_not_causal, sources)):
        if prompts:
            raise OptionError("These models write no text. Leave --prompts out.")
        passages = _passages_in(sampled, (), comparing.passages)
        return replace(
            compare_vectors(sources, passages, comparing, progress), skipped=found.skipped
        )
    with loading.within_memory(device):
        models = _Model(sources[0], device), _Model(sources[1], device)
        comparison = _compared(models, sampled, prompts, comparing, progress)
    return replace(comparison, skipped=found.skipped)


def _compared(
    models: tuple[_Model, _Model],
    sampled: dict[str, list[str]],
    prompts: list[str],
    comparing: ModelComparing,
    progress: Progress | None,
) -> ModelComparison:
    first, second = models
    folders = _passages_in(sampled, models, comparing.passages)
    in_turns = [text for group in zip(*folders.values(), strict=False) for text in group]
    starts = in_turns[:_WRITTEN_FROM]
    total, steps = sum(map(len, folders.values())) + len(starts) + len(prompts), count(1)

    def reported(texts: Sequence[str]) -> Iterator[str]:
        for text in texts:
            yield text
            if progress:
                progress(next(steps), total)

    folder_scores = tuple(
        _folder_scores(
            name, texts, [[each.read(text) for each in models] for text in reported(texts)]
        )
        for name, texts in folders.items()
    )
    written = []
    for seed, text in enumerate(reported(starts)):
        start = _cut(text, _PROMPT_SIZE)
        first.continued(start, first.names, seed)  # only for its speed
        written.append(second.continued(start, first.names, seed))
    answers = [
        Answers(text, *(each.answer(text, first.names) for each in models))
        for text in reported(prompts)
    ]
    written += (each.grown for each in answers)
    limit = math.inf if comparing.max_loss is None else comparing.max_loss / 100
    return ModelComparison(
        ok=all(scores.loss <= limit for scores in folder_scores),
        folders=folder_scores,
        original_speed=first.speed,
        grown_speed=second.speed,
        new_share=sum(each.new_ids for each in written) / sum(each.ids for each in written),
        answers=tuple(answers),
        device=str(first.model.device),
    )


def _cut(text: str, size: int) -> str:
    """At most so many bytes, and if it can, up to the end of a line or a word."""
    head = text.encode()[:size].decode(errors="ignore")
    cut = max(head.rfind("\n"), head.rfind(" ")) if head != text else 0
    return head[:cut] if cut > len(head) // 2 else head


def _passages_in(
    sampled: dict[str, list[str]], models: Sequence[_Model], most: int
) -> dict[str, list[str]]:
    return {name: _fitting(each, models)[:most] for name, each in sampled.items() if any(each)}


def _fitting(samples: list[str], models: Sequence[_Model]) -> list[str]:
    """A passage from each sample, and then from what is left of each, that both can read whole."""
    passages: list[str] = []
    while samples := list(filter(None, samples)):
        for at, text in enumerate(samples):
            size = PASSAGE_SIZE
            while size > 8 and not all(each.fits(_cut(text, size)) for each in models):
                size //= 2
            passages.append(_cut(text, size))
            samples[at] = text[len(passages[-1]) :]
    return passages


def _folder_scores(
    folder: str, texts: list[str], results: list[list[tuple[int, float]]]
) -> FolderScores:
    size, (ids, bits) = sum(len(text.encode()) for text in texts), np.transpose(results)
    resamples = np.random.default_rng(0).integers(len(texts), size=(_RESAMPLES, len(texts)))
    original_bits, grown_bits = bits[:, resamples].sum(-1)
    low, high = np.quantile(grown_bits / original_bits - 1, [0.025, 0.975]).tolist()
    before, after = (
        Score(int(a.sum()), float(b.sum() / size)) for a, b in zip(ids, bits, strict=True)
    )
    saved, loss = 1 - after.ids / before.ids, after.bits_per_byte / before.bits_per_byte - 1
    return FolderScores(folder, len(texts), size, before, after, saved, loss, (low, high))
