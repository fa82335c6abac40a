"""Text as the vocabulary now encodes it, and the merges that save most in it."""

import heapq
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from tokstage.errors import VocabularyError
from tokstage.extras import optional_module
from tokstage.formats.tokenizer_json import TWIN
from tokstage.learn.pruning import REPEAT, Array, Sequences, trust
from tokstage.profiles.adopted.codec import AdoptedEncoder
from tokstage.profiles.adopted.original import Original
from tokstage.profiles.adopted.pipeline import Pipeline
from tokstage.profiles.adopted.vocabulary import LINE_END, AdoptedVocabulary
from tokstage.threads import map_at_once
from tokstage.vocabulary import Recipe

FIRST_DOCUMENT = 0.1
"""What `trust` counts a token's first document as."""
_NONE = -1


class TokenStream(NamedTuple):
    """Documents end to end, as columns with a row for each token."""

    ids: Array
    """A character that is spelled in bytes has one row, with its code point negated."""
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

    def __init__(
        self,
        vocabulary: AdoptedVocabulary,
        crosses_words: bool,
        threads: int,
        joins_digits: bool = False,
        joins_lines: bool = False,
    ) -> None:
        self._joins_lines = joins_lines
        self.vocabulary, self._crosses_words, self._threads = vocabulary, crosses_words, threads
        self._library = AdoptedEncoder(vocabulary.without_prefix()).library
        self.split = splitter(vocabulary.original.pipeline)
        regex = optional_module("regex", "adopt")
        # Numbers must split as the model learned them, and a NUL is a gap.
        self._is_barred = regex.compile(r"\0" if joins_digits else r"[\0\p{N}]").search
        added = [
            each["content"] for each in vocabulary.original.added.values() if not each["special"]
        ]
        self._at_added = (
            regex.compile(r"\L<texts>", texts=added).split if added else lambda text: [text]
        )
        self._numbers: defaultdict[str, int] = defaultdict(count(1).__next__)
        self.texts = [""]
        """Of the pre-tokens, by number."""
        self._rows: list[list[int]] = [[]]
        self._can_join, self._can_phrase = [False], [False]

    def encode(self, text: str) -> list[int]:
        return self._library.encode(text)

    def stream(self, passages: Sequence[str], documents: Sequence[int]) -> TokenStream:
        if self.vocabulary.original.pipeline.is_byte_level:
            return self._by_pre_tokens(passages, documents)
        return self._by_tokens(passages, documents)

    def _by_pre_tokens(self, passages: Sequence[str], documents: Sequence[int]) -> TokenStream:
        """Each distinct pre-token is encoded once."""
        number = self._numbers.__getitem__
        rows = [np.fromiter(map(number, self._with_gaps(p)), np.int32) for p in passages]
        new = list(self._numbers)[len(self.texts) - 1 :]
        self.texts += new
        self._rows += (ids or [0] for ids in map(self.encode, new))
        original = self.vocabulary.original
        for text, ids in zip(new, self._rows[len(self._can_join) :], strict=True):
            is_plain = original.added.keys().isdisjoint(ids) and not (
                self._is_barred(text) or original.lost_in(text)
            )
            self._can_join.append(is_plain)
            self._can_phrase.append(is_plain and (self._joins_lines or not LINE_END.search(text)))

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

    def _with_gaps(self, passage: str) -> Iterator[str]:
        """Its pre-tokens. A gap ends it, and stands for each added token, which is found first."""
        stretches = ([*self.split(stretch), "\0"] for stretch in self._at_added(passage))
        return chain.from_iterable(stretches)

    def _by_tokens(self, passages: Sequence[str], documents: Sequence[int]) -> TokenStream:
        rows = map_at_once(self._by_characters, passages, self._threads)
        ids, sizes = np.concatenate(rows), [row.size for row in rows]
        vocabulary, (used, places) = self.vocabulary, np.unique(ids, return_inverse=True)
        flags = np.zeros((3, len(used)), bool)
        for at, id in enumerate(used.tolist()):
            text = chr(-id) if id < 0 else vocabulary.text(id)
            is_whole = id < 0 or vocabulary.kinds[id] not in ("special", "byte")
            can_join = is_whole and not (self._is_barred(text) or id in vocabulary.original.added)
            flags[:, at] = can_join, text.startswith(" "), text.isspace()
        is_plain, starts_word, is_space = flags[:, places]
        joins = is_plain & np.roll(is_plain, -1)
        if not self._crosses_words:
            keeps_spaces = is_space & (not vocabulary.original.pipeline.splits_words)
            joins &= keeps_spaces | ~np.roll(starts_word, -1)
        joins[(np.cumsum(sizes) - 1)[np.flatnonzero(sizes)]] = False
        nothing = np.zeros(0, np.int32)
        return TokenStream(
            ids, joins, np.repeat(np.array(documents, np.int32), sizes), nothing, nothing
        )

    def _by_characters(self, passage: str) -> Array:
        """Its IDs, with one in place of the bytes of each character that could get a token."""
        ids = np.array(self.encode(passage), np.int32)
        is_kept = self._byte_values[ids] == 0
        at = np.flatnonzero(~is_kept)
        text = self._byte_values[ids[at]].tobytes().decode(errors="surrogateescape")
        widths = np.array([len(each.encode(errors="surrogateescape")) for each in text], np.int32)
        firsts = at[np.cumsum(widths) - widths]
        barred = [ord(each) for each in set(text) if each == TWIN or self._is_barred(each)]
        points = np.fromiter(map(ord, text), np.int32)
        ids[firsts] = np.where((widths == 1) | np.isin(points, barred), ids[firsts], -points)
        is_kept[firsts] = True
        return np.compress(is_kept, ids)

    @cached_property
    def _byte_values(self) -> Array:
        """For each ID, the byte of a character that it spells, or else 0."""
        values, found = (
            np.zeros(len(self.vocabulary), np.uint8),
            self.vocabulary.original.spelling_bytes,
        )
        values[list(found)] = list(found.values())
        return values


def pair_keys(left: Array, right: Array) -> Array:
    keys: Array = left.astype(np.int64) << 32 | right
    return keys


def merges_in(stream: TokenStream) -> tuple[Array, Array]:
    """The positions at which a merge could happen now, and a key for the merge at each.

    The key of a pair is from `pair_keys`. That of a character's bytes is its negative ID.
    """
    ids = stream.ids
    pairs = np.flatnonzero(stream.joins & (ids >= 0) & np.roll(ids >= 0, -1))
    characters = np.flatnonzero(ids < 0)
    return np.r_[pairs, characters], np.r_[pair_keys(ids[pairs], ids[pairs + 1]), ids[characters]]


def parts_of(key: int, original: Original) -> Recipe:
    return original.spelling_of(chr(-key)) if key < 0 else divmod(key, 1 << 32)


class Merge(NamedTuple):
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
    """A pair's score only falls as others merge, so it is brought up to date when it is on top.

    The bytes of a character merge all at once, and only then can it pair with its neighbours.
    """

    def __init__(self, evidence: WeightedStream, first_id: int) -> None:
        stream, self._weights, self._floor = evidence
        self._ids, self._documents = stream.ids.copy(), stream.documents
        self._next_id = first_id
        joined = np.flatnonzero(stream.joins)
        self._after, self._before = np.full((2, len(self._ids)), _NONE, np.int32)
        self._after[joined], self._before[joined + 1] = joined + 1, joined
        self._heap: list[tuple[float, int, Array]] = []
        at, keys = merges_in(stream)
        self._offer(at.astype(np.int32), keys)

    def merges(self, is_allowed: Callable[[int], bool]) -> Iterator[Merge]:
        """The best first. `is_allowed` is asked of each key just before it gets the next ID."""
        while self._heap:
            _, key, at = heapq.heappop(self._heap)
            apart = at
            if key >= 0:
                left, right = divmod(key, 1 << 32)
                at = self._still_holding(left, right, at)
                apart = self._apart(at) if left == right and len(at) else at
            if not (score := self._score(apart) * _ids_saved(key)):
                continue
            if self._heap and score < -self._heap[0][0]:
                heapq.heappush(self._heap, (-score, key, at))
            elif is_allowed(key):
                absorbed = at[:0] if key < 0 else self._absorb(apart)
                self._give_id(apart)
                yield Merge(score, absorbed)

    def _offer(self, at: Array, keys: Array) -> None:
        """Each merge enters with the most that it could score."""
        order = np.argsort(keys, kind="stable")
        at, keys = at[order], keys[order]
        bounds = np.flatnonzero(np.diff(keys, prepend=_NONE, append=_NONE))
        totals = np.r_[0, np.cumsum(self._weights[self._documents[at]])]
        enough = np.flatnonzero(np.diff(bounds) >= self._floor.places)
        starts, ends = bounds[enough], bounds[enough + 1]
        columns = totals[starts] - totals[ends], keys[starts], starts, ends
        for most, key, start, end in zip(*(each.tolist() for each in columns), strict=True):
            heapq.heappush(self._heap, (most * _ids_saved(key), key, at[start:end]))

    def _still_holding(self, left: int, right: int, at: Array) -> Array:
        after = self._after[at]
        return np.compress(
            (self._ids[at] == left) & (after != _NONE) & (self._ids[after] == right), at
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

    def _absorb(self, at: Array) -> Array:
        """Takes out the token after each position, and gives where those were."""
        absorbed: Array = self._after[at]
        beyond = self._after[absorbed]
        self._ids[absorbed], self._after[at] = _NONE, beyond
        self._before[beyond[beyond != _NONE]] = at[beyond != _NONE]
        return absorbed

    def _give_id(self, at: Array) -> None:
        self._ids[at] = self._next_id
        self._next_id += 1
        lefts = np.union1d(self._before[at], at[self._after[at] != _NONE])
        lefts = lefts[lefts != _NONE]
        left, right = self._ids[lefts], self._ids[self._after[lefts]]
        have_ids = (left >= 0) & (right >= 0)
        self._offer(lefts[have_ids], pair_keys(left[have_ids], right[have_ids]))


def _ids_saved(key: int) -> int:
    """At each use of a merge."""
    return len(chr(-key).encode()) - 1 if key < 0 else 1
