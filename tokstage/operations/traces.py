"""Text that was redacted, as hashes, so that a store can keep it out without holding it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

_LONGEST = 64  # characters; a longer text is known by its start
_FACTOR = 0x9E3779B97F4A7C15
_HASH_BITS, _SIEVE_BITS = 48, 20


class Trace(NamedTuple):
    size: int
    hash: int
    any_case: bool
    whole_word: bool


class Traces:
    """Finds the texts that it was made of.

    >>> traces = Traces(traces_of(["Ann", "王芳"], kept=["Annual"]).values())
    >>> traces.cut("ANN's Annual, by 王芳说", "_")
    "_'s Annual, by _说"
    """

    def __init__(self, traces: Iterable[Trace]) -> None:
        self.all = frozenset(traces)
        self._sieves = {
            any_case: _Sieve([trace for trace in self.all if trace.any_case == any_case])
            for any_case in {trace.any_case for trace in self.all}
        }

    def found_in(self, text: str) -> Iterator[tuple[int, Trace]]:
        """Each occurrence and where it starts, in no order."""
        for any_case, sieve in self._sieves.items():
            for start, size, hash in sieve.windows(_folded(text) if any_case else text):
                neighbours = text[max(start - 1, 0) : start] + text[start + size : start + size + 1]
                is_word = not any(map(str.isalpha, neighbours))
                possible = (Trace(size, hash, any_case, whole) for whole in {False, is_word})
                yield from ((start, trace) for trace in possible if trace in self.all)

    def cut(self, text: str, gap: str) -> str:
        parts, done = [], 0
        for start, trace in sorted(self.found_in(text)):
            if start >= done:
                parts.append(text[done:start])
            done = max(done, start + trace.size)
        return gap.join([*parts, text[done:]])


def traces_of(texts: Iterable[str], kept: Iterable[str]) -> dict[str, Trace]:
    """For each text, the widest trace that is in none of `kept`, if there is one."""
    choices = {
        text: [_trace(text, case, word) for word in (False, True) for case in (True, False)]
        for text in texts
    }
    trial = Traces(trace for traces in choices.values() for trace in traces)
    held = {trace for _, trace in trial.found_in("\0".join(kept))}
    free = {text: [each for each in traces if each not in held] for text, traces in choices.items()}
    return {text: traces[0] for text, traces in free.items() if traces}


def _trace(text: str, any_case: bool, whole_word: bool) -> Trace:
    start, value = text[:_LONGEST], 0
    for character in _folded(start) if any_case else start:
        value = (value + ord(character)) * _FACTOR % 2**64
    return Trace(len(start), value >> 64 - _HASH_BITS, any_case, whole_word and start == text)


def _folded(text: str) -> str:
    """In small letters, each in the place that it had."""
    return text.replace("İ", "i").lower().replace("ς", "σ")


class _Sieve:
    """Hashes every part of a text at once, and looks closer at few."""

    def __init__(self, traces: list[Trace]) -> None:
        import numpy as np

        self._sizes, self._passes = (
            {trace.size for trace in traces},
            np.zeros(1 << _SIEVE_BITS, bool),
        )
        self._passes[[trace.hash >> _HASH_BITS - _SIEVE_BITS for trace in traces]] = True

    def windows(self, text: str) -> Iterator[tuple[int, int, int]]:
        """The start, size and hash of each part of `text` that may be one of the traces."""
        import numpy as np

        points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
        values = np.zeros(len(points), np.uint64)
        for size in range(1, min(max(self._sizes), len(points)) + 1):
            values = (values[: len(points) - size + 1] + points[size - 1 :]) * np.uint64(_FACTOR)
            if size in self._sizes:
                starts = np.flatnonzero(self._passes[values >> np.uint64(64 - _SIEVE_BITS)])
                yield from (
                    (at, size, int(values[at]) >> 64 - _HASH_BITS) for at in starts.tolist()
                )
