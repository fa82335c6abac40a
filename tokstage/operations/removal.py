"""Takes redacted text out of tokens, counts and history, and keeps it out of what comes later."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import PurePath
from typing import Any

from tokstage.corpus.reader import Receipt
from tokstage.counts.counts import Counts, without_units
from tokstage.counts.sample import GAP
from tokstage.counts.secrets import holding_secrets
from tokstage.errors import OptionError
from tokstage.operations.recounting import Runs
from tokstage.operations.traces import Trace, Traces, traces_of
from tokstage.store.texts import REDACTED
from tokstage.store.writing import Run
from tokstage.vocabulary import Vocabulary
from tokstage.vocabulary.ancestry import blanked_by, with_blanks_throughout
from tokstage.vocabulary.rules import can_be_blanked

_HAS_CONTENT = re.compile(r"\w|[^\0-\x7f]")


@dataclass(frozen=True)
class Removal:
    """What a store must not hold."""

    traces: Traces
    patterns: Sequence[re.Pattern[str]] = ()
    passing: frozenset[Trace] = frozenset()
    """Those of the traces that the store is not to remember."""

    def __bool__(self) -> bool:
        return bool(self.traces.all or self.patterns)

    def among(self, texts: Sequence[str]) -> set[str]:
        """The texts that hold some of it."""
        ends = list(accumulate(len(text) + 1 for text in texts))
        found = {texts[bisect_right(ends, at)] for at, _ in self.traces.found_in("\0".join(texts))}
        return found | {text for text in texts if self.patterns and matches(self.patterns, text)}

    def is_in(self, text: object) -> bool:
        return isinstance(text, str) and bool(self.among([text]))

    def with_texts(
        self, texts: set[str], kept: Vocabulary, passing: Iterable[str] = ()
    ) -> "Removal":
        """As far as the tokens that stay do not hold them.

        A secret is not remembered: a hash gives a card number away, and counting cuts it out.
        """
        ids = (id for id in range(len(kept)) if not kept.is_blank(id))
        traces = traces_of(texts.union(passing), map(kept.text, ids))
        lasting = map(traces.get, texts - holding_secrets(list(texts)))
        unlasting = set(traces.values()).difference(lasting, self.traces.all)
        everything = Traces([*self.traces.all, *traces.values()])
        return Removal(everything, self.patterns, self.passing | unlasting)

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
        new = with_blanks_throughout(old, ids)
        versions = (v._replace(name=None) if self.is_in(v.name) else v for v in new.versions)
        if original := new.original:  # its config may say where it was saved
            config = original.config
            paths = [key for key in config if key.endswith(("_path", "_file"))]
            kept = {k: v for k, v in config.items() if not (k in paths and self.is_in(v))}
            original = original if kept == config else replace(original, config=kept)
        return replace(new, versions=tuple(versions), original=original)

    def from_counts(self, counts: Counts) -> Counts:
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

    def from_run(self, run: Run, receipts: Sequence[Receipt]) -> tuple[Run, list[Receipt]]:
        settings: dict[str, Any] = {
            name: [v for v in value if not self.is_in(v)] if isinstance(value, list) else value
            for name, value in run.settings.items()
            if not self.is_in(value)
        }
        paths = self.among([each.path for each in receipts])
        kept = [
            r._replace(path=self._format_of(r.path)) if r.path in paths else r for r in receipts
        ]
        return run._replace(settings=settings), kept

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


def remembered(runs: Runs) -> Removal:
    """What earlier redactions of a store removed."""
    stored = (each for run, _ in runs for each in run.settings.get(REDACTED, ()))
    return Removal(Traces(Trace(*each) for each in stored))


def texts_and_words(tokens: Iterable[str]) -> set[str]:
    """What gives these tokens away."""
    texts = {text.strip() for text in tokens if _HAS_CONTENT.search(text)}
    return {*texts, *(word for text in texts for word in re.findall(r"\w+", text))} - {""}


def reconciled(
    ours: Vocabulary, theirs: Vocabulary, removal: Removal
) -> tuple[Vocabulary, Vocabulary, Removal]:
    """Two copies, each with the other's redactions; and all that is then to be kept out."""
    in_ours, in_theirs = blanked_by(theirs, ours), blanked_by(ours, theirs)
    if in_ours:
        removal = removal.with_texts(texts_and_words(map(ours.text, in_ours)), theirs)
    if in_theirs:
        removal = removal.with_texts(texts_and_words(map(theirs.text, in_theirs)), ours)
    if not (in_ours or in_theirs or removal):
        return ours, theirs, removal
    return (
        removal.from_vocabulary(ours, in_ours),
        removal.from_vocabulary(theirs, in_theirs),
        removal,
    )
