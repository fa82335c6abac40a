"""The result of counting, and how two such results merge."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from tokstage.corpus.reader import Dropped, Receipt
from tokstage.corpus.sample import Sample
from tokstage.corpus.spilling import SpilledRun
from tokstage.engine import current_engine
from tokstage.engine.interface import Columns

Run = Iterable[bytes]
"""Blocks of records, sorted from the first to the last, with no unit twice."""


@dataclass(frozen=True)
class Counts:
    units: Run = ()
    """Can be iterated more than once."""
    characters: Counter[str] = field(default_factory=Counter)
    receipts: tuple[Receipt, ...] = ()
    dropped: Dropped = field(default_factory=Dropped)
    sample: Sample = field(default_factory=Sample)


@dataclass(frozen=True)
class MergedRuns:
    """A run that merges others each time it is read."""

    runs: Sequence[Run]

    def __iter__(self) -> Iterator[bytes]:
        return merge_runs(self.runs)


def merge_counts(parts: Sequence[Counts]) -> Counts:
    """Adds counts up, on disk if any part is. Their order affects only the receipts'."""
    runs = [part.units for part in parts]
    keep = SpilledRun if any(isinstance(run, SpilledRun) for run in runs) else list
    return Counts(
        units=keep(merge_runs(runs)),
        dropped=sum((part.dropped for part in parts), Dropped()),
        characters=sum((part.characters for part in parts), Counter()),
        receipts=tuple(receipt for part in parts for receipt in part.receipts),
        sample=Sample.merged(part.sample for part in parts),
    )


def merge_runs(runs: Sequence[Run]) -> Iterator[bytes]:
    """Merges in a tree, holding a block or two of each run at a time."""
    if len(runs) < 2:
        yield from filter(None, runs[0] if runs else ())
        return
    merge = current_engine().merge_records
    lefts, rights = merge_runs(runs[: len(runs) // 2]), merge_runs(runs[len(runs) // 2 :])
    left, right = next(lefts, b""), next(rights, b"")
    while left and right:
        merged, left, right = merge(left, right)
        yield merged
        left, right = left or next(lefts, b""), right or next(rights, b"")
    if rest := left or right:
        yield rest
    yield from lefts
    yield from rights


def columns_of(run: Run) -> Iterator[Columns]:
    return map(current_engine().unpack_records, run)
