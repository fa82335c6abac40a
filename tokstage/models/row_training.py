"""Trains only a model's new rows, and makes the batches for that."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count, repeat
from typing import Any

import numpy as np
import torch

from tokstage.corpus.reader import Dropped, Progress, Reader
from tokstage.corpus.sources import Corpus, empty_corpus
from tokstage.counts.sample import Sample
from tokstage.engine.codec import codec_for, text_encoder
from tokstage.formats.weights import Role
from tokstage.learn.pruning import Array
from tokstage.models.embeddings import as_table
from tokstage.models.loading import context_of, require_finite, seeded
from tokstage.models.rows import Additions, Table
from tokstage.models.training_loop import Budget, Trained, run_training
from tokstage.models.training_loss import DistilBatch, Memory, Runner
from tokstage.models.training_step import InputStep, fit_outputs
from tokstage.options import DEFAULT_TRAIN_TOKENS, RowTraining
from tokstage.text.chunks import SPECIAL_MARK
from tokstage.vocabulary import Vocabulary

_LENGTH = 192  # of a passage
PASSAGES = 2  # in a batch
_REPLAY = 6  # one batch in so many is of text that the model wrote
_SAMPLE_SIZE = 8 << 20
_AT_ONCE = 32  # passages


def train_rows(
    model: Any,
    additions: Additions,
    corpus: Corpus,
    training: RowTraining,
    progress: Progress | None,
) -> Trained:
    vocabulary, runner = additions.vocabulary, Runner(model, len(additions.known))
    ids, dropped = sampled_ids(vocabulary, corpus, vocabulary.role("eos"))
    most = training.train_tokens or DEFAULT_TRAIN_TOKENS
    length = min(_LENGTH, context_of(model), most // PASSAGES)
    budget = (
        Budget(minutes=training.minutes)
        if training.minutes
        else Budget(steps=most // (PASSAGES * length))
    )
    step, memory = InputStep(runner, additions, training.tied), Memory()

    def remembered_step(batch: DistilBatch, pace: float) -> Array:
        memory.keep(step(batch, pace))
        return batch.student

    batches = training_batches(model, additions, ids, length, training.seed)
    met = run_training(remembered_step, batches, budget, progress)
    outputs, biases = step.rows, None
    if not training.tied:
        uses = torch.from_numpy(np.bincount(additions.rows[ids], minlength=len(vocabulary))).to(
            step.rows
        )
        outputs, biases = fit_outputs(runner, additions.parts, uses, memory.states, training.seed)
    require_finite(torch.cat([step.rows, outputs]), "Training")
    rows: dict[Role, Table] = {"embedding": as_table(step.rows), "head": as_table(outputs)}
    if biases is not None:
        rows["bias"] = as_table(biases)
    return Trained(rows, met, dropped, {})


def training_batches(
    model: Any, additions: Additions, ids: Array, length: int, seed: int
) -> Iterator[DistilBatch]:
    """Without end, of the corpus's `ids` and of replayed text."""
    vocabulary, draw = additions.vocabulary, np.random.default_rng(seed)
    first = int(additions.rows[vocabulary.role("eos" if vocabulary.roles.bos is None else "bos")])
    given = _windows_of(repeat(ids), length, draw)
    replayed = _windows_of(_replayed_text(model, additions, first, length, seed), length, draw)
    for step in count(1):
        windows = next(given if step % _REPLAY else replayed)
        yield _batch_of(windows, additions, first, context_of(model))


def sampled_ids(vocabulary: Vocabulary, corpus: Corpus, between: int) -> tuple[Array, Dropped]:
    """A bounded sample of the corpus, with the special `between` after each passage."""
    reader, sample = Reader(corpus), Sample(_SAMPLE_SIZE)
    for document in reader.documents():
        for block in document:
            sample.offer(block)
    marked = corpus.marked_specials
    texts = ([_whole_characters(data, marked)] for data in sample.passages())
    ids: list[Array] = []
    for some, size in codec_for(vocabulary).encode(texts, marked=marked):
        ids += [np.asarray(some)] if size is None else [np.asarray(some), np.array([between])]
    if not sample.offered:
        raise empty_corpus(corpus, reader.dropped.reasons)
    return np.concatenate(ids).astype(np.int64), reader.dropped


def _whole_characters(data: bytes, specials: Sequence[str]) -> bytes:
    """A passage may begin or end within a character, or within a marked special."""
    names = {special.encode() for special in specials}
    parts = data.split(SPECIAL_MARK)
    return b"".join(
        SPECIAL_MARK + part + SPECIAL_MARK
        if 0 < at < len(parts) - 1 and part in names
        else part.decode(errors="ignore").encode()
        for at, part in enumerate(parts)
    )


def _windows_of(
    streams: Iterable[Array], length: int, draw: np.random.Generator
) -> Iterator[Array]:
    """The passages of each stream of IDs in a random order, a batch's worth at a time. They are
    one ID short, which leaves room for the opening."""
    size = PASSAGES * (length - 1)
    for ids in streams:
        windows = np.resize(ids, (max(len(ids) // size, 1) * PASSAGES, length - 1))
        yield from draw.permutation(windows).reshape(-1, PASSAGES, length - 1)


def _batch_of(windows: Array, additions: Additions, first: int, most: int) -> DistilBatch:
    """Each passage opens with the row `first`, and has at most so many known rows."""
    student = np.c_[np.full(len(windows), first), additions.rows[windows]]
    taught = [[first, *additions.in_known_rows(ids)][:most] for ids in windows.tolist()]
    teacher = np.full((len(windows), max(map(len, taught))), first)
    aligned = []
    for line, rows in enumerate(taught):
        teacher[line, : len(rows)] = rows
        own_ends = np.cumsum(additions.lengths[student[line]])
        other_ends = np.cumsum(additions.lengths[rows])
        _, own, other = np.intersect1d(own_ends, other_ends, return_indices=True)
        aligned.append(np.stack([np.full(len(own), line), own, other]))
    return DistilBatch(student, teacher, np.concatenate(aligned, 1))


def _replayed_text(
    model: Any, additions: Additions, first: int, length: int, seed: int
) -> Iterator[Array]:
    """Streams of new IDs, without end, which the model writes from the row `first`.

    They stand for all that the corpus lacks: rows that had met only the corpus would be predicted
    everywhere as they are there.
    """
    vocabulary, known = additions.vocabulary, additions.known
    encode, table = text_encoder(vocabulary), vocabulary.token_bytes
    openings = torch.full((_AT_ONCE, 1), first, device=model.device)
    for number in count(seed << 20):
        with seeded(model.device, number):
            written = model.generate(
                openings,
                attention_mask=torch.ones_like(openings),
                do_sample=True,
                min_new_tokens=length - 1,
                max_new_tokens=length - 1,
                pad_token_id=first,
            )
        passages = (known[rows[rows < len(known)]].tolist() for rows in written.cpu().numpy())
        data = b"\n\n".join(b"".join(table[id] for id in ids) for ids in passages)
        yield np.asarray(encode(data.decode(errors="ignore").encode()), np.int64)
