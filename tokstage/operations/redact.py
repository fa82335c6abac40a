"""Writes a store anew, without the text of its retired tokens or what some patterns match."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tokstage.errors import StoreError
from tokstage.operations.redacted_text import (
    TRACE_SETTINGS,
    Removal,
    Traces,
    matches,
    new_blanks,
    remembered,
)
from tokstage.operations.results import Change, change_between
from tokstage.option_parsing import compiled
from tokstage.options import PRIVATE
from tokstage.store.creating import new_store
from tokstage.store.queries import ORIGINAL, log, stored_texts, texts_in_draft
from tokstage.store.state import State, opened_state
from tokstage.store.writing import Run, commit
from tokstage.vocabulary import Vocabulary
from tokstage.vocabulary.ancestry import with_blanks_retired

if TYPE_CHECKING:
    import sqlite3

    from sqlalchemy import Connection

Patterns = Sequence[re.Pattern[str]]

LIMITS = (
    "The --deny and --ignore patterns are gone too. Give those that you still need again.",
    "This cannot clean other copies, earlier exports, shards, a model's weights or git's history.",
)


def redact(path: Path, out: Path, match: Sequence[str]) -> Change:
    with opened_state(path) as source, new_store(out) as connection:
        old, runs = source.vocabulary, source.runs
        asked = _patterns(match, old)
        retired_by = [each for run in runs for each in run.settings.get("match", ())]
        patterns = asked + _patterns(retired_by, old)
        found = _matched(source.connection, patterns)
        new = Removal(Traces(()), patterns).from_vocabulary(old, old.retired)
        blanked = list(map(old.text, new_blanks(old, new)))
        names = set[str]().union(*found.values())
        if not (blanked or names):
            raise _nothing_to_redact(path, match)
        removal = replace(remembered(runs), patterns=patterns).with_tokens(blanked, new, names)
        new = with_blanks_retired(removal.only_certain().from_vocabulary(new))
        _copy_without(removal, source, connection, new, runs)
        _require_absent(connection, replace(removal, patterns=asked))

    notes = [f"{len(new.retired):,} retired IDs are blanks."]
    notes += (f"--match {p.pattern!r} matched nothing." for p in asked if not found[p])
    if any(" " in name for name in names):
        notes.append("Counts and most tokens hold one word, so also --match each word of a name.")
    went = [text for text in map(str.strip, blanked) if any(map(str.isalpha, text))]
    if staying := sorted(set(went) - removal.among(went)):
        notes.append(
            f"Warning: tokens that stay hold the text of {len(staying):,} that went, such as "
            f"{staying[0]!r}. To remove them too, pass --match."
        )
    return change_between(new.prefix(len(new)), new, [*notes, *LIMITS])


def _patterns(sources: Iterable[str], vocabulary: Vocabulary) -> list[re.Pattern[str]]:
    patterns = compiled(sources, "--match")
    if vocabulary.scheme.folds_case:  # as its tokens and counts are
        return [re.compile(each.pattern, re.IGNORECASE) for each in patterns]
    return patterns


def _matched(source: "Connection", patterns: Patterns) -> dict[re.Pattern[str], set[str]]:
    """What each matches anywhere in the store."""
    found: dict[re.Pattern[str], set[str]] = {pattern: set() for pattern in patterns}
    for _, texts in stored_texts(source) if patterns else ():
        for pattern, matched in found.items():
            matched.update(each.strip() for text in texts for each in matches([pattern], text))
            matched.discard("")
    return found


def _nothing_to_redact(path: Path, match: Sequence[str]) -> StoreError:
    if match:
        return StoreError(
            f"Nothing in {path} matches {' or '.join(map(repr, match))}. Counts and most tokens "
            "hold one word, so give each word of a name; (?i) before it ignores letter case."
        )
    return StoreError(f"{path} has nothing to redact. Pass --match, or run `tokstage db retire`.")


def take_redaction(source: State, new: Vocabulary, removal: Removal, run: Run) -> list[str]:
    """Replaces the store, which `source` has locked, since deleted rows would stay in its file."""
    with new_store(source.path, replace=True) as target:
        _copy_without(removal, source, target, new, [*source.runs, run])
        _require_absent(target, removal)
    return [f"The file was redacted, and now so is {source.path}.", *LIMITS]


def _copy_without(
    removal: Removal,
    source: State,
    target: "sqlite3.Connection",
    new: Vocabulary,
    runs: Sequence[Run],
) -> None:
    """`new` begins with the versions of `source`, and they keep their notes."""
    entries = log(source.connection, new.version)
    notes = {entry.version: entry.note for entry in entries if not removal.is_in(entry.note)}
    copies = [run.copied_by("redact", new.profile) for run in runs]
    history = list(map(removal.from_run, with_traces(copies, removal)))
    commit(target, new, history, removal.from_counts(source.counts), notes)


def with_traces(runs: Sequence[Run], removal: Removal) -> list[Run]:
    """The last run keeps them all. A pattern can spell a name in any way, so none is kept."""
    gone, kept = (*PRIVATE, "match", *TRACE_SETTINGS), []
    for number, run in enumerate(runs, 1):
        settings = {name: value for name, value in run.settings.items() if name not in gone}
        settings |= removal.as_settings() if number == len(runs) else {}
        kept.append(run._replace(settings=settings))
    return kept


def _require_absent(draft: "sqlite3.Connection", removal: Removal) -> None:
    """A trace may be a common word, which the original's chat template is free to hold."""
    certain, patterns = removal.only_certain(), Removal(Traces(()), removal.patterns)
    for place, texts in texts_in_draft(draft):
        if found := (patterns if place == ORIGINAL else certain).among(texts):
            raise StoreError(
                f"The new store would still hold the text, in {place}: {min(found)!r:.80}. Nothing "
                "was written. Characters, an adopted tokenizer's own text and the tokens of "
                "mse-glm cannot be removed: narrow --match, or build a new store."
            )
