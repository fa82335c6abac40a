"""Sets two models side by side. Of causal ones: IDs, bits per byte, speed and answers."""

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
from tokstage.models.scores import FolderScores, bits_of, folder_scores, shuffled
from tokstage.models.source import Source, source_named
from tokstage.option_keywords import ModelCompareKeywords, Texts
from tokstage.option_parsing import GivenOptions
from tokstage.options import ModelComparing, Reading

PASSAGE_SIZE = 2000
"""In bytes."""
_WRITTEN_FROM, _PROMPT_SIZE, _WRITTEN_IDS, _ANSWER_IDS = 6, 300, 64, 400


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


class _Encoder:
    """What is known of a model before it is loaded."""

    def __init__(self, folder: Source) -> None:
        config, self.tokenizer = loading.load_config(folder), loading.load_tokenizer(folder)
        self.opening = loading.opening_of(config, self.tokenizer)
        self.context = loading.context_of(config)

    def encode(self, text: str) -> list[int]:
        """After the opening."""
        return [self.opening, *loading.plain_ids(self.tokenizer, text)]

    def fits(self, text: str) -> bool:
        return len(self.encode(text)) <= self.context


class _Results(NamedTuple):
    """Of one model."""

    read: dict[str, list[tuple[int, float]]]
    continued: list[Answer]
    answers: list[Answer]
    speed: Speed


class _Model:
    def __init__(self, folder: Source, encoder: _Encoder, device: Any) -> None:
        self._name, self._encoder = folder.name or str(folder.path), encoder
        self.tokenizer, self.context = encoder.tokenizer, encoder.context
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
        self.read_bytes = self.written_bytes = 0
        self.read_seconds = self.written_seconds = 0.0
        self.model(torch.tensor([[encoder.opening] * 8], device=device))  # the first call is slower

    @property
    def speed(self) -> Speed:
        return Speed(self.read_bytes / self.read_seconds, self.written_bytes / self.written_seconds)

    def read(self, text: str) -> tuple[int, float]:
        """The IDs of a text, and the bits that they take."""
        started, ids = time.perf_counter(), np.array(self._encoder.encode(text))
        found = bits_of(self.model, ids, np.arange(len(ids)) > 0, self._name)
        self.read_seconds += time.perf_counter() - started
        self.read_bytes += len(text.encode())
        return found

    def continued(self, text: str, known: dict[str, int], seed: int) -> Answer:
        with loading.seeded(self.model.device, seed):
            return self._write(self._encoder.encode(text), known, _WRITTEN_IDS, do_sample=True)

    def answer(self, prompt: str, known: dict[str, int]) -> Answer:
        if not self.tokenizer.chat_template:
            return self._write(self._encoder.encode(prompt), known, _WRITTEN_IDS, do_sample=False)
        chat = [{"role": "user", "content": prompt}]
        ids = self.tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_dict=False
        )
        return self._write(ids, known, _ANSWER_IDS, do_sample=False)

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
        passages = passages_in(sampled, (), comparing.passages)
        return replace(
            compare_vectors(sources, passages, comparing, progress), skipped=found.skipped
        )
    with loading.within_memory(device):
        comparison = _compared(sources, device, sampled, prompts, comparing, progress)
    return replace(comparison, skipped=found.skipped)


def _compared(
    sources: Sequence[Source],
    device: Any,
    sampled: dict[str, list[str]],
    prompts: list[str],
    comparing: ModelComparing,
    progress: Progress | None,
) -> ModelComparison:
    """One model is in memory at a time."""
    encoders = list(map(_Encoder, sources))
    known = encoders[0].tokenizer.get_vocab()
    folders = passages_in(sampled, encoders, comparing.passages)
    in_turns = [text for group in zip(*folders.values(), strict=False) for text in group]
    starts = [cut_to(text, _PROMPT_SIZE) for text in in_turns[:_WRITTEN_FROM]]
    total, steps = 2 * (sum(map(len, folders.values())) + len(starts) + len(prompts)), count(1)

    def reported(texts: Sequence[str]) -> Iterator[str]:
        for text in texts:
            yield text
            if progress:
                progress(next(steps), total)

    def results_of(source: Source, encoder: _Encoder) -> _Results:
        model = _Model(source, encoder, device)
        return _Results(
            {name: list(map(model.read, reported(texts))) for name, texts in folders.items()},
            [model.continued(text, known, seed) for seed, text in enumerate(reported(starts))],
            [model.answer(text, known) for text in reported(prompts)],
            model.speed,
        )

    first, second = map(results_of, sources, encoders)
    scores = tuple(
        folder_scores(name, len("".join(texts).encode()), first.read[name], second.read[name])
        for name, texts in folders.items()
    )
    written = second.continued + second.answers
    return ModelComparison(
        ok=all(each.is_within(comparing.max_loss) for each in scores),
        folders=scores,
        original_speed=first.speed,
        grown_speed=second.speed,
        new_share=sum(each.new_ids for each in written) / sum(each.ids for each in written),
        answers=tuple(map(Answers, prompts, first.answers, second.answers)),
        device=str(device),
    )


def cut_to(text: str, size: int) -> str:
    """At most so many bytes, and if it can, up to the end of a line or a word."""
    head = text.encode()[:size].decode(errors="ignore")
    cut = max(head.rfind("\n"), head.rfind(" ")) if head != text else 0
    return head[:cut] if cut > len(head) // 2 else head


def passages_in(
    sampled: dict[str, list[str]], models: Sequence[_Encoder], most: int
) -> dict[str, list[str]]:
    return {
        name: shuffled([passage for text in texts for passage in _fitting(text, models)])[:most]
        for name, texts in sampled.items()
        if any(texts)
    }


def _fitting(text: str, models: Sequence[_Encoder]) -> Iterator[str]:
    """All of it, in passages that both can read whole."""
    while text:
        size = PASSAGE_SIZE
        while size > 8 and not all(each.fits(cut_to(text, size)) for each in models):
            size //= 2
        yield (passage := cut_to(text, size))
        text = text[len(passage) :]
