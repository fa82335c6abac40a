"""What a vocabulary would spend at other sizes, each learned afresh under the store's rules."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from tokstage.corpus.finding import find_corpus
from tokstage.corpus.reader import Progress
from tokstage.corpus.sources import Corpus
from tokstage.counts.counting import CountSpec, count_documents, count_weighted, matches, scaled
from tokstage.counts.counts import Counts, merge_counts
from tokstage.counts.sample import sample_size_for, strata_of
from tokstage.learn.learner import learn, learner_for, with_rules
from tokstage.learn.rules import Rules
from tokstage.learn.steering import is_spare
from tokstage.measures.comparing import compare_on, own_peer
from tokstage.measures.usage import MeasuredText
from tokstage.operations.request import count_spec_for
from tokstage.options import Growth, Reading, Resources
from tokstage.store.queries import Info
from tokstage.vocabulary import Vocabulary

_HELD_OUT = 10  # one passage in so many
_FACTORS = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4)
_USUAL_GROWTH = 4000  # of an adopted vocabulary that has not grown yet
_LARGEST = 1 << 18


class SizePoint(NamedTuple):
    vocab_size: int
    bytes_per_id: float


class SizeCurve(NamedTuple):
    points: list[SizePoint]
    sample_size: int
    notes: Sequence[str] = ()


def size_curve(
    vocabulary: Vocabulary,
    rules: Rules,
    train: MeasuredText,
    held_out: MeasuredText | None,
    threads: int,
    progress: Progress | None,
) -> SizeCurve:
    """With no `held_out`, a tenth of a sample of `train` is held out."""
    base = vocabulary.prefix(0) if vocabulary.profile.can_be_built else vocabulary.at(1)
    growth = Growth(
        vocab_size=len(vocabulary),
        stages=vocabulary.stages if len(vocabulary) > len(base) else None,
        byte_fallback="byte" in vocabulary.kinds,
        specials=tuple(text for text in vocabulary.spellable_specials if not is_spare(text)),
    )
    growth = with_rules(base, growth, dict(rules))
    spec, size = count_spec_for(base, growth), sample_size_for(len(vocabulary))
    spec = replace(spec, specials=(*spec.specials, *train.specials))
    if not (held_out or learner_for(base, growth).needs_sample):
        spec = replace(spec, sampled=True, sample_size=size)
    resources = Resources(threads)
    counts = count_weighted(train.corpus, growth.weight_by_glob(), spec, resources, progress)
    if not held_out:
        counts, texts = _without_a_tenth(counts, spec, resources)
        if not texts:
            return SizeCurve([], size)
        held_out = MeasuredText(find_corpus(None, Reading(), texts))
    sizes = _at_other_sizes(base, len(vocabulary) - len(base), counts, growth, threads)
    spent = compare_on(held_out, [own_peer("", each, threads) for each in sizes], progress).total
    return SizeCurve([SizePoint(e.vocab_size, e.bytes_per_id or 0) for e in spent.spending], size)


def rules_not_followed(info: Info, train: Corpus) -> Iterator[str]:
    if not info.files and info.partial_counts:
        yield "A vocabulary file holds no --weight, --deny or --token, so this curve has none."
    for glob in Growth(weights=info.rules.get("weights", ())).weight_by_glob():
        if not any(matches(glob, source) for source in train.sources):
            yield f"--weight {glob} matches no file of the training text, so this curve lacks it."


def _without_a_tenth(
    counts: Counts, spec: CountSpec, resources: Resources
) -> tuple[Counts, list[str]]:
    """The rest of the sample, counted as if it were all the text, and the passages left out."""
    strata, parts = strata_of(counts.samples), []
    distinct = list(dict.fromkeys(text for each in strata for text in each.passages))
    held = dict.fromkeys(distinct[::_HELD_OUT] if len(distinct) >= _HELD_OUT else ())
    for passages, documents, scale in strata:
        numbers = documents if spec.tells_documents_apart else range(len(passages))
        kept = (pair for pair in zip(numbers, passages, strict=True) if pair[1] not in held)
        texts = ("\n".join(text for _, text in own) for _, own in groupby(kept, lambda p: p[0]))
        found = count_documents(
            ([e.encode()] for e in texts), replace(spec, weight=scale), resources
        )
        parts.append(scaled(found, scale))
    return merge_counts(parts), list(held)


def _at_other_sizes(
    base: Vocabulary, learned: int, counts: Counts, growth: Growth, threads: int
) -> Iterator[Vocabulary]:
    """They lie around `learned` new IDs, as far as the text fills them."""
    least = len(learner_for(base, growth).required(base, counts, growth))
    filled = 0
    if len(base):
        yield base
    for size in (round((learned or _USUAL_GROWTH) * factor) for factor in _FACTORS):
        if least < size <= _LARGEST:
            sized = replace(growth, vocab_size=len(base) + size)
            entries = learn(base, counts, sized, threads).entries
            if len(entries) > filled:
                filled = len(entries)
                yield base.extended(entries, growth.stages or base.stages)
            if len(entries) < size or any(is_spare(value) for _, value in entries):
                return
