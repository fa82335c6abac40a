"""Encodes a corpus, and tallies how each ID is used."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tokstage.corpus.reader import Dropped, Progress
from tokstage.corpus.sources import Corpus, empty_corpus
from tokstage.counts.sample import Sample
from tokstage.tokenizer.corpus import CorpusEncoder
from tokstage.vocabulary import Vocabulary

_OPENING_IDS = 300


@dataclass(frozen=True)
class Usage:
    uses: NDArray[np.int64]
    in_documents: NDArray[np.int64]
    """For each ID, how many documents use it."""
    documents: int
    bytes: int
    unknown: Counter[str]
    dropped: Dropped
    opening: list[int]
    """The first IDs of the first document that has any."""


def usage_of(
    vocabulary: Vocabulary,
    corpus: Corpus,
    threads: int | None = None,
    progress: Progress | None = None,
    sample: Sample | None = None,
) -> Usage:
    """`sample` is offered all the text."""
    encoder = CorpusEncoder(vocabulary, corpus, progress, sample.offer if sample else None)
    uses, in_documents, last_document = np.zeros((3, len(vocabulary)), np.int64)
    documents = size = 0
    opening: list[int] = []
    is_opening = True
    for block, document_size in encoder.encode(threads=threads):
        ids = np.frombuffer(block, np.uint32)
        np.add.at(uses, ids, 1)
        new = ids[last_document[ids] <= documents]
        in_documents[new] += 1  # once, however often an ID is there
        last_document[new] = documents + 1
        if is_opening:
            opening += block[: _OPENING_IDS - len(opening)]
        if document_size is not None:
            documents, size, is_opening = documents + 1, size + document_size, not opening
    unknown, dropped = encoder.losses.characters, encoder.reader.dropped
    if not uses.any():
        raise empty_corpus(corpus, dropped.reasons)
    return Usage(uses, in_documents, documents, size, unknown, dropped, opening)
