"""Decides what an extension adds. Nothing here reads or writes a store."""

from dataclasses import replace
from typing import NamedTuple

from tokstage.corpus.reader import Receipt
from tokstage.counts.counts import Counts, MergedTallies, Tally, without_units
from tokstage.counts.secrets import holding_secrets
from tokstage.errors import OptionError
from tokstage.learn import learn, learner_for, with_rules
from tokstage.learn.growing import least_words
from tokstage.operations.keeping import KeptCorpus, changed_share, saved_shares
from tokstage.operations.request import (
    EARLIER_DEFAULTS,
    NO_STAGE_3,
    Request,
    change_between,
    check_growth,
    require_free_name,
    with_corpus,
)
from tokstage.operations.results import Change
from tokstage.operations.rules import denied_but_live, with_travelling_rules
from tokstage.options import Growth
from tokstage.store.state import State
from tokstage.store.writing import Run
from tokstage.threads import thread_count
from tokstage.vocabulary import Vocabulary


class Counted(NamedTuple):
    fresh: Counts
    """What is to be stored."""
    given: Counts
    """That, and the files that an earlier run counted."""
    kept: KeptCorpus | None
    folders: dict[str, list[str]]
    """Passages of each top folder, to measure the savings on."""


class Decision(NamedTuple):
    vocabulary: Vocabulary
    run: Run | None
    """None if there is nothing to write."""
    change: Change


def with_stored_rules(state: State, request: Request) -> Request:
    """The request with every rule that will hold. Refuses what this store cannot do."""
    old, growth = state.vocabulary, request.growth
    check_growth(old.profile, growth)
    require_free_name(old, request.name)
    if growth.rank == "new" and not (request.corpus.sources or request.table):
        raise OptionError("--rank new ranks by a new corpus. Give one, or leave the flag out.")
    if growth.stages == 3 and not request.corpus.sources:
        raise OptionError("Stage 3 is learned from text, not from counts. Give a corpus.")
    if (growth.stages or old.stages) < old.stages:
        raise OptionError(
            "This store has three stages, and keeps them. Use --at for an older version."
        )
    return replace(request, growth=with_rules(old, growth, state.rules))


def decide(state: State, stored: Tally, asked: Request, counted: Counted) -> Decision:
    """`stored` is the store's counts of units."""
    old, (fresh, given, kept, folders) = state.vocabulary, counted
    request = with_stored_rules(state, asked)
    growth, run = _sized(old, given, request, last=state.runs[-1][0])
    evidence = given
    if growth.rank == "total":
        if not growth.allow_secrets and any(_counted_secrets(*each) for each in state.runs):
            stored = without_units(stored, holding_secrets)
        evidence = replace(given, units=MergedTallies([stored, fresh.units]))
    learned = learn(old, evidence, growth, thread_count(request.resources.threads), kept)
    new = old.extended(learned.entries, growth.stages or old.stages, request.name)
    if kept:
        kept.require_unchanged(old, new)
    request.expecting.require(new.version.fingerprint)
    if new is not old:
        new = with_travelling_rules(new, run.settings)

    change = change_between(old, new, _notes(state, request, run, new))
    change = with_corpus(change, request, fresh, learned)
    change = replace(change, changed_share=changed_share(old, new, given.samples))
    if folders and new is not old:
        change = replace(change, saved_shares=saved_shares(old, new, folders))
    has_new_rules = any(
        run.settings.get(name) != state.rules.get(name)
        for name in asked.growth.stated().keys() & old.profile.remembered
    )
    if new is old and not (fresh.receipts or fresh.characters or has_new_rules):
        return Decision(new, None, change)
    return Decision(new, _without_room(run, new) if kept else run, change)


def _counted_secrets(run: Run, receipts: list[Receipt]) -> bool:
    settings = EARLIER_DEFAULTS | run.settings
    return bool(settings["allow_secrets"] and (receipts or "counts" in settings))


def _notes(state: State, request: Request, run: Run, new: Vocabulary) -> list[str]:
    notes = denied_but_live(state.vocabulary, request.growth)
    if not request.growth.has_size:
        notes.append(
            "No size was given, so this adds only what must have an ID, and fills any room that "
            "the last size left. To grow further, pass --add or --vocab-size."
        )
    elif len(new) < (run.target_size or 0):
        notes.append(f"The counts filled {len(new):,} of {run.target_size:,} IDs.")
    if new.stages == 3 and not request.corpus.sources:
        notes.append(NO_STAGE_3)
    if state.has_partial_counts:
        notes.append("This store's counts are partial: imported tokens came without theirs.")
    if new is state.vocabulary and (request.name or request.note):
        notes.append("Nothing was added, so there is no version to take the name or note.")
    return notes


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
