"""Extends a store: counts without a lock, then decides and writes in one turn."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tokstage.corpus.sources import Corpus, Paths, Source, find_corpus, names_of
from tokstage.counts.counts import Counts, merge_counts
from tokstage.counts.folders import passages_by_folder
from tokstage.counts.weighting import matches
from tokstage.errors import OptionError
from tokstage.learn import learner_for
from tokstage.operations.deciding import Counted, decide, with_stored_rules
from tokstage.operations.keeping import KeptCorpus
from tokstage.operations.recounting import edited_files, fresh_and_repeated, require_not_counted
from tokstage.operations.removal import Removal, remembered
from tokstage.operations.request import (
    Request,
    census_for,
    require_documents,
    require_text,
    with_chats,
)
from tokstage.operations.results import Change
from tokstage.store.checksums import seal
from tokstage.store.counted import stored_counts, stored_units
from tokstage.store.state import State, read_state
from tokstage.store.transactions import opened
from tokstage.store.writing import add_counts, append_versions, record_run
from tokstage.threads import thread_count

_MEASURED = 1 << 20


def extend(path: Path, request: Request, keep: Paths, dry_run: bool) -> Change:
    with opened(path) as connection:
        before = read_state(connection, path)
    _refuse_redacted(remembered(before.runs), request)
    fresh, repeated = fresh_and_repeated(request.corpus, before.runs)
    counted, not_counted = _count(before, request, fresh, repeated, keep)
    receipts = counted.fresh.receipts

    with opened(path, write=not dry_run) as connection:
        state = read_state(connection, path)  # another extension may have landed meanwhile
        require_not_counted(path, receipts, state.runs[len(before.runs) :])
        if removal := remembered(state.runs):
            counted = _without(removal, counted)
        new, run, change = decide(state, stored_counts(connection, path).units, request, counted)
        if run and not dry_run:
            append_versions(connection, new, len(state.vocabulary.versions), request.note)
            add_counts(connection, counted.fresh)
            run, sources = removal.from_run(run, receipts)
            record_run(connection, run, new.version.number, sources)
            seal(connection, stored_units(connection, path))

    return replace(
        change,
        dropped=change.dropped + counted.kept.dropped if counted.kept else change.dropped,
        already_counted=not_counted,
        edited=edited_files(fresh, receipts, before.runs),
        tokens=tuple(map(new.token, range(len(state.vocabulary), len(new)))) if dry_run else (),
    )


def _refuse_redacted(removal: Removal, request: Request) -> None:
    labels = {"--name": [request.name], "--note": [request.note]}
    removal.refuse(
        {**labels, "--token": request.growth.tokens, "--special": request.growth.specials}
    )


def _without(removal: Removal, counted: Counted) -> Counted:
    fresh = removal.from_counts(counted.fresh)
    given = fresh if counted.given is counted.fresh else removal.from_counts(counted.given)
    return counted._replace(fresh=fresh, given=given)


def _count(
    state: State, asked: Request, fresh: Sequence[Source], repeated: Sequence[Source], keep: Paths
) -> tuple[Counted, tuple[str, ...]]:
    """Also names what an earlier run counted."""
    old, request = state.vocabulary, with_chats(with_stored_rules(state, asked), state.vocabulary)
    require_documents(request)
    _require_weighable(state, asked, repeated)
    kept = None
    if names_of(keep):
        corpus, census = find_corpus(keep, request.corpus.reading), census_for(old, request.growth)
        corpus = replace(corpus, chat=request.corpus.chat)
        kept = KeptCorpus(corpus, census, thread_count(request.resources.threads))

    digest = request.settings().get("counts")
    is_table_old = digest and any(run.settings.get("counts") == digest for run, _ in state.runs)
    new_table, old_table = (None, request.table) if is_table_old else (request.table, None)
    given = counts = _part_of(request, fresh, new_table).count(old)
    if repeated or old_table:
        given = merge_counts([counts, _part_of(request, repeated, old_table).count(old)])
    if not repeated and request.corpus.named:
        require_text(request.corpus, counts)
    names = [source.name for source in repeated] + (["the table of counts"] if old_table else [])
    folders = _folders(request.corpus, given) if old.original else {}
    return Counted(counts, given, kept, folders), tuple(names)


def _folders(corpus: Corpus, counts: Counts) -> dict[str, list[str]]:
    """A stream cannot be read again, so it has only its sample."""
    if corpus.size is None:
        return {
            "all": [text for each in counts.samples for text in each.stratum(_MEASURED).passages]
        }
    with warnings.catch_warnings(action="ignore"):  # they were given as it was counted
        share = _MEASURED // max(len(corpus.by_top_folder()), 1)
        return passages_by_folder(corpus, max(share, _MEASURED // 16))


def _require_weighable(state: State, request: Request, repeated: Sequence[Source]) -> None:
    """A file that was counted before stays in the totals with the weight that it had then."""
    growth = request.growth
    if growth.rank == "new" or learner_for(state.vocabulary, growth).needs_sample:
        return
    new = [each for each in growth.weights if each not in state.rules.get("weights", ())]
    for glob in replace(growth, weights=tuple(new)).weight_by_glob():
        if counted := [source.name for source in repeated if matches(glob, source)]:
            raise OptionError(
                f"--weight {glob} cannot change the stored counts of {counted[0]}. "
                "Pass --rank new to rank by this corpus alone, or leave the weight out."
            )


def _part_of(
    request: Request, sources: Sequence[Source], table: Mapping[str, int] | None
) -> Request:
    return replace(request, corpus=replace(request.corpus, sources=tuple(sources)), table=table)
