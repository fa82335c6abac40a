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
    empty, stages = Vocabulary(vocabulary.profile), vocabulary.stages
    growth = Growth(stages=stages, byte_fallback="byte" in vocabulary.kinds)
    growth = with_rules(empty, growth, {name: rules[name] for name in SHAPES if name in rules})
    learner = learner_for(empty, growth)
    census = Census(empty.scheme, learner.needs_sample, sample_size=sample.size)
    counts = count_documents(([text] for text in passages), census, Resources(threads))
    least = len(learner.required(empty, counts, growth))
    for size in (round(len(vocabulary) * factor) for factor in _FACTORS):
        if least < size <= _LARGEST:
            entries = learn(empty, counts, replace(growth, vocab_size=size), threads).entries
            ids, _ = own_rival("", empty.extended(entries, stages), threads).spend(held_out)
            yield SizePoint(len(entries), sum(map(len, held_out)) / max(ids, 1))
            if len(entries) < size:
                return
