"""Takes redacted text out of tokens, counts and history, and keeps it out of what comes later."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import PurePath
from typing import Any, NamedTuple, Self

from tokstage.counts.counts import Counts, without_units
from tokstage.counts.excluding import holding_secrets
from tokstage.counts.sample import GAP
from tokstage.errors import OptionError
from tokstage.store.writing import Run
from tokstage.vocabulary import Vocabulary
from tokstage.vocabulary.ancestry import blanked_by, with_blanks_throughout
from tokstage.vocabulary.validation import can_be_blanked

_LONGEST = 64  # characters; a longer text is known by its start
_FACTOR = 0x9E3779B97F4A7C15
_HASH_BITS, _SIEVE_BITS = 48, 20
_CERTAIN, _GUESSED = TRACE_SETTINGS = "redacted", "redacted_words"
"""The settings of a run that hold traces."""
_HAS_CONTENT = re.compile(r"\w|[^\0-\x7f]")


class Trace(NamedTuple):
    size: int
    hash: int
    any_case: bool
    whole_word: bool


class Traces:
    """Redacted text as hashes, so that a store can keep it out without holding it.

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

        self._sizes = {trace.size for trace in traces}
        self._passes = np.zeros(1 << _SIEVE_BITS, bool)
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


@dataclass(frozen=True)
class Removal:
    """What a store must not hold."""

    traces: Traces
    patterns: Sequence[re.Pattern[str]] = ()
    passing: frozenset[Trace] = frozenset()
    """Those of the traces that the store is not to remember."""
    guesses: frozenset[Trace] = frozenset()
    """Those of a phrase's words, any of which may be the name. They are not learned here, but a
    copy that has the redaction may have learned them."""

    def __bool__(self) -> bool:
        return bool(self.traces.all or self.patterns)

    def among(self, texts: Sequence[str]) -> set[str]:
        """The texts that hold some of it."""
        ends = list(accumulate(len(text) + 1 for text in texts))
        found = {texts[bisect_right(ends, at)] for at, _ in self.traces.found_in("\0".join(texts))}
        return found | set(filter(self._matches, texts))

    def is_in(self, text: object) -> bool:
        return isinstance(text, str) and bool(self.among([text]))

    def with_tokens(self, gone: Iterable[str], kept: Vocabulary, names: Iterable[str] = ()) -> Self:
        """With these names and the text of the tokens that went, as far as none that stays has it.

        A secret is not remembered: a hash gives a card number away, and counting cuts it out.
        """
        words_of = {t.strip(): re.findall(r"\w+", t) for t in gone if _HAS_CONTENT.search(t)}
        words_of.pop("", None)
        unmatched = {text: words for text, words in words_of.items() if not self._matches(text)}
        names = {*names, *unmatched, *(words[0] for words in unmatched.values() if len(words) == 1)}
        guesses = set[str]().union(*unmatched.values())
        everything = names.union(words_of, *words_of.values())
        ids = (id for id in range(len(kept)) if not kept.is_blank(id))
        traces = traces_of(everything, map(kept.text, ids))
        secret = holding_secrets(list(everything))
        certain = {traces[text] for text in names - secret if text in traces} | self._certain
        guessed = {traces[text] for text in guesses - secret if text in traces} | self.guesses
        found = self.traces.all.union(traces.values())
        passing, guessed = found - certain - guessed, guessed - certain
        return replace(self, traces=Traces(found), passing=passing, guesses=frozenset(guessed))

    def only_lasting(self) -> Self:
        return replace(self, traces=Traces(self.traces.all - self.passing))

    def only_certain(self) -> Self:
        return replace(self, traces=Traces(self._certain))

    @property
    def _certain(self) -> frozenset[Trace]:
        return self.traces.all - self.passing - self.guesses

    def _matches(self, text: str) -> bool:
        return bool(self.patterns and matches(self.patterns, text))

    def as_settings(self) -> dict[str, list[Trace]]:
        lasting = {_CERTAIN: self._certain, _GUESSED: self.guesses}
        return {name: sorted(traces) for name, traces in lasting.items() if traces}

    def refuse(self, given: Mapping[str, Iterable[str | None]]) -> None:
        """Takes what each flag would have stored."""
        for flag, texts in given.items():
            if any(map(self.is_in, texts)):
                raise OptionError(f"{flag} holds text that was redacted. Leave that text out.")

    def from_vocabulary(self, old: Vocabulary, ids: Iterable[int] = ()) -> Vocabulary:
        """With blanks for these IDs, and for every token that holds the text and can be one."""
        texts = {id: old.text(id) for id in range(len(old)) if can_be_blanked(old, id)}
        holders = self.among(list(texts.values()))
        ids = old.with_holders([*ids, *(id for id, text in texts.items() if text in holders)])
        new = with_blanks_throughout(old, ids) if ids else old
        versions = (v._replace(name=None) if self.is_in(v.name) else v for v in new.versions)
        return replace(new, versions=tuple(versions)).without_paths(self.is_in)

    def from_counts(self, counts: Counts) -> Counts:
        if not self:
            return counts

        def cut(data: bytes) -> bytes:
            text = self.traces.cut(data.decode(errors="surrogateescape"), GAP)
            return text.encode(errors="surrogateescape")

        gone = self.among(list(counts.characters))
        return replace(
            counts,
            units=without_units(counts.units, self.among),
            listed=list(without_units(counts.listed, self.among)),
            characters=Counter({c: n for c, n in counts.characters.items() if c not in gone}),
            samples=tuple(sample.edited(cut) for sample in counts.samples),
        )

    def from_run(self, run: Run) -> Run:
        settings: dict[str, Any] = {
            name: [v for v in value if not self.is_in(v)] if isinstance(value, list) else value
            for name, value in run.settings.items()
            if not self.is_in(value)
        }
        paths = self.among([each.path for each in run.receipts])
        kept = [
            r._replace(path=self._format_of(r.path)) if r.path in paths else r for r in run.receipts
        ]
        return run._replace(settings=settings, receipts=kept)

    def _format_of(self, path: str) -> str:
        """Its ending tells how the file was read, and so whether a later run reads it alike."""
        suffixes = PurePath(path).suffixes
        endings = ("".join(suffixes[-2:]), "".join(suffixes[-1:]))
        return next((ending for ending in endings if not self.is_in(ending)), "")


def matches(patterns: Sequence[re.Pattern[str]], text: str) -> list[str]:
    """The space that a token begins with does not hide it from `^`."""
    return [
        found[0] for p in patterns for each in {text, text.strip()} for found in p.finditer(each)
    ]


def remembered(runs: Sequence[Run]) -> Removal:
    """What earlier redactions of a store removed."""
    certain, guesses = (
        frozenset(Trace(*each) for run in runs for each in run.settings.get(name, ()))
        for name in TRACE_SETTINGS
    )
    return Removal(Traces(certain | guesses), guesses=guesses)


class Reconciled(NamedTuple):
    ours: Vocabulary
    theirs: Vocabulary
    removal: Removal
    """All that is now to be kept out."""
    notes: list[str]


def reconciled(ours: Vocabulary, theirs: Vocabulary, removal: Removal) -> Reconciled:
    """Two copies, each with the other's redactions."""
    copies = [(ours, blanked_by(theirs, ours), theirs), (theirs, blanked_by(ours, theirs), ours)]
    for copy, ids, other in copies:
        removal = removal.with_tokens(map(copy.text, ids), other) if ids else removal
    clean, more = [], list[str]()
    for copy, ids, _ in copies:
        applied = removal.only_lasting() if ids else removal.only_certain()
        clean.append(applied.from_vocabulary(copy, ids) if ids or applied else copy)
        more += map(copy.text, set(new_blanks(copy, clean[-1])).difference(ids))
    notes = [
        f"{len(more):,} more tokens hold text of the redacted ones, such as {text!r}, and are "
        "blanks too."
        for text in sorted(more)[:1]
    ]
    return Reconciled(clean[0], clean[1], removal, notes)


def new_blanks(old: Vocabulary, new: Vocabulary) -> list[int]:
    return [id for id, value in enumerate(old.values) if new.values[id] != value]
