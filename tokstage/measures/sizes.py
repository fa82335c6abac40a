"""Learns vocabularies of several sizes from a sample, and measures each on held-out text."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from tokstage.counts.counting import Census, count_documents
from tokstage.counts.sample import Sample
from tokstage.learn import learn, learner_for, with_rules
from tokstage.measures.rivals import own_rival
from tokstage.options import SHAPES, Growth, Resources
from tokstage.vocabulary import Vocabulary

_HELD_OUT = 10  # one passage in so many
_FACTORS = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4)
_USUAL_GROWTH = 4000  # of an adopted vocabulary that has not grown yet
_LARGEST = 1 << 18


class SizePoint(NamedTuple):
    vocab_size: int
    bytes_per_id: float


def size_curve(
    vocabulary: Vocabulary, rules: dict[str, Any], sample: Sample, threads: int
) -> Iterator[SizePoint]:
    """With its profile, stages and shapes, around its size, as far as the text fills it."""
    passages = [text.encode() for text in dict.fromkeys(sample.stratum(sample.size).passages)]
    if len(passages) < _HELD_OUT:
        return
    held_out = passages[::_HELD_OUT]
    del passages[::_HELD_OUT]
    base = vocabulary.at(1) if vocabulary.original else Vocabulary(vocabulary.profile)
    learned = len(vocabulary) - len(base)
    stages = vocabulary.stages if learned else None
    growth = Growth(
        vocab_size=len(vocabulary), stages=stages, byte_fallback="byte" in vocabulary.kinds
    )
    growth = with_rules(base, growth, {name: rules[name] for name in SHAPES if name in rules})
    learner = learner_for(base, growth)
    census = Census(
        base.scheme, learner.needs_sample, (), sample.size, learner.tells_documents_apart
    )
    census = replace(census, cuts_secrets=not growth.allow_secrets)
    counts = count_documents(([text] for text in passages), census, Resources(threads))
    least = len(learner.required(base, counts, growth))

    def point(grown: Vocabulary) -> SizePoint:
        ids, _ = own_rival("", grown, threads).spend(held_out)
        return SizePoint(len(grown), sum(map(len, held_out)) / max(ids, 1))

    if base.original:
        yield point(base)
    for size in (round((learned or _USUAL_GROWTH) * factor) for factor in _FACTORS):
        if least < size <= _LARGEST:
            entries = learn(
                base, counts, replace(growth, vocab_size=len(base) + size), threads
            ).entries
            if entries:
                yield point(base.extended(entries, growth.stages or base.stages))
            if len(entries) < size:
                return
