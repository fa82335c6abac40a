"""Counts in, new tokens out. Nothing here reads a file or a store."""

from typing import NamedTuple

from tokstage.corpus.counts import Counts
from tokstage.errors import OptionError
from tokstage.learn.stage1 import stage1_entries
from tokstage.learn.stage2 import rank_units
from tokstage.options import Growth
from tokstage.vocabulary import Entry, Vocabulary


class Learned(NamedTuple):
    entries: list[Entry]
    spelled_share: float | None
    """The share of the corpus's IDs that go to spelling out what has no token."""


def learn(vocabulary: Vocabulary, counts: Counts, growth: Growth) -> Learned:
    """The tokens to append to `vocabulary`, in order. With no size, only Stage 1 grows."""
    entries = stage1_entries(vocabulary, counts.characters, growth)
    room = _room(vocabulary, len(entries), growth)
    if (growth.stages or vocabulary.stages) == 3:
        from tokstage.learn.three_stages import Room, learn_three_stages  # needs NumPy

        # `words` counts Stage 2 alone; Stage 3 then gets as many again.
        shares = Room(room, None) if growth.words is None else Room(2 * room, room)
        lower = vocabulary.extended(entries, 3)
        higher, spelled_share = learn_three_stages(lower, counts, shares, growth.min_count)
        return Learned(entries + higher, spelled_share)
    ranking = rank_units(counts.units, vocabulary, room, growth.min_count)
    return Learned(entries + ranking.entries, ranking.spelled_share)


def _room(vocabulary: Vocabulary, required: int, growth: Growth) -> int:
    """How many IDs are left for the higher stages after the `required` ones."""
    if growth.words is not None:
        flag, given, least = "--words", growth.words, len(vocabulary.unit_ids)
    elif growth.add is not None:
        flag, given, least = "--add", growth.add, required
    elif growth.vocab_size is not None:
        flag, given, least = "--vocab-size", growth.vocab_size, len(vocabulary) + required
    else:
        return 0
    if given < least:
        needs = "every special and every character needs an ID"
        if len(vocabulary) and flag != "--add":
            needs += ", and no ID is ever taken back"
        raise OptionError(f"{flag} {given} is too small: {needs}. The least is {least}.")
    return given - least
