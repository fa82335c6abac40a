"""Works out how much room there is, and hands it to the profile's learner."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, NamedTuple

from tokstage.counts.counts import Counts
from tokstage.errors import OptionError
from tokstage.learn.stage1 import stage1_entries
from tokstage.options import Growth
from tokstage.vocabulary import Entry, Vocabulary


class Learned(NamedTuple):
    entries: list[Entry]
    spelled_share: float | None
    """The share of the corpus's IDs that go to spelling out what has no token."""


class Task(NamedTuple):
    vocabulary: Vocabulary
    counts: Counts
    growth: Growth
    required: list[Entry]
    room: int
    """How many IDs are left after the required ones."""
    threads: int


class Learner(NamedTuple):
    choose: Callable[[Task], Learned]
    """Gives all the new tokens in order, the required ones among them."""
    required: Callable[[Vocabulary, Counts, Growth], list[Entry]] = stage1_entries
    """The tokens that get an ID whatever the size."""
    needs_sample: bool = False
    settle: Callable[[Vocabulary, Growth, dict[str, Any]], Growth] = lambda _, growth, __: growth
    """Fills in the rules that were not given, from those that the store remembers."""


def learner_for(vocabulary: Vocabulary, growth: Growth) -> Learner:
    learner: Learner = resolve_name(vocabulary.profile.learners[growth.stages or vocabulary.stages])
    return learner


def learn(vocabulary: Vocabulary, counts: Counts, growth: Growth, threads: int = 1) -> Learned:
    """The tokens to append to `vocabulary`, in order. With no size, only the required ones."""
    learner = learner_for(vocabulary, growth)
    required = learner.required(vocabulary, counts, growth)
    room = _room(vocabulary, len(required), growth)
    return learner.choose(Task(vocabulary, counts, growth, required, room, threads))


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
