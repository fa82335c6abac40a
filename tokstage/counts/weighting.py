"""Counts some files as more or less than they are."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from tokstage.corpus.reader import Progress, progress_after
from tokstage.corpus.sources import Corpus, Source
from tokstage.counts.counting import Census, count_corpus
from tokstage.counts.counts import Counts, columns_of, merge_counts
from tokstage.counts.spilling import SpilledTally
from tokstage.engine.reference.records import pack_rows
from tokstage.options import Resources


def matches(glob: str, source: Source) -> bool:
    """A glob names a file, or a folder above it, by any tail of its path, in any letter case.

    >>> [matches(glob, Source("data/ZH/a.txt")) for glob in ("zh", "./data/zh/", "*.txt", "h/*")]
    [True, True, True, False]
    """
    path, pattern = (
        f"/{Path(each).as_posix().lower().strip('/')}/" for each in (source.name, glob)
    )
    return any(fnmatchcase(path, f"*{each}*") for each in (pattern, pattern.replace("/**/", "/")))


def count_weighted(
    corpus: Corpus,
    weights: Mapping[str, float],
    census: Census,
    resources: Resources,
    progress: Progress | None,
) -> Counts:
    """The files of each weight are counted apart."""
    groups: dict[float, list[int]] = {}
    for index, source in enumerate(corpus.sources):
        found = (
            weight for glob, weight in reversed(list(weights.items())) if matches(glob, source)
        )
        groups.setdefault(next(found, 1), []).append(index)
    if set(groups) <= {1}:
        return count_corpus(corpus, census, resources, progress)
    parts, done = [], 0
    for weight, indices in groups.items():
        part = replace(corpus, sources=tuple(corpus.sources[index] for index in indices))
        report = progress_after(progress, done, corpus.size)
        counts = count_corpus(part, replace(census, weight=weight), resources, report)
        parts.append(counts if weight == 1 else _scaled(counts, weight))
        done += part.size or 0
    merged, order = merge_counts(parts), [index for each in groups.values() for index in each]
    receipts = dict(zip(order, merged.receipts, strict=True))
    return replace(merged, receipts=tuple(map(receipts.__getitem__, sorted(order))))


def _scaled(counts: Counts, weight: float) -> Counts:
    def scale(count: int) -> int:
        """What occurred still has."""
        return max(round(count * weight), 1)

    blocks = (
        pack_rows(zip(texts, starts, map(scale, totals), strict=True))
        for texts, starts, totals in columns_of(counts.units)
    )
    return replace(
        counts,
        units=SpilledTally(blocks) if isinstance(counts.units, SpilledTally) else list(blocks),
        characters=Counter({text: scale(count) for text, count in counts.characters.items()}),
    )
