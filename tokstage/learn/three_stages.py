"""Learns Stage 2 and Stage 3 together, and shares the room between them by what each saves."""

from typing import NamedTuple

import numpy as np

from tokstage.counts.counts import Counts
from tokstage.counts.sample import strata_of
from tokstage.engine.interface import BARRIER
from tokstage.learn.growing import Learned, Learner, Task
from tokstage.learn.pieces import PieceLearner, top_units
from tokstage.learn.sequences import USE, Sequences, best
from tokstage.learn.stage3 import CompositionLearner
from tokstage.learn.steering import Test, denial_test, either, entry_test, with_denied_parted
from tokstage.vocabulary import Entry, Vocabulary

_ROUNDS = 3
_MOST_REPEATS = 16


class Room(NamedTuple):
    """IDs to give out. Where `stage2` is None, the data decides its share of `total`."""

    total: int
    stage2: int | None


def _choose(task: Task) -> Learned:
    # `words` counts Stage 2 alone; Stage 3 then gets as many again.
    room = Room(task.room, None) if task.growth.words is None else Room(2 * task.room, task.room)
    lower = task.vocabulary.extended(task.required, 3)
    higher, spelled_share = _higher_stages(lower, task, room)
    return Learned(task.required + higher, spelled_share)


LEARNER = Learner(_choose, needs_sample=True)


def _higher_stages(
    vocabulary: Vocabulary, task: Task, room: Room
) -> tuple[list[Entry], float | None]:
    """The new tokens, and the share of spelling if there is text to measure it on.

    `vocabulary` must already have its characters.
    """
    counts, growth, passes = task.counts, task.growth, entry_test(task.growth, task.keep)
    passages = with_denied_parted(_passages(counts), growth)
    min_count, is_denied = growth.min_count, denial_test(growth)
    units = top_units(counts.units, vocabulary, room.total, _or_unspellable(is_denied, vocabulary))
    pieces = PieceLearner(vocabulary, units, min_count, passes)
    if not passages:
        return pieces.entries(pieces.choose(room.stage2 or room.total)[0]), None

    # The sample stands for `weight` times as much text as it holds; in sixteenths.
    weight = max(16 * counts.characters.total() // max(sum(map(len, passages)), 1), 16)
    sample_min_count = -(-16 * min_count // weight)

    # First Stage 2 takes three fifths. It then gives up what scores below a composition.
    spellings, savings = pieces.choose(room.total * 3 // 5 if room.stage2 is None else room.stage2)
    draft = vocabulary.extended(pieces.entries(spellings), 3)
    compositions = CompositionLearner(draft, passages, sample_min_count)
    candidates = compositions.candidates(room.total // 2, passes)

    final = draft
    if room.stage2 is None:
        candidates, scores = compositions.narrow(candidates, 2 * room.total, rounds=1)
        savings = savings * compositions.worth_of_a_use()[len(vocabulary) :] // USE
        winners = best(np.concatenate([savings * 16, scores * weight]), room.total)
        share = int(np.count_nonzero(winners < len(spellings)))
        if share < len(spellings):
            spellings, _ = pieces.narrow(spellings, share, rounds=2)
            final = vocabulary.extended(pieces.entries(spellings), 3)
            candidates = _renumbered(candidates, draft, final)
            compositions = CompositionLearner(final, passages, sample_min_count)

    chosen, _ = compositions.narrow(candidates, room.total - len(spellings), _ROUNDS)
    entries = final.entries(len(vocabulary)) + [("composition", ids) for ids in chosen.tuples()]
    return entries, compositions.spelled_share(chosen)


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
