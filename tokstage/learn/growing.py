"""Works out how much room there is, and hands it to the profile's learner."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import NamedTuple

from tokstage.counts.counts import Counts
from tokstage.errors import OptionError
from tokstage.options import Growth
from tokstage.vocabulary import Entry, Vocabulary


class Learned(NamedTuple):
    entries: list[Entry]
    spelled_share: float | None
    """The share of the corpus's IDs that go to spelling out what has no token."""


Learner = Callable[[Vocabulary, Counts, Growth], Learned]


def learn(vocabulary: Vocabulary, counts: Counts, growth: Growth) -> Learned:
    """The tokens to append to `vocabulary`, in order. With no size, only Stage 1 grows."""
    learner: Learner = resolve_name(vocabulary.profile.learners[growth.stages or vocabulary.stages])
    return learner(vocabulary, counts, growth)


def room_for(vocabulary: Vocabulary, required: int, growth: Growth) -> int:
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
