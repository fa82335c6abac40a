"""Learns Stage 2 and Stage 3 together, and shares the room between them by what each saves."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tokstage.counts.counts import Counts
from tokstage.counts.sample import strata_of
from tokstage.engine import current_engine
from tokstage.engine.codec import codec_for
from tokstage.engine.interface import BARRIER, Search
from tokstage.learn.learner import Learned, Learner, Task
from tokstage.learn.pruning import (
    Array,
    Round,
    Scorer,
    Sequences,
    as_weights,
    best,
    frequent_sequences,
    prune,
)
from tokstage.learn.ranking import LONGEST_PIECE, Ranking, top_units
from tokstage.learn.steering import (
    EntryTest,
    Test,
    denial_test,
    either,
    entry_test,
    with_denied_parted,
)
from tokstage.vocabulary import LONGEST_COMPOSITION, STAGE_OF, WORD_BOUND, Entry, Vocabulary

USE = 10
"""The worth of one use of a token."""
_PIECES_PER_ID = 2
_PIECE_ROUNDS = 4
_KINDS = ("piece", "word")  # by whether they start a word
# No text holds a surrogate, so these two can stand for the IDs that are not characters.
_BOUND, _END = "\ud800", "\ud801"
# The worth of a use close to another of the same token. What recurs in one place says less
# about other text than what recurs in many.
_REPEAT = 3
_NEARBY = 768  # IDs
_COMPOSITIONS_PER_ID = 5
# A candidate must occur this many times less often than the average token would, or more.
_RARITY = 16
_COMPOSITION_ROUNDS = 3
_MOST_REPEATS = 16


def promise(values: Array, lengths: Array) -> Array:
    """A first guess at each candidate's score. Length counts by its root, since most long
    sequences save less than they seem to, once shorter ones have tokens."""
    guess: Array = values * np.sqrt(100 * (lengths - 1)).astype(np.int64)
    return guess


@dataclass(frozen=True)
class RecipePruner:
    """Scores candidates by encoding a text with them all, beside the recipes that already exist."""

    text: Array
    existing: Sequences
    first_id: int
    """Above every ID in the text and in any recipe."""
    worth: Callable[[Array, int], Array]
    """Takes the encoded text and the number of IDs; gives the worth of each ID's uses."""

    def prune(self, candidates: Sequences, size: int, rounds: int) -> tuple[Sequences, Array]:
        """The best `size` and their scores. Each round but the last drops half of the excess."""
        excess = len(candidates) - size
        sizes = [size + (excess >> n) for n in range(1, rounds) if excess >> (n - 1) > 0]
        scorer = _RecipeScorer(self, candidates)
        kept, scores = prune(scorer, np.arange(len(candidates)), map(Round, [*sizes, size]))
        kept = kept[scores[kept] > 0]
        return candidates[kept], scores[kept]

    def encoder(self, recipes: Sequences) -> Callable[[Array], Array]:
        """Replaces recipe i by the ID `first_id + i`. Of two equal recipes, the first wins."""
        ids = np.arange(self.first_id, self.first_id + len(recipes), dtype=np.uint32)
        ends = np.cumsum(recipes.lengths).astype(np.uint32)
        matcher = current_engine().matcher(recipes.flat(), ends, ids)
        return lambda text: np.frombuffer(matcher.replace(text), np.uint32)

    def scores(self, candidates: Sequences) -> Array:
        """The worth of each candidate's uses, times the IDs that a use would add without it."""
        recipes = self.existing + candidates
        encode, id_count = self.encoder(recipes), self.first_id + len(recipes)
        worth = self.worth(encode(self.text), id_count)
        own = slice(self.first_id + len(self.existing), None)

        # Without itself, a candidate would be the longest shorter match, and then the rest.
        source, starts, lengths = candidates.source, candidates.starts, candidates.lengths
        shortened = Sequences(source, starts, lengths - 1)
        matches = Sequences.between_barriers(encode(shortened.separated()))
        heads = matches.source[matches.starts].astype(np.int64)
        is_recipe = heads >= self.first_id
        covered = np.where(is_recipe, recipes.lengths[np.maximum(heads - self.first_id, 0)], 1)
        rests = Sequences(source, starts + covered, lengths - covered)
        tails = Sequences.between_barriers(encode(rests.separated()))

        # New text often differs from a candidate in one place and falls back on those parts,
        # so they are credited with one of its uses.
        credit = np.minimum(worth[own], USE)
        parts = np.concatenate([heads, tails.flat()])
        credits = np.concatenate([credit, np.repeat(credit, tails.lengths)])
        worth = worth + np.bincount(parts, credits, id_count).astype(np.int64)
        scores: Array = worth[own] * tails.lengths
        return scores


@dataclass(frozen=True)
class _RecipeScorer(Scorer):
    """What was dropped once has no score, and so never comes back."""

    pruner: RecipePruner
    candidates: Sequences

    def scores(self, kept: Array) -> Array:
        scores = np.zeros(len(self.candidates), np.int64)
        scores[kept] = self.pruner.scores(self.candidates[kept])
        return scores

    def contenders(self, ranks: Array, kept: Array) -> Array:
        return kept


class PieceLearner:
    """Tries candidates on the units that have no token, each weighted by its count."""

    def __init__(
        self, vocabulary: Vocabulary, units: Ranking, min_count: int, passes: EntryTest | None
    ) -> None:
        self._vocabulary, self._passes = vocabulary, passes
        self._min_count = max(min_count, 2)
        self._counts = np.array([*units.counts, 0], np.int64)
        self._units = self._spelled(units.entries)
        existing = self._spelled(
            (kind, text) for kind, text in vocabulary.entries() if kind in _KINDS
        )
        self.pruner = RecipePruner(self._units.source, existing, len(vocabulary), self._worth)

    def choose(self, size: int) -> tuple[Sequences, Array]:
        """Up to `size` spellings, and their scores on the whole corpus."""
        return self.pruner.prune(self._candidates(size), size, _PIECE_ROUNDS)

    def entries(self, spellings: Sequences) -> list[Entry]:
        character = self._vocabulary.text
        return [
            ("word", "".join(map(character, ids[1:])))
            if ids[0] == WORD_BOUND
            else ("piece", "".join(map(character, ids)))
            for ids in spellings.tuples()
        ]

    def _candidates(self, size: int) -> Sequences:
        """The top units, and the substrings that the rarer ones have in common."""
        units, counts = self._units, self._counts[:-1]
        weights = counts.copy()
        weights[: size // 2] = 1  # these will be tokens, and need no pieces
        weights = np.repeat(as_weights(weights), units.lengths + 1)
        search = Search(units.source, weights, LONGEST_PIECE, floor=2, stretch=1)
        substrings, totals, _ = frequent_sequences(search).shortest_first()
        starts_word = units.source[substrings.starts] == WORD_BOUND
        is_one_character = starts_word & (substrings.lengths == 2)
        substrings, totals = substrings[~is_one_character], totals[~is_one_character]
        pool = _PIECES_PER_ID * (size + len(self.pruner.existing))
        frequent = best(promise(totals - 1, substrings.lengths), pool)
        top = units[counts >= self._min_count][: _PIECES_PER_ID * size]
        return self._allowed(top + substrings[frequent])

    def _allowed(self, candidates: Sequences) -> Sequences:
        """Leaves out what does not pass, and what is one ID already, as a composition."""
        vocabulary = self._vocabulary
        composed = {
            (_KINDS[vocabulary.starts_word(id)], vocabulary.text(id))
            for id in vocabulary.composition_ids.values()
        }
        if composed:
            is_new = [each not in composed for each in self.entries(candidates)]
            candidates = candidates[np.array(is_new, bool)]
        if self._passes:
            passed = self._passes(vocabulary, self.entries(candidates))
            candidates = candidates[np.array(passed, bool)]
        return candidates

    def _worth(self, encoded: Array, id_count: int) -> Array:
        """A token's first use is worth nothing: what was seen once may never come again."""
        weights = self._counts[np.cumsum(encoded == BARRIER)]
        uses = np.bincount(encoded, weights, id_count).astype(np.int64)
        return np.where(uses >= self._min_count, USE * (uses - 1), 0)

    def _spelled(self, entries: Iterable[Entry]) -> Sequences:
        ids = np.zeros(sys.maxunicode + 1, np.uint32)
        for character, id in (self._vocabulary.char_ids | {_BOUND: WORD_BOUND}).items():
            ids[ord(character)] = id
        text = "".join(
            [(_BOUND if kind == "word" else "") + str(text) + _END for kind, text in entries]
        )
        code_points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
        return Sequences.between_barriers(ids[code_points])


class CompositionLearner:
    def __init__(self, vocabulary: Vocabulary, passages: Sequence[str], min_count: int) -> None:
        self._vocabulary = vocabulary
        self._min_count = max(min_count, 2)
        text = _lower_ids(vocabulary, passages)
        existing = Sequences.of(vocabulary.composition_ids)
        self.pruner = RecipePruner(text, existing, len(vocabulary), self._worth)

    def candidates(self, size: int, passes: EntryTest | None) -> Sequences:
        """A pool from which to choose `size` compositions."""
        text, total = self.pruner.text, size + len(self.pruner.existing)
        floor = max(self._min_count, len(text) // (_RARITY * (total + len(self._vocabulary))))
        search = Search(text, None, LONGEST_COMPOSITION, floor, _NEARBY)
        found, uses, places = frequent_sequences(search).shortest_first()
        whole = text[found.starts + found.lengths - 1] != WORD_BOUND
        found, values = found[whole], _worth_of(uses, places)[whole]
        found = found[best(promise(values, found.lengths), _COMPOSITIONS_PER_ID * total)]
        if not passes:
            return found
        entries: list[Entry] = [("composition", ids) for ids in found.tuples()]
        return found[np.array(passes(self._vocabulary, entries), bool)]

    def spelled_share(self, compositions: Sequences) -> float:
        """The share of the sample's IDs that are a lone letter or `<WORD_BOUND>`."""
        pruner, classes = self.pruner, self._vocabulary.scheme.classes()
        ids = pruner.encoder(pruner.existing + compositions)(pruner.text)
        uses = np.bincount(ids, minlength=pruner.first_id)
        chars = self._vocabulary.char_ids.items()
        letters = [id for character, id in chars if classes[ord(character)] in "WUM"]
        return float(uses[[WORD_BOUND, *letters]].sum() / max(len(ids) - uses[BARRIER], 1))

    def worth_of_a_use(self) -> Array:
        """For each lower ID, the average worth of its uses after the first, up to `USE`."""
        uses, places = self._usage(self.pruner.text, self.pruner.first_id)
        return np.where(uses > 1, _worth_of(uses, places) // np.maximum(uses - 1, 1), USE)

    def _worth(self, encoded: Array, id_count: int) -> Array:
        uses, places = self._usage(encoded, id_count)
        return np.where(uses >= self._min_count, _worth_of(uses, places), 0)

    def _usage(self, encoded: Array, id_count: int) -> tuple[Array, Array]:
        """How often each ID is used, and in how many stretches of the text."""
        uses, places = np.bincount(encoded, minlength=id_count), np.zeros(id_count, np.int64)
        step = max(_NEARBY * len(encoded) // len(self.pruner.text), 1)
        for start in range(0, len(encoded), step):
            places[encoded[start : start + step]] += 1  # once, however often an ID is there
        return uses, places


def _worth_of(uses: Array, places: Array) -> Array:
    """The first use is worth nothing: what was seen once may never come again."""
    worth: Array = USE * (places - 1) + _REPEAT * (uses - places)
    return worth


def _lower_ids(vocabulary: Vocabulary, passages: Sequence[str]) -> Array:
    """The passages as Stage 2 covers them, with a barrier for whatever cannot be a part."""
    kept = [id for id, kind in enumerate(vocabulary.kinds) if kind != "composition"]
    lower = vocabulary.prefix(0).extended(list(map(vocabulary.entries().__getitem__, kept)), 3)
    buffer, _ = codec_for(lower).encoder.encode_batch(passages, False, True)

    def as_part(id: int) -> int:
        kind = vocabulary.kinds[id]
        is_text = STAGE_OF[kind] == 2 or (kind == "char" and vocabulary.values[id] != "\0")
        return id if (is_text and id not in vocabulary.retired) or id == WORD_BOUND else BARRIER

    return np.array(list(map(as_part, kept)), np.uint32)[np.frombuffer(buffer, np.uint32)]


def _choose(task: Task) -> Learned:
    vocabulary = task.vocabulary.extended(task.required, 3)
    # `words` counts Stage 2 alone, and Stage 3 then gets as many again. Otherwise the data decides.
    is_split = task.growth.words is not None
    total = 2 * task.room if is_split else task.room
    counts, growth, passes = task.counts, task.growth, entry_test(task.growth, task.keep)
    passages = with_denied_parted(_passages(counts), growth)
    min_count, is_denied = growth.min_count, denial_test(growth)
    units = top_units(counts.units, vocabulary, total, _or_unspellable(is_denied, vocabulary))
    pieces = PieceLearner(vocabulary, units, min_count, passes)
    if not passages:
        spellings, _ = pieces.choose(task.room)
        return Learned(task.required + pieces.entries(spellings), None)

    # The sample stands for `weight` times as much text as it holds; in sixteenths.
    weight = max(16 * counts.characters.total() // max(sum(map(len, passages)), 1), 16)
    sample_min_count = -(-16 * min_count // weight)

    # First Stage 2 takes three fifths. It then gives up what scores below a composition.
    spellings, savings = pieces.choose(task.room if is_split else total * 3 // 5)
    trial = vocabulary.extended(pieces.entries(spellings), 3)
    compositions = CompositionLearner(trial, passages, sample_min_count)
    candidates = compositions.candidates(total // 2, passes)

    final = trial
    if not is_split:
        candidates, scores = compositions.pruner.prune(candidates, 2 * total, rounds=1)
        savings = savings * compositions.worth_of_a_use()[len(vocabulary) :] // USE
        winners = best(np.concatenate([savings * 16, scores * weight]), total)
        share = int(np.count_nonzero(winners < len(spellings)))
        if share < len(spellings):
            spellings, _ = pieces.pruner.prune(spellings, share, rounds=2)
            final = vocabulary.extended(pieces.entries(spellings), 3)
            candidates = _renumbered(candidates, trial, final)
            compositions = CompositionLearner(final, passages, sample_min_count)

    chosen, _ = compositions.pruner.prune(candidates, total - len(spellings), _COMPOSITION_ROUNDS)
    entries = final.entries(len(vocabulary)) + [("composition", ids) for ids in chosen.tuples()]
    return Learned(task.required + entries, compositions.spelled_share(chosen))


def _passages(counts: Counts) -> list[str]:
    """Text that is too short for its share of the sample is repeated."""
    strata = strata_of(counts.samples)
    least = min((each.scale for each in strata), default=1)
    repeats = (min(round(each.scale / least), _MOST_REPEATS) for each in strata)
    return [text for each, n in zip(strata, repeats, strict=True) for text in each.passages * n]


def _or_unspellable(is_denied: Test | None, vocabulary: Vocabulary) -> Test | None:
    """Beside bytes, a rare character may have no ID."""
    if "byte" not in vocabulary.kinds:
        return is_denied
    has_all = set(vocabulary.char_ids).issuperset
    return either(is_denied, lambda text: not has_all(text))


def _renumbered(recipes: Sequences, old: Vocabulary, new: Vocabulary) -> Sequences:
    """The recipes whose parts are all in `new`, with its IDs."""
    ids = {entry: id for id, entry in enumerate(new.entries())}
    new_ids = np.array([ids.get(entry, BARRIER) for entry in old.entries()], np.uint32)
    parts = new_ids[recipes.separated()]
    sizes = recipes.lengths + 1
    starts = np.cumsum(sizes) - sizes
    barriers = np.cumsum(parts == BARRIER)[starts + recipes.lengths]
    return Sequences(parts, starts, recipes.lengths)[np.diff(barriers, prepend=0) == 1]


LEARNER = Learner(_choose, needs_sample=True)
