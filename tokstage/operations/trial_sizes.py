"""What an extension would save at other sizes, for choosing one."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from tokstage.counts.sample import Sample
from tokstage.engine.codec import text_encoder
from tokstage.errors import OptionError
from tokstage.learn.learner import Learned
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
    strata = [(each.stratum(_MEASURED), each.weight) for each in samples if each.offered]
    if not strata or len(new) == len(old):
        return ()
    versions = {len(new): new}
    for factor in _FACTORS:
        size = int((len(new) - len(old)) * factor)
        with suppress(OptionError):  # too few for what must have an ID
            entries = learn(replace(growth, add=size, vocab_size=None, words=None)).entries
            if entries:
                versions.setdefault(len(old) + len(entries), old.extended(entries, new.stages))

    def uses_in(vocabulary: Vocabulary) -> dict[int, float]:
        """As in all of the text, whatever its weight."""
        encode, found = text_encoder(vocabulary), dict[int, float]()
        for (passages, _, scale), weight in strata:
            for id, count in Counter(id for text in passages for id in encode(text)).items():
                found[id] = found.get(id, 0) + count * scale / weight
        return found

    before, sizes = sum(uses_in(old).values()), []
    for size in sorted(versions):
        uses = uses_in(versions[size])
        trainable = sum(id >= len(old) and round(n) >= ENOUGH_USES for id, n in uses.items())
        sizes.append(TrialSize(size - len(old), 1 - sum(uses.values()) / (before or 1), trainable))
    return tuple(sizes)
