"""Counts a corpus in one pass: the calling thread reads, and the others count."""

import re
import threading
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tokstage.corpus.dask_cluster import FileDivider, excerpt_of
from tokstage.corpus.reader import (
    Batch,
    Document,
    Progress,
    Reader,
    progress_after,
    receipt_of_extent,
    whole_receipts,
)
from tokstage.corpus.sources import Corpus, Source
from tokstage.counts.counts import Counts, SpilledTally, columns_of, merge_counts
from tokstage.counts.excluding import HOLE, Cut, cuts_in, with_holes
from tokstage.counts.sample import GAP, Sample, numbered_answers
from tokstage.engine import current_engine, interface
from tokstage.engine.reference.counting import pack_rows
from tokstage.options import Resources
from tokstage.text.chunks import CHUNK_SIZE, Chunk, SplitAt, chunks_of
from tokstage.text.splitting import Scheme
from tokstage.threads import batched, map_in_order, thread_count

# A table that doubles briefly needs three times its size.
_GROWTH_FACTOR = 3
_LARGEST_TABLE = 16 << 30  # half of what the C engine can address
_MERGED_AT_ONCE = 32


class Group(NamedTuple):
    texts: Batch | list[Chunk]
    document: int = 0
    """A number for it, where documents are told apart."""
    specials: int = 0
    """How many its document spelled. Such a group has no text."""

    def size(self) -> int:
        return self.texts.size() if isinstance(self.texts, Batch) else len(self.texts[0].data)


@dataclass(frozen=True)
class CountSpec:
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
    only_answers: bool = False
    """Whether nothing counts but what the assistant writes, in chats that have switches."""


def count_corpus(
    corpus: Corpus, spec: CountSpec, resources: Resources, progress: Progress | None = None
) -> Counts:
    if not resources.scheduler:
        return _count_partition(corpus, spec, resources, progress)
    from tokstage.corpus.dask_cluster import map_and_merge

    divider = FileDivider(None if spec.specials or spec.tells_documents_apart else spec.scheme)
    work = partial(_count_partition, spec=spec, resources=resources.on_worker())
    counts = map_and_merge(resources.scheduler, corpus, divider, work, merge_counts, progress)
    return replace(counts, receipts=whole_receipts(counts.receipts))


def _count_partition(
    corpus: Corpus, spec: CountSpec, resources: Resources, progress: Progress | None = None
) -> Counts:
    if excerpt := excerpt_of(corpus):
        (source,) = corpus.sources
        receipt = receipt_of_extent(source, 1 if source.extent and source.extent.whole else 0)
        counts = _count((Group([chunk]) for chunk in excerpt), spec, resources)
        return replace(counts, receipts=(receipt,))
    reader = Reader(corpus, progress)
    counts = count_documents(reader.batches(), spec, resources)
    return replace(counts, receipts=tuple(reader.receipts), dropped=reader.dropped)


def count_documents(
    documents: Iterable[Document | Batch],
    spec: CountSpec,
    resources: Resources,
    chunk_size: int = CHUNK_SIZE,
) -> Counts:
    def groups() -> Iterator[Group]:
        for found in documents:
            if not isinstance(found, Batch):
                yield from _groups_in(found, spec, chunk_size)
            elif spec.specials or spec.tells_documents_apart:
                yield from (each for text in found for each in _groups_in([text], spec, chunk_size))
            else:
                yield Group(found)

    return _count(groups(), spec, resources, chunk_size)


def _groups_in(document: Document, spec: CountSpec, chunk_size: int) -> Iterator[Group]:
    """A document that has no number is known by its start, so its copies are one document."""
    for known, blocks in numbered_answers(document) if spec.only_answers else [(0, document)]:
        number, kept = known, with_holes(blocks, spec.ignored) if spec.ignored else blocks
        stretches, specials = SplitAt(kept, spec.specials), 0
        for stretch in stretches:
            for chunk in chunks_of(spec.scheme, stretch, chunk_size):
                if spec.tells_documents_apart and not number:
                    number = zlib.crc32(chunk.data)
                yield Group([chunk], number)
            specials += stretches.marker not in (b"", HOLE)
        if specials:
            yield Group([], specials=specials)


def _count(
    groups: Iterable[Group], spec: CountSpec, resources: Resources, batch_size: int = CHUNK_SIZE
) -> Counts:
    threads = thread_count(resources.threads)
    largest_table = min(resources.memory_bytes // (threads * _GROWTH_FACTOR), _LARGEST_TABLE)
    idle: list[interface.Counter] = []
    sample, spills = Sample(spec.sample_size, spec.weight), _Spills()

    def count(work: _Work) -> tuple[_Work, dict[int, Cut]]:
        cuts = cuts_in(work.texts) if spec.cuts_secrets else {}
        try:
            counter = idle.pop()
        except IndexError:
            counter = current_engine().counter(spec.scheme)
        try:
            counter.add(work.without(cuts))
            if counter.memory() > largest_table:
                spills.add(_drain(counter))
        finally:
            idle.append(counter)
        return work, cuts

    def with_text() -> Iterator[Group]:
        for group in groups:
            sample.specials += group.specials
            if group.texts:
                yield group

    characters: Counter[str] = Counter()
    secrets = 0
    for work, cuts in map_in_order(count, _work_in(with_text(), batch_size), threads):
        if spec.sampled:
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
    for some in batched(groups, Group.size, size // 2):
        work = _Work([], [])
        for texts, document, _ in some:
            work.texts.extend(texts)
            work.documents.extend([document] * len(texts))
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


def matches(glob: str, source: Source) -> bool:
    """A glob names a file, or a folder above it, by any tail of its path, in any letter case.

    >>> [matches(glob, Source("data/ZH/a.txt")) for glob in ("zh", "./data/zh/", "*.txt", "h/*")]
    [True, True, True, False]
    """
    path, pattern = (
        f"/{Path(each).as_posix().lower().strip('/')}/" for each in (source.name, glob)
    )
    return any(fnmatchcase(path, f"*{each}*") for each in (pattern, pattern.replace("/**/", "/")))


def count_weighted(
    corpus: Corpus,
    weights: Mapping[str, float],
    spec: CountSpec,
    resources: Resources,
    progress: Progress | None,
) -> Counts:
    """The files of each weight are counted apart."""
    groups: dict[float, list[int]] = {}
    for index, source in enumerate(corpus.sources):
        found = [weight for glob, weight in weights.items() if matches(glob, source)]
        groups.setdefault(found[-1] if found else 1, []).append(index)
    if set(groups) <= {1}:
        return count_corpus(corpus, spec, resources, progress)
    parts, done = [], 0
    for weight, indices in groups.items():
        part = replace(corpus, sources=tuple(corpus.sources[index] for index in indices))
        report = progress_after(progress, done, corpus.size)
        counts = count_corpus(part, replace(spec, weight=weight), resources, report)
        parts.append(scaled(counts, weight))
        done += part.size or 0
    merged = merge_counts(parts)
    order = [index for each in groups.values() for index in each]
    receipts = dict(zip(order, merged.receipts, strict=True))
    return replace(merged, receipts=tuple(receipts[index] for index in sorted(order)))


def scaled(counts: Counts, weight: float) -> Counts:
    if weight == 1:
        return counts

    def scale(count: int) -> int:
        """What occurred at all keeps a count of at least 1."""
        return max(round(count * weight), 1)

    blocks = (
        pack_rows(zip(texts, starts, map(scale, totals), strict=True))
        for texts, starts, totals in columns_of(counts.units)
    )
    return replace(
        counts,
        units=SpilledTally(blocks) if isinstance(counts.units, SpilledTally) else list(blocks),
        characters=Counter({text: scale(count) for text, count in counts.characters.items()}),
    )
