"""What an extension would save at other sizes, for choosing one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from tokstage.counts.sample import Sample
from tokstage.engine.codec import text_encoder
from tokstage.errors import OptionError
from tokstage.learn.learner import Learned
from tokstage.operations.kept_corpus import uses_in
from tokstage.operations.results import ENOUGH_USES, TrialSize
from tokstage.options import Growth
from tokstage.vocabulary import Vocabulary

_FACTORS = 0.25, 0.5, 2
_MEASURED = 4 << 20


def trial_sizes(
    old: Vocabulary,
    new: Vocabulary,
    growth: Growth,
    learn: Callable[[Growth], Learned],
    samples: Sequence[Sample],
) -> tuple[TrialSize, ...]:
    """Each is learned anew, since a smaller one is not the start of a larger."""
    if len(new) == len(old) or not any(each.offered for each in samples):
        return ()
    versions = {len(new): new}
    for factor in _FACTORS:
        size = int((len(new) - len(old)) * factor)
        with suppress(OptionError):  # too few for what must have an ID
            entries = learn(replace(growth, add=size, vocab_size=None, words=None)).entries
            if entries:
                versions.setdefault(len(old) + len(entries), old.extended(entries, new.stages))

    before, sizes = sum(uses_in(text_encoder(old), samples, _MEASURED).values()), []
    for size in sorted(versions):
        uses = uses_in(text_encoder(versions[size]), samples, _MEASURED)
        trainable = sum(id >= len(old) and round(n) >= ENOUGH_USES for id, n in uses.items())
        sizes.append(TrialSize(size - len(old), 1 - sum(uses.values()) / (before or 1), trainable))
    return tuple(sizes)
