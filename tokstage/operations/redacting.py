"""Writes a new store in which the retired tokens are blanks, with no trace of their text."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tokstage.counts.counts import Tally, columns_of
from tokstage.counts.spilling import SpilledTally
from tokstage.engine.reference.records import pack_rows
from tokstage.errors import StoreError
from tokstage.operations.request import change_between
from tokstage.operations.results import Change
from tokstage.options import PRIVATE
from tokstage.store.checksums import seal
from tokstage.store.counted import stored_counts
from tokstage.store.migrate import new_store
from tokstage.store.queries import log
from tokstage.store.state import read_state
from tokstage.store.transactions import opened
from tokstage.store.writing import add_counts, append_versions, record_run
from tokstage.text.trie_regex import tries_of
from tokstage.vocabulary import Vocabulary

_NOTES = (
    "The --deny and --ignore patterns are gone too. Give them again to each extension.",
    "This cannot clean the old store, earlier exports, shards, a model's weights or git's history.",
)
_SHORTEST_TRACE = 3  # characters; fewer are in everything


def redact(path: Path, out: Path) -> Change:
    with opened(path) as source, new_store(out) as connection:
        old, runs, *_ = read_state(source, path)
        if all(map(old.is_blank, old.retired)):
            raise StoreError(f"{path} has nothing to redact. Run `tokstage db retire` first.")
        has_trace = _trace_test(old)
        new = _with_blanks(old, has_trace)
        for entry in log(source, old.version):
            note = None if entry.note and has_trace(entry.note) else entry.note
            append_versions(connection, new.at(entry.version), entry.version - 1, note)
        counts = stored_counts(source, path)
        counts = replace(counts, units=SpilledTally(_without(counts.units, has_trace)))
        add_counts(connection, counts)
        for run, receipts in runs:
            kept = [each._replace(path="") if has_trace(each.path) else each for each in receipts]
            run = run._replace(action="redact", settings=_cleaned(run.settings, has_trace))
            record_run(connection, run, new.version.number, kept)
        seal(connection, counts.units)
    blanks = f"{len(old.retired):,} retired IDs are blanks."
    return change_between(new.prefix(len(new)), new, [blanks, *_NOTES])


def _trace_test(vocabulary: Vocabulary) -> Callable[[str], bool]:
    """Whether a text holds, in any letter case, a retired token or a word that only those had."""
    live = {
        vocabulary.text(id).strip().casefold()
        for id in range(len(vocabulary))
        if id not in vocabulary.retired
    }
    texts = {text.strip().casefold() for text in vocabulary.retired_texts}
    words = {word for text in texts for word in re.findall(r"\w+", text)}
    traces = sorted(each for each in (texts | words) - live if len(each) >= _SHORTEST_TRACE)
    pattern = re.compile("|".join(tries_of(traces)) or "(?!)")

    def has_trace(text: str) -> bool:
        folded = text.strip().casefold()
        return folded not in live and (folded in texts or bool(pattern.search(folded)))

    return has_trace


def _with_blanks(old: Vocabulary, has_trace: Callable[[str], bool]) -> Vocabulary:
    """Each version keeps its number, and is still known by the fingerprint that it had."""
    entries, new = old.with_blanks(old.retired).entries(), old.prefix(0)
    for version in old.versions:
        name = None if version.name and has_trace(version.name) else version.name
        new = new.extended(entries[len(new) : version.size], version.stages, name, version.retired)
        earlier = (*version.formerly, version.fingerprint)
        formerly = tuple(each for each in earlier if each != new.version.fingerprint)
        new = new.with_version(formerly=formerly, rules=version.rules)
    return new


def _without(units: Tally, has_trace: Callable[[str], bool]) -> Iterator[bytes]:
    for columns in columns_of(units):
        if rows := [row for row in zip(*columns, strict=True) if not has_trace(row[0])]:
            yield pack_rows(rows)


def _cleaned(settings: dict[str, Any], has_trace: Callable[[str], bool]) -> dict[str, Any]:
    """A pattern can spell a name in ways that no search finds, so none is kept."""
    return {
        name: [each for each in value if not has_trace(each)] if isinstance(value, list) else value
        for name, value in settings.items()
        if name not in PRIVATE and not (isinstance(value, str) and has_trace(value))
    }
