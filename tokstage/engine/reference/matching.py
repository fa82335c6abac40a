"""Longest match from the left, which covers spellings with Stage 2 and composes Stage 3."""

from array import array
from collections.abc import Mapping, Sequence
from itertools import pairwise

from tokstage.engine.interface import IdBuffer, Ids


class Matcher:
    """
    >>> Matcher({(1, 2): 8, (1, 2, 3): 9}).apply([1, 2, 3, 1, 2, 1])
    [9, 8, 1]
    """

    def __init__(self, recipes: Mapping[tuple[int, ...], int]) -> None:
        self._recipes = recipes
        self._prefixes = {recipe[:n] for recipe in recipes for n in range(2, len(recipe) + 1)}

    @classmethod
    def from_columns(cls, parts: IdBuffer, ends: IdBuffer, ids: IdBuffer) -> "Matcher":
        flat = parts.tolist()
        recipes: dict[tuple[int, ...], int] = {}
        for (start, end), id in zip(pairwise([0, *ends.tolist()]), ids.tolist(), strict=True):
            recipes.setdefault(tuple(flat[start:end]), id)
        return cls(recipes)

    def apply(self, ids: Sequence[int]) -> list[int]:
        replaced, start = [], 0
        while start < len(ids):
            token, end = ids[start], start + 1
            for stop in range(start + 2, len(ids) + 1):
                prefix = tuple(ids[start:stop])
                if prefix not in self._prefixes:
                    break
                if prefix in self._recipes:
                    token, end = self._recipes[prefix], stop
            replaced.append(token)
            start = end
        return replaced

    def replace(self, ids: IdBuffer, /) -> Ids:
        return memoryview(array("I", self.apply(ids.tolist())))
