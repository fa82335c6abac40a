"""The learner of `literal`: one pass of pruning on the counted units, then two on a sample."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress, filterfalse, islice
from typing import NamedTuple

import numpy as np

from tokstage.counts.counts import Counts, Tally
from tokstage.counts.sample import Stratum, strata_of
from tokstage.engine.codec import text_encoder
from tokstage.engine.interface import Ids, Slices
from tokstage.learn.learner import Learned, Learner, Task, special_entries
from tokstage.learn.pruning import Array, as_weights, best
from tokstage.learn.ranking import LONGEST_PIECE, top_units
from tokstage.learn.steering import Kept, denial_test, unfit_token, with_denied_parted
from tokstage.options import Growth
from tokstage.profiles.literal import LITERAL
from tokstage.profiles.literal.candidates import (
    END,
    Evidence,
    Selection,
    StringScorer,
    WeightedText,
    lengths_of,
    slices_of,
)
from tokstage.profiles.literal.shapes import (
    NewTokens,
    digit_groups,
    forbidden_characters,
    kind_of,
    shape_filter,
    with_shapes,
)
from tokstage.vocabulary import LONGEST_COMPOSITION, LONGEST_TOKEN, RESERVED, Entry, Vocabulary


class _Pass(NamedTuple):
    """Over the sample."""

    new: float
    """So many candidates are new, for each ID of the room."""
    at_first: float
    """And so many are kept at first."""
    rounds: int
    longest: int
    """Of the sequences that it seeks."""
    part: float
    """Of a large sample, which is enough for it."""


_PASSES = (_Pass(2.5, 1.6, 3, LONGEST_COMPOSITION, 0.5), _Pass(0.7, 1.1, 3, 4, 1))
_READ_WHOLE = 7 << 20
# Below these, each choice matters more, and takes twice the rounds to settle.
_SMALL_SAMPLE, _SMALL_ROOM = 2 << 20, 4000
_TRIED_AT_ONCE = 4096
_UNIT_ROUNDS = 3
_UNIT_BYTES = 4 << 20  # where units are whole phrases, as in Japanese, fewer are tried
_UNIT_SHARE = 0.6  # of the room, before there are compositions
_LEAST_POOL = 2000  # a small extension must still see many candidates to find the best
# A sequence must occur once in so many bytes for each ID, or it could never win one.
_BYTES_PER_USE = 50
_LEADERS = 0.9  # of the winners
_LIKELY = 1e-10  # for each ID; far below one use, since so many tokens each have that chance
_MOST_STRINGS = LITERAL.largest_size or 0  # in one pass
_WORD = re.compile(r" ?[^\W\d_]{2,}")
_MOST_KEPT_IDS = 1 << 24


def _required(vocabulary: Vocabulary, counts: Counts, growth: Growth) -> list[Entry]:
    return _required_tokens(vocabulary, growth).entries()


def _required_tokens(vocabulary: Vocabulary, growth: Growth) -> NewTokens:
    entries = special_entries(vocabulary, growth)
    if not vocabulary.versions:
        entries += [("byte", byte) for byte in range(128, 256)]
        entries += [("char", chr(byte)) for byte in range(128)]
    groups = digit_groups(growth.digits)[10:] if isinstance(growth.digits, int) else []
    tokens = NewTokens(vocabulary, entries)
    tokens.add(filterfalse(denial_test(growth) or (lambda _: False), groups))
    for text in filterfalse(tokens.has, growth.tokens):
        if len(text.encode()) > LONGEST_TOKEN:
            raise unfit_token(text, f"is over {LONGEST_TOKEN} bytes", "Part it")
        if text in (*RESERVED, *vocabulary.special_ids, *growth.specials):
            raise unfit_token(text, "is a special", "Choose another text")
        if kind_of(text) == "composition" and (growth.stages or vocabulary.stages) == 2:
            raise unfit_token(text, "is more than a word or a piece", "Pass --stages 3")
        tokens.force(text)
    return tokens


@dataclass(frozen=True)
class _Selector:
    """Chooses strings for some room."""

    fixed: list[bytes]
    characters: list[bytes]
    allowed: Callable[[Slices], list[bytes]]
    forbidden: bytes
    room: int
    min_count: int
    min_documents: int
    threads: int
    kept: Callable[[list[bytes]], list[bytes]]
    """Leaves out what would change the corpus that is to be kept."""

    @property
    def width(self) -> int:
        return max(self.room, _LEAST_POOL)

    def on_units(self, units: Evidence, size: int) -> Selection:
        """The top units, and the pieces that several have in common."""
        known = {*self.fixed, *self.characters}
        letters = [bytes([byte]) for byte in range(256)]
        pieces = units.sequences(
            letters + self.characters,
            self._usable(letters, self.characters),
            LONGEST_PIECE,
            floor=2,
        )
        candidates = self.characters + self._new(units.heaviest_first(), known, self.width)
        candidates = self.kept(candidates + self._new(pieces, known, self.width))
        scorer = StringScorer(units, self.fixed, candidates, max(self.min_count, 2))
        return scorer.prune(len(candidates), size, _UNIT_ROUNDS)

    def on_sample(self, weighted: Sequence[WeightedText], selection: Selection) -> Selection:
        """The winners so far, and the sequences of them that recur."""
        total = len(self.fixed) + self.room
        size = sum(sum(map(len, text.passages)) for text in weighted) + 1
        is_small = size < _SMALL_SAMPLE or self.room < _SMALL_ROOM
        for new, at_first, rounds, longest, part in _PASSES:
            texts = [text.first_part(max(part, _READ_WHOLE / size)) for text in weighted]
            sample = Evidence.of(texts, self.threads)
            floor = max(2, len(sample.data) // (_BYTES_PER_USE * total))
            winners, others = selection
            known = {*self.fixed, *winners}
            rest = dict.fromkeys(chain(self.characters, islice(others, self.width // 3)))
            waiting = self._new(slices_of(rest), known, len(rest))
            found = sample.sequences(
                self.fixed + winners, self._usable(self.fixed, winners), longest, floor
            )
            candidates = winners + self.kept(self._new(found, known, int(new * self.width)))
            favourites = min(int(at_first * self.room), len(candidates))
            candidates += waiting
            scorer = StringScorer(
                sample, self.fixed, candidates, self.min_count, self.min_documents
            )
            selection = scorer.prune(favourites, self.room, 2 * rounds if is_small else rounds)
            del scorer  # it holds four bytes for each of the sample's
        return selection

    def _usable(self, fixed: Sequence[bytes], learned: Sequence[bytes]) -> Array:
        """Whether each may be in a sequence."""
        usable = np.ones(len(fixed) + len(learned), bool)
        usable[: len(fixed)] = [
            each.translate(None, self.forbidden + END) == each for each in fixed
        ]
        return usable

    def _new(self, found: Slices, known: set[bytes], limit: int) -> list[bytes]:
        """The first that are allowed and not known, which they then become."""
        fresh: list[bytes] = []
        limit = max(min(limit, _MOST_STRINGS - len(known)), 0)
        for start in range(0, len(found.starts), _TRIED_AT_ONCE):
            if len(fresh) >= limit:
                break
            some = slice(start, start + _TRIED_AT_ONCE)
            allowed = self.allowed(Slices(found.data, found.starts[some], found.stops[some]))
            fresh += islice(filterfalse(known.__contains__, allowed), limit - len(fresh))
        known.update(fresh)
        return fresh


def _choose(task: Task) -> Learned:
    tokens = _required_tokens(task.vocabulary, task.growth)
    if task.room:
        _fill(tokens, task)
    return Learned(tokens.entries(), None)


def _fill(tokens: NewTokens, task: Task) -> None:
    """The sample decides. The counts fill any room that it leaves, or all if there is none."""
    vocabulary, counts, growth = task.vocabulary, task.counts, task.growth
    stages, barred = growth.stages or vocabulary.stages, _barred_characters(task)
    base = vocabulary.extended(task.required, stages)
    fixed = list(filter(None, base.for_encoding().token_bytes))
    units, forced = Evidence.of([_units(counts.units, task)], task.threads), len(tokens.added)
    seen = sorted({*counts.characters, *units.data.decode(errors="ignore")})
    known, allowed = set(fixed), shape_filter(vocabulary, growth, stages, barred)
    selector = _Selector(
        fixed,
        allowed(slices_of([data for data in map(str.encode, seen) if data not in known])),
        allowed,
        forbidden_characters(growth).encode(),
        task.room,
        growth.min_count,
        growth.min_documents or 1,
        task.threads,
        _keep_filter(task.keep, base),
    )
    if weighted := [_weighted_text(stratum, growth) for stratum in strata_of(counts.samples)]:
        if counts.listed:
            listed = _units(counts.listed, task)
            weighted.append(listed._replace(documents=[0] * len(listed.passages)))
        start = selector.on_units(units, int(task.room * _UNIT_SHARE))
        _take(tokens, selector, selector.on_sample(weighted, start))
    added = {text.encode(): None for text in tokens.added[forced:]}
    if len(added) < task.room and selector.min_documents == 1:  # counts tell no documents apart
        rest = [data for data in selector.characters if data not in added]
        selector = replace(
            selector, fixed=[*fixed, *added], characters=rest, room=task.room - len(added)
        )
        _take(tokens, selector, selector.on_units(units, selector.room))


def _keep_filter(keep: Kept | None, base: Vocabulary) -> Callable[[list[bytes]], list[bytes]]:
    """Leaves out what the kept text would use, and what more such text is likely to."""
    if not keep:
        return list
    likelihood, encode = Likelihood(keep.encoded(base), len(base)), text_encoder(base)

    def kept(texts: list[bytes]) -> list[bytes]:
        if texts:
            texts = list(compress(texts, likelihood.rates(list(map(encode, texts))) < _LIKELY))
        return list(compress(texts, keep(base, [("piece", text.decode()) for text in texts])))

    return kept


class Likelihood:
    """Of a run of IDs in more text like a corpus: by pairs, smoothed as Witten and Bell do."""

    def __init__(self, blocks: Iterable[Ids], size: int) -> None:
        """Learns from the start of `blocks`, whose IDs are below `size`."""
        held = bytearray()
        for block in blocks:
            if len(held) >= 4 * _MOST_KEPT_IDS:
                break
            held += block
        ids = np.frombuffer(held, np.uint32).astype(np.int64)
        self._size, self._uses = size, np.bincount(ids, minlength=size)
        self._pairs, self._counts = np.unique(
            np.r_[ids[:-1] * size + ids[1:], size**2], return_counts=True
        )
        self._followers = np.bincount(self._pairs[:-1] // size, minlength=size)
        leaders = np.bincount(self._pairs[:-1] % size, minlength=size)
        self._as_newcomer = leaders / max(leaders.sum(), 1)

    def rates(self, runs: Sequence[Sequence[int]]) -> Array:
        """How often each would begin at a position. One use of an ID says nothing."""
        lengths = np.fromiter(map(len, runs), np.int64)
        ids = np.array([id for run in runs for id in run], np.int64)
        before, starts = np.roll(ids, 1), np.cumsum(lengths) - lengths
        at = np.searchsorted(self._pairs, before * self._size + ids)
        seen = np.where(self._pairs[at] == before * self._size + ids, self._counts[at], 0)
        kinds = self._followers[before]
        steps = (seen + kinds * self._as_newcomer[ids]) / np.maximum(self._uses[before] + kinds, 1)
        steps[starts] = (self._uses[ids[starts]] - 1).clip(0) / max(self._uses.sum(), 1)
        rates: Array = np.multiply.reduceat(steps, starts)
        return rates


def _barred_characters(task: Task) -> set[str]:
    """Those that can get no ID."""
    growth, is_denied = task.growth, denial_test(task.growth)
    rare = {
        text
        for text, count in task.counts.characters.items()
        if count < growth.min_count or (is_denied and is_denied(text))
    }
    return rare - {*map(chr, range(128)), *task.vocabulary.char_ids, *"".join(growth.tokens)}


def _weighted_text(stratum: Stratum, growth: Growth) -> WeightedText:
    return WeightedText(
        list(map(str.encode, with_denied_parted(stratum.passages, growth))),
        stratum.scale,
        documents=stratum.documents if (growth.min_documents or 1) > 1 else None,
    )


def _units(tally: Tally, task: Task) -> WeightedText:
    """The most frequent ones."""
    text_of = task.vocabulary.scheme.token_text
    rows = top_units(tally, task.vocabulary.prefix(0), task.room, denial_test(task.growth)).rows
    texts = [text_of(text, bool(starts_word)).encode() for text, starts_word, _ in rows]
    counts = np.array([count for _, _, count in rows], np.int64)
    order, fits = best(counts), np.zeros(len(rows), bool)
    fits[order] = np.cumsum(lengths_of(texts)[order]) <= max(_UNIT_BYTES, 64 * task.room)
    return WeightedText(list(compress(texts, fits.tolist())), weights=as_weights(counts[fits]))


def _take(tokens: NewTokens, selector: _Selector, selection: Selection) -> None:
    """A phrase can win so clearly that its words lose, and then nothing spells it. If it is among
    the leaders, they get the IDs of the last winners. Otherwise the next best stands in for it."""
    winners, size = list(map(bytes.decode, selection.winners)), len(tokens.added) + selector.room
    leaders = winners[: max(int(len(winners) * _LEADERS), 1)]
    unspelled = tokens.add(leaders)
    words = dict.fromkeys(map(str.encode, _WORD.findall("\n".join(unspelled))))
    usable = set(map(bytes.decode, selector.kept(selector.allowed(slices_of(words)))))
    for text in unspelled:
        for word in sorted(filter(usable.__contains__, _WORD.findall(text)), key=len, reverse=True):
            if size - len(tokens.added) < 2 or not tokens.add([word, text]):
                break
    wanted = min(size, max(size - selector.room + len(winners), len(tokens.added)))
    rest = chain(winners[len(leaders) :], map(bytes.decode, selection.others))
    while batch := list(islice(rest, wanted - len(tokens.added))):
        tokens.add(batch)


LEARNER = Learner(_choose, _required, needs_sample=True, with_shapes=with_shapes)
