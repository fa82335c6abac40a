"""The sequences of IDs that recur. A longer one is sought only where a frequent one occurs."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator

from tokstage.engine.interface import BARRIER, Search


def find_sequences(search: Search, share: int, shares: int, /) -> bytes:
    ids = search.ids.tolist()
    weights = [1] * len(ids) if search.weights is None else search.weights.tolist()

    def groups(positions: list[int], length: int) -> list[list[int]]:
        """The positions, by the ID that comes `length` after each."""
        by_next = defaultdict(list)
        for position in positions:
            by_next[ids[position + length]].append(position)
        return [by_next[id] for id in sorted(by_next) if id != BARRIER]

    def longer(positions: list[int], length: int) -> Iterator[int]:
        for group in groups(positions, length) if length < search.longest else ():
            if len(group) >= search.floor:
                places = Counter(position // search.stretch for position in group)
                yield from (group[0], length + 1, sum(weights[at] for at in group), len(places))
                yield from longer(group, length + 1)

    rows, before, total = array("q"), 0, len(ids) - ids.count(BARRIER) + 1
    for group in groups(list(range(len(ids))), 0):
        if before * shares // total == share:
            rows.extend(longer(group, 1))
        before += len(group)
    return rows.tobytes()
