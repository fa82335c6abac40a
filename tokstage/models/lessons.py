"""The passages that a model learns its new rows from, each in new IDs and in those it knows."""

from collections.abc import Iterator, Sequence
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


def lessons_from(
    ids: Array,
    additions: Additions,
    opening: int,
    shape: tuple[int, int],
    most: int,
    seed: int,
) -> Iterator[Lesson]:
    """Without end, and no passage twice before it must."""
    count, length = shape
    windows = np.resize(ids, (max(len(ids) // (length - 1), 1), length - 1))
    draw, waiting = np.random.default_rng(seed), np.zeros(0, np.int64)
    while True:
        while len(waiting) < count:
            waiting = np.r_[waiting, draw.permutation(len(windows))]
        chosen, waiting = waiting[:count], waiting[count:]
        yield _lesson(additions, opening, windows[chosen], most)


def _lesson(additions: Additions, opening: int, windows: Array, most: int) -> Lesson:
    first = int(additions.rows[opening])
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
