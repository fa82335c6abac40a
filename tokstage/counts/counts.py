"""The result of counting, in memory or spilled to disk, and how two such results merge."""

import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress

from tokstage.corpus.reader import Dropped, Receipt
from tokstage.counts.sample import Sample, merge_samples
from tokstage.engine import current_engine
from tokstage.engine.interface import Columns
from tokstage.engine.reference.counting import pack_rows
from tokstage.errors import OutputError

Tally = Iterable[bytes]
"""Blocks of records, sorted from the first to the last, with no unit twice."""


@dataclass(frozen=True)
class Counts:
    units: Tally = ()
    """Can be iterated more than once."""
    characters: Counter[str] = field(default_factory=Counter)
    receipts: tuple[Receipt, ...] = ()
    dropped: Dropped = field(default_factory=Dropped)
    samples: tuple[Sample, ...] = ()
    """One for each weight."""
    listed: Tally = ()
    """Those of the units that came from a table of counts, and so are in no sample."""
    secrets: int = 0
    """How many were cut out."""


@dataclass(frozen=True)
class MergedTallies:
    """A tally that merges others each time it is read."""

    tallies: Sequence[Tally]

    def __iter__(self) -> Iterator[bytes]:
        return merge_tallies(self.tallies)


def merge_counts(many: Sequence[Counts]) -> Counts:
    """Adds counts up, on disk if any of them are. Their order affects only the receipts'."""
    tallies = [counts.units for counts in many]
    keep = SpilledTally if any(isinstance(tally, SpilledTally) for tally in tallies) else list
    return Counts(
        units=keep(merge_tallies(tallies)),
        dropped=sum((counts.dropped for counts in many), Dropped()),
        characters=sum((counts.characters for counts in many), Counter()),
        receipts=tuple(receipt for counts in many for receipt in counts.receipts),
        samples=merge_samples(sample for counts in many for sample in counts.samples),
        listed=list(merge_tallies([counts.listed for counts in many])),
        secrets=sum(counts.secrets for counts in many),
    )


def merge_tallies(tallies: Sequence[Tally]) -> Iterator[bytes]:
    """Merges in a tree, holding a block or two of each tally at a time."""
    if len(tallies) < 2:
        yield from filter(None, tallies[0] if tallies else ())
        return
    merge = current_engine().merge_records
    half = len(tallies) // 2
    lefts, rights = merge_tallies(tallies[:half]), merge_tallies(tallies[half:])
    left, right = next(lefts, b""), next(rights, b"")
    while left and right:
        merged, left, right = merge(left, right)
        yield merged
        left, right = left or next(lefts, b""), right or next(rights, b"")
    if rest := left or right:
        yield rest
    yield from lefts
    yield from rights


def columns_of(tally: Tally) -> Iterator[Columns]:
    return map(current_engine().unpack_records, tally)


def without_units(tally: Tally, unwanted: Callable[[list[str]], Container[str]]) -> Tally:
    """`unwanted` picks from many texts at a time."""

    def blocks() -> Iterator[bytes]:
        for texts, starts, totals in columns_of(tally):
            gone = unwanted(texts)
            rows = zip(texts, starts, totals, strict=True)
            yield pack_rows(compress(rows, (text not in gone for text in texts)))

    return SpilledTally(filter(None, blocks()))


class SpilledTally:
    """On disk, in a file that has no name and so outlives no process.

    It can be read any number of times, by one thread at a time. It pickles as a list of blocks.
    """

    def __init__(self, blocks: Iterable[bytes]) -> None:
        try:
            self._file = tempfile.TemporaryFile(prefix="tokstage-")  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._sizes = [self._file.write(block) for block in blocks]
            self._file.flush()
        except OSError as error:
            raise OutputError(
                f"Cannot spill to {tempfile.gettempdir()}: {error.strerror}. "
                "Point TMPDIR to a disk with room, or raise --memory."
            ) from error

    def __iter__(self) -> Iterator[bytes]:
        offset = 0
        for size in self._sizes:
            self._file.seek(offset)
            yield self._file.read(size)
            offset += size

    def __reduce__(self) -> tuple[type[list[bytes]], tuple[list[bytes]]]:
        return list, (list(self),)
