"""A bounded sample of a corpus's text, chosen by content in the pass that counts it."""

import zlib
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from operator import attrgetter
from typing import NamedTuple

from tokstage.corpus.reader import Reader
from tokstage.corpus.sources import Corpus, Source
from tokstage.text.chunks import ANSWER, Bytes, SplitAt, chat_or_blocks

GAP = "\0"
"""No token holds this beside other text, so in a sample it keeps its two sides apart."""

SAMPLE_SIZE = 16 << 20
PASSAGE_SIZE = 8 << 10
_USUAL_IDS = 1 << 15
_LARGEST_DEFAULT = 256 << 20
_HASHED = 512
_PASSAGE_OVERHEAD = 32  # so that the size also bounds the number of tiny passages
_READ_FOR_EACH_KEPT = 32
_RECORDS = 1 << 31


class Passage(NamedTuple):
    rank: int
    data: bytes
    document: int


class Stratum(NamedTuple):
    """The sample of all the text that has one weight."""

    passages: list[str]
    documents: list[int]
    """For each passage, a number for its document, where documents are told apart."""
    scale: float
    """It stands for so many times as much text, with its weight."""


class Sample:
    """Keeps the passages with the lowest hashes, so neither order nor sharing out matters."""

    def __init__(self, size: int | None = None, weight: float = 1) -> None:
        self.size, self.weight = size or SAMPLE_SIZE, weight
        self.offered = 0
        self.specials = 0
        """How many stood between the texts that were offered. Each is one ID in any version."""
        self._passages: Counter[Passage] = Counter()
        self._held = 0
        self._highest = 1 << 32

    def offer(self, data: Bytes, document: int = 0) -> None:
        """Takes a chunk, whose borders must depend on its document alone."""
        self.offered += len(data)
        for start in range(0, len(data), PASSAGE_SIZE):
            passage = data[start : start + PASSAGE_SIZE]
            middle = (len(passage) - _HASHED) // 2  # documents often begin alike
            rank = zlib.crc32(passage[middle : middle + _HASHED] if middle >= 0 else passage)
            if rank <= self._highest:
                self._keep(Passage(rank, bytes(passage), document), 1)

    @classmethod
    def merged(cls, samples: Sequence["Sample"]) -> "Sample":
        """They must have one size and one weight."""
        if len(samples) == 1:
            return samples[0]
        merged = cls(samples[0].size, samples[0].weight)
        for sample in samples:
            merged.offered += sample.offered
            merged.specials += sample.specials
            for passage, copies in sample._passages.items():
                merged._keep(passage, copies)
        return merged

    def edited(self, edit: Callable[[bytes], bytes]) -> "Sample":
        edited = Sample(self.size, self.weight)
        edited.offered, edited.specials = self.offered, self.specials
        for passage in self._lowest(self.size):
            edited._keep(passage._replace(data=edit(passage.data)), self._passages[passage])
        return edited

    def passages(self) -> list[Passage]:
        """Each once, in an order that depends on content alone."""
        return self._lowest(self.size)

    def stratum(self, size: int) -> Stratum:
        """In an order that depends on content alone. Repeats are kept as far as they fit."""
        kept = [(passage, self._passages[passage]) for passage in self._lowest(size)]
        most = max((copies for _, copies in kept), default=1)
        while most > 1 and sum(_cost(each) * min(copies, most) for each, copies in kept) > size:
            most //= 2
        kept.sort(key=lambda pair: pair[0].document)
        repeated = [each for each, copies in kept for _ in range(min(copies, most))]
        # A passage may begin or end within a character.
        texts = [each.data.decode(errors="ignore") for each in repeated]
        scale = self.weight * self.offered / max(sum(len(each.data) for each in repeated), 1)
        return Stratum(texts, [each.document for each in repeated], scale)

    def _keep(self, passage: Passage, copies: int) -> None:
        if passage not in self._passages:
            self._held += _cost(passage)
        self._passages[passage] += copies
        if self._held > self.size * 1.25:
            kept = self._lowest(self.size)
            self._passages = Counter({each: self._passages[each] for each in kept})
            self._held, self._highest = sum(map(_cost, kept)), kept[-1].rank

    def _lowest(self, size: int) -> list[Passage]:
        """Up to the first that reaches the size."""
        ranked = sorted(self._passages)
        return ranked[: bisect_left(list(accumulate(map(_cost, ranked))), size) + 1]


def sample_size_for(vocab_size: int) -> int:
    """A larger vocabulary needs a larger sample, or its rarest tokens are chosen by chance."""
    return min(SAMPLE_SIZE * max(vocab_size, _USUAL_IDS) // _USUAL_IDS, _LARGEST_DEFAULT)


def merge_samples(samples: Iterable[Sample]) -> tuple[Sample, ...]:
    """One for each weight, in order."""
    ranked = sorted(samples, key=attrgetter("weight"))
    return tuple(Sample.merged(list(alike)) for _, alike in groupby(ranked, attrgetter("weight")))


def strata_of(samples: Sequence[Sample]) -> list[Stratum]:
    """Each gets the share of the whole sample that its weighted text has of the corpus."""
    filled = [each for each in samples if each.offered]
    total = sum(each.weight * each.offered for each in filled)
    return [each.stratum(int(each.size * (each.weight * each.offered / total))) for each in filled]


def numbered_answers(document: Iterable[bytes]) -> Iterator[tuple[int, Iterable[bytes]]]:
    """Of a chat; plain text has none. A number has a hash of the chat up to the answer's end,
    and below that one of the whole record."""
    if not isinstance(chat := chat_or_blocks(document), bytes):
        deque(chat, maxlen=0)
        return
    record, so_far, done = zlib.crc32(chat) >> 1, 0, 0
    for answer in ANSWER.finditer(chat):
        so_far, done = zlib.crc32(chat[done : answer.end()], so_far), answer.end()
        yield so_far * _RECORDS + record, [answer[0]]


def with_answers_once(stratum: Stratum) -> Stratum:
    """Numbered by record. A log may repeat a chat's earlier turns in each record, and then an
    answer stays in only one of them."""
    numbers = [divmod(each, _RECORDS) for each in stratum.documents]
    homes = dict(sorted(numbers, reverse=True))
    pairs = zip(numbers, stratum.passages, strict=True)
    kept = sorted((record, text) for (answer, record), text in pairs if homes[answer] == record)
    return Stratum([text for _, text in kept], [record for record, _ in kept], stratum.scale)


def _cost(passage: Passage) -> int:
    return len(passage.data) + _PASSAGE_OVERHEAD


def passages_by_folder(corpus: Corpus, size: int) -> dict[str, list[str]]:
    return {name: e.stratum(size).passages for name, e in samples_by_folder(corpus, size).items()}


def samples_by_folder(
    corpus: Corpus, size: int, specials: Sequence[bytes] = ()
) -> dict[str, Sample]:
    """About `size` bytes of each. Of a large folder, only files from all over it are read."""
    return {
        folder: _sample_of(corpus, sources, size, specials)
        for folder, sources in corpus.by_top_folder().items()
    }


def _sample_of(
    corpus: Corpus, sources: list[Source], size: int, specials: Sequence[bytes]
) -> Sample:
    sample, most = Sample(size), size * _READ_FOR_EACH_KEPT
    step = max(sum(source.size or 0 for source in sources) // most, 1)
    chosen = sources[:: max(min(step, len(sources) // _READ_FOR_EACH_KEPT), 1)]
    share = most // len(chosen) if step > 1 else 2 * most
    for source in chosen:
        limit = sample.offered + share
        documents = Reader(corpus).documents([source])
        for block, special in (e for own in documents for e in SplitAt(own, specials).segments()):
            sample.offer(block)
            sample.specials += bool(special)
            if sample.offered >= limit:
                break
    return sample
