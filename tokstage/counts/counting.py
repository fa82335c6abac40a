"""Counts a corpus in one pass: the calling thread reads, and the others count."""

import re
import threading
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from tokstage.corpus.documents import Batch, Document
from tokstage.corpus.reader import Progress, Reader, receipt_of_span, whole_receipts
from tokstage.corpus.sources import Corpus
from tokstage.corpus.spans import Survey, excerpt_of
from tokstage.counts.counts import Counts, merge_counts
from tokstage.counts.ignoring import with_holes
from tokstage.counts.sample import GAP, Sample
from tokstage.counts.secrets import Cut, cuts_in
from tokstage.counts.spilling import SpilledTally
from tokstage.engine import current_engine, interface
from tokstage.options import Resources
from tokstage.text.chunks import CHUNK_SIZE, Chunk, chunks_of
from tokstage.text.partition import Partition
from tokstage.text.scheme import Scheme
from tokstage.threads import map_in_order, thread_count

# A table that doubles briefly needs three times its size.
_GROWTH_FACTOR = 3
_LARGEST_TABLE = 16 << 30  # half of what the C engine can address
_MERGED_AT_ONCE = 32

Group = tuple[Batch | list[Chunk], int]
"""Texts to count, and a number for their document."""


@dataclass(frozen=True)
class Census:
    """What to count in a corpus."""

    scheme: Scheme
    sampled: bool = False
    specials: tuple[bytes, ...] = ()
    """Where the text spells one of these, each side is counted alone."""
    sample_size: int | None = None
    tells_documents_apart: bool = False
    weight: float = 1
    ignored: tuple[re.Pattern[str], ...] = ()
    """What these match is not counted. `HOLE` must then be among the specials."""
    cuts_secrets: bool = False
    """Whether only the characters of a key, a card number or an address are counted."""


def count_corpus(
    corpus: Corpus, census: Census, resources: Resources, progress: Progress | None = None
) -> Counts:
    if not resources.scheduler:
        return _count_portion(corpus, census, resources, progress)
    from tokstage.corpus.cluster import map_and_merge

    survey = Survey(None if census.specials or census.tells_documents_apart else census.scheme)
    work = partial(_count_portion, census=census, resources=resources.on_worker())
    counts = map_and_merge(resources.scheduler, corpus, survey, work, merge_counts, progress)
    return replace(counts, receipts=whole_receipts(counts.receipts))


def _count_portion(
    corpus: Corpus, census: Census, resources: Resources, progress: Progress | None = None
) -> Counts:
    if excerpt := excerpt_of(corpus):
        (source,) = corpus.sources
        receipt = receipt_of_span(source, 1 if source.span and source.span.whole else 0)
        counts = _count((([chunk], 0) for chunk in excerpt), census, resources)
        return replace(counts, receipts=(receipt,))
    reader = Reader(corpus.reading, progress, corpus.size, corpus.chat)
    counts = count_documents(reader.batches(corpus.sources), census, resources)
    return replace(counts, receipts=tuple(reader.receipts), dropped=reader.dropped)


def count_documents(
    documents: Iterable[Document | Batch],
    census: Census,
    resources: Resources,
    chunk_size: int = CHUNK_SIZE,
) -> Counts:
    def groups() -> Iterator[Group]:
        for found in documents:
            if not isinstance(found, Batch):
                yield from chunks(found)
            elif census.specials or census.tells_documents_apart:
                yield from (group for text in found for group in chunks([text]))
            else:
                yield found, 0

    def chunks(blocks: Document) -> Iterator[Group]:
        """A document is known by its start, so its copies are one document."""
        number = 0
        blocks = with_holes(blocks, census.ignored) if census.ignored else blocks
        for stretch in Partition(blocks, census.specials):
            for chunk in chunks_of(census.scheme, stretch, chunk_size):
                if census.tells_documents_apart and not number:
                    number = zlib.crc32(chunk.data)
                yield [chunk], number

    return _count(groups(), census, resources, chunk_size)


def _count(
    groups: Iterable[Group], census: Census, resources: Resources, batch_size: int = CHUNK_SIZE
) -> Counts:
    threads = thread_count(resources.threads)
    largest_table = min(resources.memory_bytes // (threads * _GROWTH_FACTOR), _LARGEST_TABLE)
    idle: list[interface.Counter] = []
    sample, spills = Sample(census.sample_size, census.weight), _Spills()

    def count(work: _Work) -> tuple[_Work, dict[int, Cut]]:
        cuts = cuts_in(work.texts) if census.cuts_secrets else {}
        try:
            counter = idle.pop()
        except IndexError:
            counter = current_engine().counter(census.scheme)
        try:
            counter.add(work.without(cuts))
            if counter.memory() > largest_table:
                spills.add(_drain(counter))
        finally:
            idle.append(counter)
        return work, cuts

    characters: Counter[str] = Counter()
    secrets = 0
    for work, cuts in map_in_order(count, _work_in(groups, batch_size), threads):
        if census.sampled:
            work.offer_to(sample, cuts)
        found = [secret for cut in cuts.values() for secret in cut.secrets]
        characters.update(b"".join(found).decode())
        secrets += len(found)
    rest = Counts(characters=characters, samples=(sample,), secrets=secrets)
    return merge_counts([*map_in_order(_drain, idle, threads), *spills, rest])


class _Work(NamedTuple):
    """Enough for a call into the engine."""

    texts: list[Chunk | bytes]
    documents: list[int]

    def without(self, cuts: dict[int, Cut]) -> list[Chunk | bytes]:
        texts = self.texts.copy()
        for index, cut in cuts.items():
            texts[index] = b""
            texts += cut.parts
        return texts

    def offer_to(self, sample: Sample, cuts: dict[int, Cut]) -> None:
        for index, (text, document) in enumerate(zip(self.texts, self.documents, strict=True)):
            if index in cuts:
                text = GAP.encode().join(part.data for part in cuts[index].parts)
            sample.offer(text.data if isinstance(text, Chunk) else text, document)


def _work_in(groups: Iterable[Group], size: int) -> Iterator[_Work]:
    work, held = _Work([], []), 0
    for group, document in groups:
        work.texts.extend(group)
        work.documents.extend([document] * len(group))
        texts = group if isinstance(group, Batch) else [chunk.data for chunk in group]
        held += sum(map(len, texts)) + 64 * len(texts)  # so that empty ones fill it too
        if held >= size // 2:
            yield work
            work, held = _Work([], []), 0
    yield work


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
