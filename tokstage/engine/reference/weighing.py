"""What each candidate for a token saves on a text, if it alone joins or leaves the chosen ones.

The cost of a position is the number of IDs that the rest of its passage takes from there. Where
the encoding has a token start, two matches then compare by the costs at their ends.
"""

from array import array
from itertools import pairwise

from tokstage.engine.interface import Passages, Pool

_FIELDS = _FIRST_SAVINGS, _REPEAT_SAVINGS, _USES, _PLACES = range(4)


def weigh(pool: Pool, passages: Passages, /) -> bytes:
    lengths, shorter, chosen = (column.tolist() for column in pool)
    longest, ends, weights = (column.tolist() for column in passages)
    totals = array("q", [0] * (len(lengths) * len(_FIELDS)))

    def match(candidate: int) -> int:
        """Its longest prefix that is chosen."""
        while not chosen[candidate]:
            candidate = shorter[candidate]
        return candidate

    for (start, end), weight in zip(pairwise([0, *ends]), weights, strict=True):
        costs: dict[int, int] = {}
        for at in reversed(range(start, end)):
            costs[at] = 1 + costs.get(at + lengths[match(longest[at])], 0)

        savings: list[tuple[int, int]] = []
        while start < end:
            candidate = longest[start]
            while not chosen[candidate]:  # with an ID, it would be the match here
                cost_with = 1 + costs.get(start + lengths[candidate], 0)
                savings.append((candidate, costs[start] - cost_with))
                candidate = shorter[candidate]
            cost_without = 1 + costs.get(start + lengths[match(shorter[candidate])], 0)
            savings.append((candidate, cost_without - costs[start]))
            start += lengths[candidate]

        seen = set()
        for candidate, saved in savings:
            row = candidate * len(_FIELDS)
            totals[row + (_REPEAT_SAVINGS if candidate in seen else _FIRST_SAVINGS)] += (
                saved * weight
            )
            totals[row + _USES] += weight
            totals[row + _PLACES] += 0 if candidate in seen else weight
            seen.add(candidate)
    return totals.tobytes()
