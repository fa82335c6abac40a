"""Extends a store. Counting happens first, without a lock; learning and writing take one turn."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tokstage.corpus.sources import Paths, Source, find_corpus, names_of
from tokstage.counts.counts import Counts, MergedTallies, merge_counts
from tokstage.counts.weighting import matches
from tokstage.errors import OptionError
from tokstage.learn import learn, learner_for, settled
from tokstage.learn.growing import least_words
from tokstage.operations.keeping import KeptCorpus, changed_share
from tokstage.operations.recounting import edited, require_not_counted, sort_out
from tokstage.operations.request import (
    NO_STAGE_3,
    Request,
    census_for,
    change_between,
    check_growth,
    require_documents,
    require_text,
    with_corpus,
)
from tokstage.operations.results import Change
from tokstage.options import Growth
from tokstage.store.checksums import seal
from tokstage.store.counted import stored_counts, stored_runs, stored_units
from tokstage.store.loading import read_vocabulary
from tokstage.store.queries import has_partial_counts, stored_rules
from tokstage.store.transactions import Transaction, driver_of, opened
from tokstage.store.writing import Run, add_counts, append_versions, record_run
from tokstage.threads import thread_count
from tokstage.vocabulary import Vocabulary


def extend(path: Path, request: Request, keep: Paths, dry_run: bool) -> Change:
    with opened(path) as connection:
        old = read_vocabulary(driver_of(connection), path)
        earlier, rules = stored_runs(connection, path), stored_rules(connection)
    _check(old, request)
    counting = replace(request, growth=settled(old, request.growth, rules))
    require_documents(counting)
    kept = None
    if names_of(keep):
        found, threads = (
            find_corpus(keep, request.corpus.reading),
            thread_count(request.resources.threads),
        )
        kept = KeptCorpus(found, census_for(old, counting.growth), threads)
    fresh, repeated = sort_out(request.corpus, earlier)
    _require_weighable(old, request, repeated, rules)
    digest = request.settings().get("counts")
    is_table_repeated = digest and any(run.settings.get("counts") == digest for run, _ in earlier)
    new_table, old_table = (None, request.table) if is_table_repeated else (request.table, None)
    given = counts = _part_of(counting, fresh, new_table).count(old)
    if repeated or old_table:
        given = merge_counts([counts, _part_of(counting, repeated, old_table).count(old)])
    if not repeated and request.corpus.named:
        require_text(request.corpus, counts)

    with opened(path, write=not dry_run) as connection:
        require_not_counted(path, counts.receipts, stored_runs(connection, path)[len(earlier) :])
        change = _grow(connection, path, request, counts, given, kept, dry_run)
    if kept:
        change = replace(change, dropped=change.dropped + kept.dropped)
    skipped = (
        *(source.name for source in repeated),
        *(["the table of counts"] if old_table else []),
    )
    return replace(change, already_counted=skipped, edited=edited(fresh, counts.receipts, earlier))


def _grow(
    connection: Transaction,
    path: Path,
    request: Request,
    counts: Counts,
    given: Counts,
    kept: KeptCorpus | None,
    dry_run: bool,
) -> Change:
    """`counts` is to be stored; `given` also has the files that were counted before."""
    old = read_vocabulary(driver_of(connection), path)  # another extension may have landed
    _check(old, request)
    last_run, _ = stored_runs(connection, path)[-1]
    rules = stored_rules(connection)
    growth, run = _sized(
        old, given, replace(request, growth=settled(old, request.growth, rules)), last_run
    )
    has_new_rules = any(
        run.settings.get(name) != rules.get(name)
        for name in request.growth.changed().keys() & old.profile.remembered
    )
    totals = MergedTallies([stored_counts(connection, path).units, counts.units])
    evidence = replace(given, units=totals) if growth.rank == "total" else given
    learned = learn(old, evidence, growth, thread_count(request.resources.threads), kept)
    new = old.extended(learned.entries, _stages(old, request), request.name)
    if kept:
        kept.require_unchanged(old, new)
    share = changed_share(old, new, given.samples)
    if not dry_run and (new is not old or counts.receipts or counts.characters or has_new_rules):
        append_versions(connection, new, stored=len(old.versions), note=request.note)
        add_counts(connection, counts)
        recorded = _without_room(run, new) if kept else run
        record_run(connection, recorded, new.version.number, counts.receipts)
        seal(connection, stored_units(connection, path))

    notes = []
    if not request.growth.has_size:
        notes.append(
            "No size was given, so this adds only what must have an ID, and fills any room that "
            "the last size left. To grow further, pass --add or --vocab-size."
        )
    elif len(new) < (run.target_size or 0):
        notes.append(f"The counts filled {len(new):,} of {run.target_size:,} IDs.")
    if new.stages == 3 and not request.corpus.sources:
        notes.append(NO_STAGE_3)
    if has_partial_counts(connection):
        notes.append("This store's counts are partial: imported tokens came without theirs.")
    if new is old and (request.name or request.note):
        notes.append("Nothing was added, so there is no version to take the name or note.")
    change = with_corpus(change_between(old, new, notes), request, counts, learned)
    return replace(
        change,
        changed_share=share,
        tokens=tuple(map(new.token, range(len(old), len(new)))) if dry_run else (),
    )


def _stages(vocabulary: Vocabulary, request: Request) -> int:
    return request.growth.stages or vocabulary.stages


def _check(vocabulary: Vocabulary, request: Request) -> None:
    growth = request.growth
    check_growth(vocabulary.profile, growth)
    if request.name and any(version.name == request.name for version in vocabulary.versions):
        raise OptionError(f"A version is named {request.name!r} already. Choose another --name.")
    if growth.rank == "new" and not (request.corpus.sources or request.table):
        raise OptionError("--rank new ranks by a new corpus. Give one, or leave the flag out.")
    if growth.stages == 3 and not request.corpus.sources:
        raise OptionError("Stage 3 is learned from text, not from counts. Give a corpus.")
    if _stages(vocabulary, request) < vocabulary.stages:
        raise OptionError(
            "This store has three stages, and keeps them. Use --at for an older version."
        )


def _require_weighable(
    vocabulary: Vocabulary, request: Request, repeated: Sequence[Source], rules: Mapping[str, Any]
) -> None:
    """A file that was counted before stays in the totals with the weight that it had then."""
    growth = request.growth
    if growth.rank == "new" or learner_for(vocabulary, growth).needs_sample:
        return
    new = [each for each in growth.weights if each not in rules.get("weights", ())]
    for glob in replace(growth, weights=tuple(new)).weight_by_glob():
        for source in (source for source in repeated if matches(glob, source)):
            raise OptionError(
                f"--weight {glob} cannot change the stored counts of {source.name}. "
                "Pass --rank new to rank by this corpus alone, or leave the weight out."
            )


def _sized(old: Vocabulary, counts: Counts, request: Request, last: Run) -> tuple[Growth, Run]:
    """The growth with a size, which by default is the last one asked for, and its record."""
    growth = request.growth
    if growth.has_size:
        size = growth.vocab_size if growth.add is None else len(old) + growth.add
        return growth, Run("extend", request.settings(), size, growth.words)
    required = learner_for(old, growth).required(old, counts, growth)
    if last.target_words is not None:
        growth = replace(growth, words=max(last.target_words, least_words(old, required)))
    elif last.target_size is not None:
        growth = replace(growth, vocab_size=max(last.target_size, len(old) + len(required)))
    return growth, last._replace(action="extend", settings=request.settings())


def _without_room(run: Run, vocabulary: Vocabulary) -> Run:
    """A later run with no size would fill the room with what `--keep` held back."""
    if run.target_words is None:
        return run._replace(target_size=len(vocabulary))
    return run._replace(target_words=len(vocabulary.unit_ids))


def _part_of(
    request: Request, sources: Sequence[Source], table: Mapping[str, int] | None
) -> Request:
    return replace(request, corpus=replace(request.corpus, sources=tuple(sources)), table=table)
