"""Finds the long phrases that a model's answers share, such as all between two values of JSON."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from tokstage.errors import CorpusError
from tokstage.learn.pruning import Array, ranked
from tokstage.profiles.adopted.merges import StreamMaker, TokenStream, WeightedStream
from tokstage.profiles.adopted.phrases import (
    NO_CANDIDATES,
    Candidates,
    PhraseScorer,
    Run,
    runs_in,
    texts_of,
)
from tokstage.vocabulary import LONGEST_TOKEN

LEAST_RECORDS = 10
"""What so many records share is a pattern, and no one's data."""
_PATTERN = 5  # pre-tokens
_LEAST_PATTERNED = 0.1  # of the pre-tokens
_CONTEXT = 3  # pre-tokens, such as a key, its colon and a quote
_MOST_RARE = 0.2  # of what follows a context, if only keys and fixed choices do
_LEAST_SAVED = 100  # IDs in the sample
_MANY, _TAKEN_PER_NEWCOMER = 48, 12  # phrases


class Chosen(NamedTuple):
    texts: list[str]
    note: str
    """Says where more IDs stop paying."""


class _LongPhraseScorer(PhraseScorer):
    def _saves_enough(self, saved: Array, uses: Array) -> Array:
        """A phrase that saves little at each use joins two choices, which the model would make
        better in turn. The less it saves, the more examples must teach it."""
        return np.asarray((saved > uses) & (saved >= _LEAST_SAVED * self._weights.min()))


def without_values(evidence: WeightedStream, maker: StreamMaker) -> WeightedStream:
    """So that no token takes in a value. Refuses answers that have no pattern.

    A value is copied from the prompt. A model that must write it and what follows as one ID makes
    far more mistakes, however common the value is.
    """
    stream, weights, floor = evidence
    if len(weights) < floor.documents:
        raise CorpusError(
            f"Only {len(weights)} different records have an answer, and a phrase must occur in "
            f"{floor.documents}. Give more chats; a model needs some hundreds."
        )
    if is_byte_level := len(stream.starts) > 0:
        pieces, records, texts = stream.pre_tokens, stream.documents[stream.starts], maker.texts
    else:  # which has no pre-tokens, so its tokens stand in
        ids, numbers = np.unique(stream.ids, return_inverse=True)
        pieces, records = np.r_[numbers + 1, 0], stream.documents
        texts = ["", *(chr(-id) if id < 0 else maker.vocabulary.text(id) for id in ids.tolist())]
    runs = runs_in(pieces, lambda run: _is_shared(run, records, floor.documents))
    shared = list(islice(runs, _PATTERN))
    is_word = np.array([any(map(str.isalpha, text)) for text in texts])[pieces]
    _require_pattern(shared, is_word, floor.documents)
    is_value = is_word & _is_free(pieces, shared[: _CONTEXT + 1])
    if is_byte_level:
        return evidence._replace(stream=stream._replace(pre_tokens=np.where(is_value, 0, pieces)))
    joins = stream.joins & ~is_value[:-1] & ~is_value[1:]
    return evidence._replace(stream=stream._replace(joins=joins))


def _is_shared(run: Run, records: Array, least: int) -> Array:
    _, numbers = np.unique(run.hashes, return_inverse=True)
    in_records = np.unique(numbers.astype(np.int64) << 32 | records[run.at]) >> 32
    return np.asarray(np.bincount(in_records)[numbers] >= least)


def _require_pattern(shared: Sequence[Run], is_word: Array, least: int) -> None:
    """Prose shares short runs too, but few that are a word between two signs, as a key is."""
    is_covered = np.zeros_like(is_word)
    for length, at, _ in shared[2:]:
        starts = at if length == _PATTERN else at[~is_word[at] & ~is_word[at + length - 1]]
        is_covered[starts[:, None] + np.arange(length)] = True
    if (share := is_covered.mean()) < _LEAST_PATTERNED:
        raise CorpusError(
            f"These answers follow no pattern: only {share:.0%} of their text is in keys or "
            f"long runs that {least} records share. Leave --answers out to learn words and "
            "short phrases."
        )


def _is_free(pieces: Array, shared: Sequence[Run]) -> Array:
    """The places where answers differ freely, as after `"city": "`. The longest shared run before
    a place decides: there, it is often followed by what few records have."""
    is_free = np.r_[False, pieces[:-1] > 0]
    for context, longer in pairwise(shared):
        _, numbers = np.unique(context.hashes, return_inverse=True)
        rare = np.bincount(numbers, ~np.isin(context.at, longer.at)) / np.bincount(numbers)
        is_free[context.at + context.length] = rare[numbers] > _MOST_RARE
    return np.asarray(is_free)


def choose_phrases(
    evidence: WeightedStream,
    maker: StreamMaker,
    room: int,
    is_allowed: Callable[[str], bool],
    kept: Iterable[TokenStream],
) -> Chosen:
    """None of them occurs in the `kept` text."""
    stream, runs = evidence.stream, _shared_runs(evidence, maker)
    candidates = _distinct(runs)
    texts = texts_of(stream, candidates, maker.texts.__getitem__)
    existing = set(maker.vocabulary.phrases)
    is_fixed = np.array([text in existing for text in texts], bool)
    # White space may be cut otherwise where it ends a text, and such a phrase would never match.
    pairs = zip(texts, candidates.lengths.tolist(), strict=True)
    is_open = np.array(
        [is_allowed(text) and len(maker.split(text)) == n for text, n in pairs], bool
    )
    for other in kept:
        for run in runs_in(other.pre_tokens, lambda run: np.isin(run.hashes, candidates.hashes)):
            is_open &= ~np.isin(candidates.hashes, run.hashes)
    entering = np.flatnonzero(is_fixed | is_open)
    scorer = _LongPhraseScorer(evidence, runs, candidates.only(entering), is_fixed[entering], ())
    records = stream.documents[stream.starts[candidates.firsts[entering]]]
    chosen = _best_in_turn(scorer, is_open[entering], records, room)
    return Chosen([texts[at] for at in entering[chosen]], _where_paying_stops(scorer, chosen, room))


def _shared_runs(evidence: WeightedStream, maker: StreamMaker) -> list[Run]:
    stream, _, floor = evidence
    records = stream.documents[stream.starts]
    sizes = np.array([len(text.encode()) for text in maker.texts])
    offsets = np.r_[0, np.cumsum(sizes[stream.pre_tokens])]

    def goes_on(run: Run) -> Array:
        fits = offsets[run.at + run.length] - offsets[run.at] <= LONGEST_TOKEN
        return np.asarray(fits & _is_shared(run, records, floor.documents))

    return list(runs_in(stream.pre_tokens, goes_on))


def _distinct(runs: Iterable[Run]) -> Candidates:
    levels = [NO_CANDIDATES]
    for length, at, hashes in runs:
        distinct, firsts = np.unique(hashes, return_index=True)
        levels.append(Candidates(distinct, at[firsts], np.full(len(distinct), length)))
    return Candidates(*map(np.concatenate, zip(*levels, strict=True)))


def _best_in_turn(scorer: PhraseScorer, is_open: Array, records: Array, room: int) -> Array:
    """Takes the best candidate, and drops any that it leaves with too little use, until none gains.

    Long candidates overlap too much to be taken many at a time. Once there are many, it takes
    several that first occur in different `records`.
    """
    chosen, is_open = np.zeros(0, np.int64), is_open.copy()
    while True:
        scores = scorer.scores(chosen)
        at_once = len(chosen) // _TAKEN_PER_NEWCOMER if len(chosen) >= _MANY else 1
        waiting = ranked(scores, np.flatnonzero(is_open & (scores > 0)))
        if len(weak := np.flatnonzero(scores[chosen] <= 0)):
            chosen = np.delete(chosen, ranked(-scores[chosen], weak, at_once))
        elif len(chosen) < room and len(waiting):
            firsts = np.sort(np.unique(records[waiting], return_index=True)[1])
            chosen = np.append(chosen, waiting[firsts[:at_once]])[:room]
            is_open[chosen] = False
        else:
            return chosen


def _where_paying_stops(scorer: PhraseScorer, chosen: Array, room: int) -> str:
    def ids_with(size: int) -> int:
        return scorer.ids_with(chosen[:size])

    none, whole = ids_with(0), ids_with(len(chosen))
    most = bisect_left(
        range(len(chosen)), True, key=lambda n: ids_with(n) <= whole + (none - whole) / 10
    )
    first = f" The first {most} give nine tenths of the saving." if most else ""
    if len(chosen) < room:
        return (
            f"More IDs stop paying here: no other phrase that is allowed would save enough.{first}"
        )
    last = 1 - whole / ids_with(room - 1)
    return f"More IDs may pay: the last phrase still saves {last:.2%} of the answers' IDs.{first}"


def overlap_a_start(texts: Iterable[str], phrases: Iterable[str]) -> Array:
    """Which texts end as a phrase starts. They would match first, and leave the rest in pieces."""
    starts = {phrase[:end] for phrase in phrases for end in range(1, len(phrase))}
    return np.array(
        [any(text[at:] in starts for at in range(1, len(text))) for text in texts], bool
    )
