"""Text as the vocabulary now encodes it, and the merges that save most in it."""

import heapq
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from tokstage.errors import VocabularyError
from tokstage.extras import optional_module
from tokstage.learn.pruning import REPEAT, Array, Sequences, trust
from tokstage.profiles.adopted.codec import AdoptedEncoder
from tokstage.profiles.adopted.pipeline import Pipeline
from tokstage.profiles.adopted.vocabulary import AdoptedVocabulary
from tokstage.threads import map_at_once

FIRST_DOCUMENT = 0.1
"""What `trust` counts a token's first document as."""
_NONE = -1


class TokenStream(NamedTuple):
    """Documents end to end, as columns with a row for each token."""

    ids: Array
    joins: Array
    """Whether a merge may join it to the next."""
    documents: Array
    starts: Array
    """Of byte-level text, a row for each pre-token: where it starts."""
    pre_tokens: Array
    """And its number, from 1; or 0 if no phrase may hold it."""


def splitter(pipeline: Pipeline) -> Callable[[str], list[str]]:
    """Splits as the original does. Where Unicode's versions differ, a token may go unused."""
    regex = optional_module("regex", "adopt")
    try:
        patterns = [regex.compile(f"({pattern})") for pattern in pipeline.patterns]
    except regex.error as error:
        raise VocabularyError(f"The tokenizer's pattern cannot be followed: {error}.") from None

    def split(text: str) -> list[str]:
        form: Any
        for form in pipeline.forms:
            text = unicodedata.normalize(form, text)
        pieces = [text]
        for pattern in patterns:
            if pipeline.family and pattern is patterns[-1]:  # it leaves no gaps
                pieces = list(chain.from_iterable(map(pattern.findall, pieces)))
            else:
                pieces = [each for one in pieces for each in _isolated(pattern, one) if each]
        return pieces

    return split


def _isolated(pattern: Any, text: str) -> list[str]:
    """The matches and the gaps between them, without the pattern's own groups."""
    parts: list[str] = pattern.split(text)
    return [part for at, part in enumerate(parts) if at % (pattern.groups + 1) < 2]


class StreamMaker:
    """Makes streams, in which equal pre-tokens have equal numbers."""

    def __init__(self, vocabulary: AdoptedVocabulary, crosses_words: bool, threads: int) -> None:
        self.vocabulary, self._crosses_words, self._threads = vocabulary, crosses_words, threads
        self._library = AdoptedEncoder(vocabulary.without_prefix()).library
        self.split = splitter(vocabulary.original.pipeline)
        self._has_number = optional_module("regex", "adopt").compile(r"[\0\p{N}]").search
        self._numbers: defaultdict[str, int] = defaultdict(count(1).__next__)
        self.texts = [""]
        """Of the pre-tokens, by number."""
        self._rows: list[list[int]] = [[]]
        self._can_join, self._can_phrase = [False], [False]

    def encode(self, text: str) -> list[int]:
        return self._library.encode(text)

    def is_barred(self, text: str) -> bool:
        """Whether it has a number, which must split as the model learned it, or a gap."""
        return bool(self._has_number(text))

    def stream(self, passages: Sequence[str], documents: Sequence[int]) -> TokenStream:
        if self.vocabulary.original.pipeline.is_byte_level:
            return self._by_pre_tokens(passages, documents)
        return self._by_tokens(passages, documents)

    def _by_pre_tokens(self, passages: Sequence[str], documents: Sequence[int]) -> TokenStream:
        """Each distinct pre-token is encoded once. A gap ends each passage."""
        number = self._numbers.__getitem__
        rows = [np.fromiter(map(number, [*self.split(p), "\0"]), np.int32) for p in passages]
        new = list(self._numbers)[len(self.texts) - 1 :]
        self.texts += new
        self._rows += (ids or [0] for ids in map(self.encode, new))
        original = self.vocabulary.original
        for text in new:
            is_plain = not self.is_barred(text) and not original.lost_in(text)
            self._can_join.append(is_plain)
            self._can_phrase.append(is_plain and "\n" not in text and "\r" not in text)

        numbers = np.concatenate(rows)
        sizes = np.fromiter(map(len, self._rows), np.int32)
        table = np.fromiter(chain.from_iterable(self._rows), np.int32)
        lengths = sizes[numbers]
        ends = np.cumsum(lengths)
        joins = np.repeat(np.array(self._can_join)[numbers], lengths)
        joins[ends - 1] = False
        return TokenStream(
            ids=Sequences(table, (np.cumsum(sizes) - sizes)[numbers], lengths).flat(),
            joins=joins,
            documents=np.repeat(
                np.repeat(np.array(documents, np.int32), list(map(len, rows))), lengths
            ),
            starts=ends - lengths,
            pre_tokens=np.where(np.array(self._can_phrase)[numbers], numbers, 0),
        )

    def _by_tokens(self, passages: Sequence[str], documents: Sequence[int]) -> TokenStream:
        rows = map_at_once(
            lambda text: np.array(self.encode(text), np.int32), passages, self._threads
        )
        ids, sizes = np.concatenate(rows), [row.size for row in rows]
        vocabulary, used = self.vocabulary, np.unique(ids).tolist()
        is_plain, starts_word, is_space = np.zeros((3, len(vocabulary)), bool)
        for id in used:
            text = vocabulary.text(id)
            is_plain[id] = vocabulary.kinds[id] not in ("special", "byte") and not (
                self.is_barred(text) or id in vocabulary.original.added
            )
            starts_word[id], is_space[id] = text.startswith(" "), text.isspace()
        joins = is_plain[ids] & np.roll(is_plain[ids], -1)
        if not self._crosses_words:
            keeps_spaces = is_space[ids] & (not vocabulary.original.pipeline.splits_words)
            joins &= keeps_spaces | ~np.roll(starts_word[ids], -1)
        joins[(np.cumsum(sizes) - 1)[np.flatnonzero(sizes)]] = False
        nothing = np.zeros(0, np.int32)
        return TokenStream(
            ids, joins, np.repeat(np.array(documents, np.int32), sizes), nothing, nothing
        )


def pair_keys(left: Array, right: Array) -> Array:
    keys: Array = left.astype(np.int64) << 32 | right
    return keys


def joined_pairs(stream: TokenStream) -> tuple[Array, Array]:
    """The positions at which a merge could happen, and a number for the pair at each."""
    at = np.flatnonzero(stream.joins)
    return at, pair_keys(stream.ids[at], stream.ids[at + 1])


class Pair(NamedTuple):
    left: int
    right: int

    @property
    def key(self) -> int:
        """As `pair_keys` gives it."""
        return self.left << 32 | self.right


class Merge(NamedTuple):
    pair: Pair
    score: float
    absorbed: Array
    """The positions of the tokens that it takes into their left neighbours."""


class Floor(NamedTuple):
    """How often, with its weights, and in how many documents a token must occur."""

    places: int = 2
    uses: float = 0
    documents: int = 1


class WeightedStream(NamedTuple):
    stream: TokenStream
    weights: Array
    """For each document, in whole numbers."""
    floor: Floor


class Merger:
    """A pair's score only falls as others merge, so it is brought up to date when it is on top."""

    def __init__(self, evidence: WeightedStream, first_id: int) -> None:
        stream, self._weights, self._floor = evidence
        self._ids, self._documents = stream.ids.copy(), stream.documents
        self._next_id = first_id
        at, keys = joined_pairs(stream)
        self._after, self._before = np.full((2, len(self._ids)), _NONE, np.int32)
        self._after[at], self._before[at + 1] = at + 1, at
        self._heap: list[tuple[float, int, Array]] = []
        self._offer(at.astype(np.int32), keys)

    def merges(self, is_allowed: Callable[[Pair], bool]) -> Iterator[Merge]:
        """The best first. `is_allowed` is asked just before a pair gets the next ID."""
        while self._heap:
            _, key, at = heapq.heappop(self._heap)
            pair = Pair(key >> 32, key & 0xFFFFFFFF)
            at = self._still_holding(pair, at)
            apart = self._apart(at) if pair.left == pair.right and len(at) else at
            if not (score := self._score(apart)):
                continue
            if self._heap and score < -self._heap[0][0]:
                heapq.heappush(self._heap, (-score, key, at))
            elif is_allowed(pair):
                yield Merge(pair, score, self._merge(apart))

    def _offer(self, at: Array, keys: Array) -> None:
        """Each pair enters with the most that it could score."""
        order = np.argsort(keys, kind="stable")
        at, keys = at[order], keys[order]
        bounds = np.flatnonzero(np.diff(keys, prepend=_NONE, append=_NONE))
        totals = np.r_[0, np.cumsum(self._weights[self._documents[at]])]
        enough = np.flatnonzero(np.diff(bounds) >= self._floor.places)
        starts, ends = bounds[enough], bounds[enough + 1]
        columns = totals[starts] - totals[ends], keys[starts], starts, ends
        for most, key, start, end in zip(*(each.tolist() for each in columns), strict=True):
            heapq.heappush(self._heap, (most, key, at[start:end]))

    def _still_holding(self, pair: Pair, at: Array) -> Array:
        after = self._after[at]
        return np.compress(
            (self._ids[at] == pair.left) & (after != _NONE) & (self._ids[after] == pair.right), at
        )

    def _apart(self, at: Array) -> Array:
        """In a run of one token, every other place."""
        steps = np.arange(len(at))
        is_first = np.r_[True, self._after[at[:-1]] != at[1:]]
        return np.compress((steps - np.maximum.accumulate(steps * is_first)) % 2 == 0, at)

    def _score(self, at: Array) -> float:
        if len(at) < self._floor.places:
            return 0
        documents = self._documents[at]
        weights = self._weights[documents]
        firsts = weights[1:][documents[1:] != documents[:-1]]
        uses, first_uses = int(weights.sum()), int(weights[0] + firsts.sum())
        if uses < self._floor.uses or len(firsts) + 1 < self._floor.documents:
            return 0
        worth = first_uses + REPEAT * (uses - first_uses)
        return float(worth * trust(len(firsts) + 1, FIRST_DOCUMENT))

    def _merge(self, at: Array) -> Array:
        absorbed: Array = self._after[at]
        beyond = self._after[absorbed]
        self._ids[at], self._ids[absorbed], self._after[at] = self._next_id, _NONE, beyond
        self._before[beyond[beyond != _NONE]] = at[beyond != _NONE]
        self._next_id += 1
        lefts = np.union1d(self._before[at], at[beyond != _NONE])
        lefts = lefts[lefts != _NONE]
        self._offer(lefts, pair_keys(self._ids[lefts], self._ids[self._after[lefts]]))
        return absorbed
