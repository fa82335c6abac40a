"""Counts a corpus in one pass: the calling thread reads, and the others count."""

import threading
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from tokstage.corpus.documents import Document
from tokstage.corpus.reader import Progress, Reader
from tokstage.corpus.sources import Corpus
from tokstage.counts.counts import Counts, merge_counts
from tokstage.counts.sample import Sample
from tokstage.counts.spilling import SpilledTally
from tokstage.engine import current_engine, interface
from tokstage.options import Resources
from tokstage.text.chunks import CHUNK_SIZE, Chunk, batches_of, chunks_of
from tokstage.text.scheme import Scheme
from tokstage.threads import map_in_order, thread_count

# A table that doubles briefly needs three times its size.
_GROWTH_FACTOR = 3
_LARGEST_TABLE = 16 << 30  # half of what the C engine can address
_MERGED_AT_ONCE = 32


def count_corpus(
    corpus: Corpus,
    scheme: Scheme,
    resources: Resources,
    *,
    sampled: bool = False,
    progress: Progress | None = None,
) -> Counts:
    if resources.scheduler:
        from tokstage.corpus.cluster import map_and_merge

        work = partial(
            count_corpus, scheme=scheme, resources=resources.on_worker(), sampled=sampled
        )
        return map_and_merge(resources.scheduler, corpus.portions(), work, merge_counts, progress)
    reader = Reader(corpus.reading, progress, corpus.size)
    counts = count_documents(reader.documents(corpus.sources), scheme, resources, sampled=sampled)
    return replace(counts, receipts=tuple(reader.receipts), dropped=reader.dropped)


def count_documents(
    documents: Iterable[Document],
    scheme: Scheme,
    resources: Resources,
    *,
    sampled: bool = False,
    chunk_size: int = CHUNK_SIZE,
) -> Counts:
    threads = thread_count(resources.threads)
    largest_table = min(resources.memory_bytes // (threads * _GROWTH_FACTOR), _LARGEST_TABLE)
    idle: list[interface.Counter] = []
    sample, spills = Sample(), _Spills()

    def chunks() -> Iterator[Chunk]:
        for blocks in documents:
            for chunk in chunks_of(scheme, blocks, chunk_size):
                if sampled:
                    sample.offer(chunk.data)
                yield chunk

    def count(batch: list[Chunk]) -> None:
        try:
            counter = idle.pop()
        except IndexError:
            counter = current_engine().counter(scheme)
        try:
            counter.add(batch)
            if counter.memory() > largest_table:
                spills.add(_drain(counter))
        finally:
            idle.append(counter)

    deque(map_in_order(count, batches_of(chunks(), chunk_size), threads), maxlen=0)
    return replace(merge_counts([*map_in_order(_drain, idle, threads), *spills]), sample=sample)


def _drain(counter: interface.Counter) -> Counts:
    blocks, characters = counter.drain()
    return Counts(blocks, Counter(characters))


class _Spills:
    """Counts on disk. They merge in tiers, so few files are open however many were spilled."""

    def __init__(self) -> None:
        self._tiers: defaultdict[int, list[Counts]] = defaultdict(list)
        self._lock = threading.Lock()

    def add(self, counts: Counts) -> None:
        counts, tier = replace(counts, units=SpilledTally(counts.units)), 0
        while True:
            with self._lock:
                self._tiers[tier].append(counts)
                if len(self._tiers[tier]) < _MERGED_AT_ONCE:
                    return
                full = self._tiers.pop(tier)
            counts, tier = merge_counts(full), tier + 1

    def __iter__(self) -> Iterator[Counts]:
        return (counts for tier in self._tiers.values() for counts in tier)
