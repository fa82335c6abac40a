"""Counts a corpus in one pass: the calling thread reads, and the others count."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

from tokstage.corpus.counts import Counts, merge_counts
from tokstage.corpus.reader import Document, Progress, Reader, reporter
from tokstage.corpus.sample import Sample
from tokstage.corpus.sources import Corpus
from tokstage.engine import current_engine, interface
from tokstage.engine.threads import map_in_order
from tokstage.options import Resources, thread_count
from tokstage.text.chunks import CHUNK_SIZE, Chunk, batches_of, chunks_of
from tokstage.text.profile import Profile


def count_corpus(
    corpus: Corpus,
    profile: Profile,
    resources: Resources,
    *,
    sampled: bool = False,
    progress: Progress | None = None,
) -> Counts:
    reader = Reader(corpus.reading, reporter(progress, corpus.size))
    counts = count_documents(reader.documents(corpus.sources), profile, resources, sampled=sampled)
    return replace(counts, receipts=tuple(reader.receipts))


def count_documents(
    documents: Iterable[Document],
    profile: Profile,
    resources: Resources,
    *,
    sampled: bool = False,
    chunk_size: int = CHUNK_SIZE,
) -> Counts:
    threads = thread_count(resources.threads)
    sample = Sample()
    idle = [current_engine().counter(profile) for _ in range(threads)]

    def chunks() -> Iterator[Chunk]:
        for blocks in documents:
            for chunk in chunks_of(profile, blocks, chunk_size):
                if sampled:
                    sample.offer(chunk.data)
                yield chunk

    def count(batch: list[Chunk]) -> None:
        counter = idle.pop()
        try:
            counter.add(batch)
        finally:
            idle.append(counter)

    deque(map_in_order(count, batches_of(chunks(), chunk_size), threads), maxlen=0)
    counts = merge_counts(list(map_in_order(_drain, idle, threads)))
    return replace(counts, sample=sample)


def _drain(counter: interface.Counter) -> Counts:
    blocks, characters = counter.drain()
    return Counts(blocks, Counter(characters))
