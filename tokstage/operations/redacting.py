"""Writes a store anew, without the text of its retired tokens or what some patterns match."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tokstage.declaring import compiled
from tokstage.errors import StoreError
from tokstage.operations.recounting import Runs
from tokstage.operations.removal import TRACE_SETTINGS, Removal, matches, new_blanks, remembered
from tokstage.operations.request import change_between
from tokstage.operations.results import Change
from tokstage.operations.traces import Traces
from tokstage.options import PRIVATE
from tokstage.store.checksums import seal
from tokstage.store.counted import stored_counts
from tokstage.store.migrate import new_store
from tokstage.store.queries import log
from tokstage.store.state import read_state
from tokstage.store.texts import ORIGINAL, stored_texts
from tokstage.store.transactions import opened
from tokstage.store.writing import add_counts, append_versions, record_run
from tokstage.vocabulary import Vocabulary
from tokstage.vocabulary.ancestry import with_blanks_retired

if TYPE_CHECKING:
    from sqlalchemy import Connection

Patterns = Sequence[re.Pattern[str]]

LIMITS = (
    "The --deny and --ignore patterns are gone too. Give those that you still need again.",
    "This cannot clean other copies, earlier exports, shards, a model's weights or git's history.",
)


def redact(path: Path, out: Path, match: Sequence[str]) -> Change:
    with opened(path) as source, new_store(out) as connection:
        old, runs, *_ = read_state(source, path)
        asked = _patterns(match, old)
        patterns = asked + _patterns(
            (p for run, _ in runs for p in run.settings.get("match", ())), old
        )
        found = _matched(source, patterns)
        new = Removal(Traces(()), patterns).from_vocabulary(old, old.retired)
        blanked = list(map(old.text, new_blanks(old, new)))
        names = set[str]().union(*found.values())
        if not (blanked or names):
            raise _nothing_to_redact(path, match)
        removal = replace(remembered(runs), patterns=patterns).with_tokens(blanked, new, names)
        new = with_blanks_retired(removal.only_certain().from_vocabulary(new))
        _copy_without(removal, source, path, connection, new, runs)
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


def _matched(source: Connection, patterns: Patterns) -> dict[re.Pattern[str], set[str]]:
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


def take_redaction(
    source: Connection, path: Path, new: Vocabulary, removal: Removal, runs: Runs
) -> list[str]:
    """Replaces the store, which `source` has locked, since deleted rows would stay in its file."""
    with new_store(path, replace=True) as target:
        _copy_without(removal, source, path, target, new, runs)
        _require_absent(target, removal)
    return [f"The file was redacted, and now so is {path}.", *LIMITS]


def _copy_without(
    removal: Removal,
    source: Connection,
    path: Path,
    target: Connection,
    new: Vocabulary,
    runs: Runs,
) -> None:
    """`new` begins with the versions of `source`, and they keep their notes."""
    notes = {entry.version: entry.note for entry in log(source, new.version)}
    for number in (version.number for version in new.versions):
        note = None if removal.is_in(notes.get(number)) else notes.get(number)
        append_versions(target, new.at(number), number - 1, note)
    copy_history(source, path, target, new, removal, with_traces(runs, removal), "redact")


def with_traces(runs: Runs, removal: Removal) -> Runs:
    """The last run keeps them all. A pattern can spell a name in any way, so none is kept."""
    gone, kept = (*PRIVATE, "match", *TRACE_SETTINGS), []
    for number, (run, receipts) in enumerate(runs, 1):
        settings = {name: value for name, value in run.settings.items() if name not in gone}
        settings |= removal.as_settings() if number == len(runs) else {}
        kept.append((run._replace(settings=settings), receipts))
    return kept


def copy_history(
    source: Connection,
    path: Path,
    target: Connection,
    new: Vocabulary,
    removal: Removal,
    runs: Runs,
    action: str,
) -> None:
    """The counts of `source` and these runs, which ends the writing of `target`."""
    counts = stored_counts(source, path)
    counts = removal.from_counts(counts) if removal else counts
    add_counts(target, counts)
    for run, receipts in (removal.from_run(*each) for each in runs):
        record_run(target, run._replace(action=action), new.version.number, receipts)
    seal(target, counts.units)


def _require_absent(connection: Connection, removal: Removal) -> None:
    """A trace may be a common word, which the original's chat template is free to hold."""
    certain, patterns = removal.only_certain(), Removal(Traces(()), removal.patterns)
    for place, texts in stored_texts(connection):
        if found := (patterns if place == ORIGINAL else certain).among(texts):
            raise StoreError(
                f"The new store would still hold the text, in {place}: {min(found)!r:.80}. Nothing "
                "was written. Characters, an adopted tokenizer's own text and the tokens of "
                "mse-glm cannot be removed: narrow --match, or build a new store."
            )
