"""The passages that a model learns its new rows from, each in new IDs and in those it knows."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tokstage.corpus.reader import Dropped, Reader
from tokstage.corpus.sources import Corpus, empty_corpus
from tokstage.counts.sample import Sample
from tokstage.engine.documents import document_encoder
from tokstage.learn.sequences import Array
from tokstage.models.additions import Additions
from tokstage.text.partition import SPECIAL_MARK
from tokstage.vocabulary import Vocabulary

_SAMPLE_SIZE = 8 << 20


class Lesson(NamedTuple):
    """Several passages, a line of each matrix for each."""

    student: Array
    """In all rows."""
    teacher: Array
    """In the known rows, with padding at the end."""
    meetings: Array
    """Three lines: a passage, and a position in each where both have read the same text."""


def sampled_ids(vocabulary: Vocabulary, corpus: Corpus, between: int) -> tuple[Array, Dropped]:
    """A bounded sample of the corpus, with the special `between` after each passage."""
    reader, sample = Reader(corpus.reading, chat=corpus.chat), Sample(_SAMPLE_SIZE)
    for document in reader.documents(corpus.sources):
        for block in document:
            sample.offer(block)
    marked = corpus.chat.specials if corpus.chat else ()
    texts = ([_whole_characters(data, marked)] for data in sample.passages())
    ids: list[Array] = []
    for some, size in document_encoder(vocabulary).encode(texts, marked=marked):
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


def windows_of(
    streams: Iterable[Array], shape: tuple[int, int], draw: np.random.Generator
) -> Iterator[Array]:
    """The passages of each stream of IDs in a random order, a lesson's worth at a time. They are
    one ID short, which leaves room for the opening."""
    count, length = shape[0], shape[1] - 1
    for ids in streams:
        windows = np.resize(ids, (max(len(ids) // (count * length), 1) * count, length))
        yield from draw.permutation(windows).reshape(-1, count, length)


def lesson_on(windows: Array, additions: Additions, first: int, most: int) -> Lesson:
    """Each passage opens with the row `first`, and has at most so many known rows."""
    student = np.c_[np.full(len(windows), first), additions.rows[windows]]
    taught = [[first, *additions.in_known_rows(ids)][:most] for ids in windows.tolist()]
    teacher = np.full((len(windows), max(map(len, taught))), first)
    meetings = []
    for line, rows in enumerate(taught):
        teacher[line, : len(rows)] = rows
        ends = [np.cumsum(additions.lengths[each]) for each in (student[line], rows)]
        _, own, other = np.intersect1d(ends[0], ends[1], return_indices=True)
        meetings.append(np.stack([np.full(len(own), line), own, other]))
    return Lesson(student, teacher, np.concatenate(meetings, 1))
