"""Extends a store: counts without a lock, then decides and writes in one turn."""

import hashlib
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tokstage.corpus.finding import find_corpus
from tokstage.corpus.reader import Reader, Receipt, content_hash
from tokstage.corpus.sources import Corpus, Paths, Source, named_format, names_of
from tokstage.counts.counting import matches
from tokstage.counts.counts import Counts, MergedTallies, merge_counts, without_units
from tokstage.counts.excluding import holding_secrets
from tokstage.counts.sample import Sample, samples_by_folder
from tokstage.errors import OptionError, StoreError
from tokstage.learn.learner import (
    Learned,
    learn,
    learner_for,
    least_words,
    with_rules,
)
from tokstage.learn.rules import rules_in_force, with_travelling_rules
from tokstage.operations.kept_corpus import KeptCorpus, changed_share, saved_shares
from tokstage.operations.redacted_text import Removal, remembered
from tokstage.operations.request import (
    EARLIER_DEFAULTS,
    NO_STAGE_3,
    Request,
    check_growth,
    count_spec_for,
    denied_but_live,
    require_documents,
    require_free_name,
    require_text,
    with_chats,
    with_corpus,
)
from tokstage.operations.results import Change, change_between
from tokstage.operations.trial_sizes import trial_sizes
from tokstage.options import Growth, Reading
from tokstage.store.state import State, opened_state
from tokstage.store.writing import Run, commit, require_format
from tokstage.threads import thread_count
from tokstage.vocabulary import Vocabulary

_MEASURED = 1 << 20
# The options that can find other text in the same bytes.
_CHOICES = ("encoding", "errors", "field", "input_format", "strip_markdown")


class Counted(NamedTuple):
    fresh: Counts
    """What is to be stored."""
    given: Counts
    """That, and the files that an earlier run counted."""
    kept: KeptCorpus | None
    folders: Mapping[str, Sequence[Sample]]
    """Samples of each top folder, to measure the savings on."""


class Decision(NamedTuple):
    vocabulary: Vocabulary
    run: Run | None
    """None if there is nothing to write."""
    change: Change


def extend(path: Path, request: Request, keep: Paths, dry_run: bool) -> Change:
    with opened_state(path) as before:
        _refuse_redacted(remembered(before.runs), request)
    fresh, repeated = _fresh_and_repeated(request.corpus, before.runs)
    counted, not_counted = _count(before, request, fresh, repeated, keep)
    receipts = counted.fresh.receipts

    with opened_state(path, write=not dry_run) as state:  # another extension may have landed
        _require_not_counted(path, receipts, state.runs[len(before.runs) :])
        if removal := remembered(state.runs):
            counted = _without(removal, counted)
        new, run, change = _decide(state, request, counted, dry_run)
        if dry_run:
            require_format(state.driver, new, len(state.vocabulary))
        elif run:
            runs = [removal.from_run(run._replace(receipts=receipts))]
            notes = {new.version.number: request.note}
            commit(state.driver, new, runs, counted.fresh, notes, onto=state)

    return replace(
        change,
        dropped=change.dropped + counted.kept.dropped if counted.kept else change.dropped,
        already_counted=not_counted,
        edited=_edited_files(fresh, receipts, before.runs),
        tokens=tuple(map(new.token, range(len(state.vocabulary), len(new)))) if dry_run else (),
    )


def _refuse_redacted(removal: Removal, request: Request) -> None:
    removal.refuse({"--name": [request.name], "--note": [request.note]})
    removal.refuse({"--token": request.growth.tokens, "--special": request.growth.specials})


def _without(removal: Removal, counted: Counted) -> Counted:
    fresh = removal.from_counts(counted.fresh)
    given = fresh if counted.given is counted.fresh else removal.from_counts(counted.given)
    return counted._replace(fresh=fresh, given=given)


def _count(
    state: State, asked: Request, fresh: Sequence[Source], repeated: Sequence[Source], keep: Paths
) -> tuple[Counted, tuple[str, ...]]:
    """Also names what an earlier run counted."""
    old = state.vocabulary
    request = with_chats(_with_stored_rules(state, asked), old)
    require_documents(request)
    _require_weighable(state, asked, repeated)
    kept = None
    if names_of(keep):
        whole = replace(request, growth=replace(request.growth, answers=False))
        chat = with_chats(whole, old).corpus.chat if asked.growth.answers else request.corpus.chat
        corpus = replace(find_corpus(keep, request.corpus.reading), chat=chat)
        spec = count_spec_for(old, whole.growth)
        kept = KeptCorpus(corpus, spec, thread_count(request.resources.threads))

    digest = request.table_digest
    is_table_old = digest and any(run.settings.get("counts") == digest for run in state.runs)
    new_table, old_table = (None, request.table) if is_table_old else (request.table, None)
    given = counts = _part_of(request, fresh, new_table).count(old)
    if repeated or old_table:
        given = merge_counts([counts, _part_of(request, repeated, old_table).count(old)])
    if not repeated and request.corpus.named:
        require_text(request, counts)
    names = [source.name for source in repeated] + (["the table of counts"] if old_table else [])
    folders = _folders(old, request, given) if old.profile.reports_savings else {}
    return Counted(counts, given, kept, folders), tuple(names)


def _folders(old: Vocabulary, request: Request, counts: Counts) -> dict[str, Sequence[Sample]]:
    """A stream cannot be read again, so it has only its sample. Answers are found only there."""
    corpus, is_answers = request.corpus, request.growth.answers
    if corpus.size is None or is_answers:
        return {"the answers" if is_answers else "all": counts.samples}
    with warnings.catch_warnings(action="ignore"):  # they were given as it was counted
        share = _MEASURED // max(len(corpus.by_top_folder()), 1)
        specials = count_spec_for(old, request.growth).specials
        samples = samples_by_folder(corpus, max(share, _MEASURED // 16), specials)
    return {folder: [sample] for folder, sample in samples.items()}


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


def _with_stored_rules(state: State, request: Request) -> Request:
    """The request with every rule that will hold. Refuses what this store cannot do."""
    old, growth = state.vocabulary, request.growth
    check_growth(old.profile, growth)
    require_free_name(old, request.name)
    if growth.rank == "new" and not (request.corpus.sources or request.table):
        raise OptionError("--rank new ranks by a new corpus. Give one, or leave the flag out.")
    if growth.answers and request.table:
        raise OptionError("--answers learns from chats alone. Leave --counts out.")
    if (growth.stages == 3 or growth.answers) and not request.corpus.sources:
        raise OptionError("Stage 3 is learned from text, not from counts. Give a corpus.")
    if (growth.stages or old.stages) < old.stages:
        raise OptionError(
            "This store has three stages, and keeps them. Use --at for an older version."
        )
    growth = with_rules(old, growth, state.rules)
    is_choosing = request.corpus.sources and growth.has_size
    if request.frequencies and not (
        is_choosing and learner_for(old, growth).weighs_costs(old, growth)
    ):
        raise OptionError(
            "--model chooses among phrases of plain text, which takes an adopted byte-level "
            "tokenizer, a corpus, a size and three stages. Leave it out."
        )
    return replace(request, growth=growth)


def _decide(state: State, asked: Request, counted: Counted, dry_run: bool) -> Decision:
    """What the extension adds. It reads the store's counts, and writes nothing."""
    old, stored = state.vocabulary, state.counts.units
    fresh, given, kept, folders = counted
    request = _with_stored_rules(state, asked)
    growth, run = _sized(state, given, request)
    evidence = given
    if growth.rank == "total":
        if not growth.allow_secrets and any(map(_counted_secrets, state.runs)):
            stored = without_units(stored, holding_secrets)
        evidence = replace(given, units=MergedTallies([stored, fresh.units]))
    threads = thread_count(request.resources.threads)

    def learn_with(growth: Growth) -> Learned:
        return learn(old, evidence, growth, threads, kept, request.frequencies)

    learned = learn_with(growth)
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
    if dry_run and asked.growth.has_size:
        change = replace(change, sizes=trial_sizes(old, new, growth, learn_with, given.samples))
    rules = rules_in_force(old.profile, [(run.action, run.settings)])
    has_new_rules = any(rules.get(name) != state.rules.get(name) for name in asked.growth.stated())
    if new is old and not (fresh.receipts or fresh.characters or has_new_rules):
        return Decision(new, None, change)
    return Decision(new, _without_room(run, new) if kept or growth.answers else run, change)


def _counted_secrets(run: Run) -> bool:
    settings = EARLIER_DEFAULTS | run.settings
    return bool(settings["allow_secrets"] and (run.receipts or "counts" in settings))


def _notes(state: State, request: Request, run: Run, new: Vocabulary) -> list[str]:
    notes = denied_but_live(state.vocabulary, request.growth)
    if not request.growth.has_size:
        notes.append(
            "No size was given, so this adds only what must have an ID, and fills any room that "
            "the last size left. To grow further, pass --add or --vocab-size."
        )
    elif run.target_size and len(new) < run.target_size:
        added = len(new) - len(state.vocabulary)
        allowed = run.target_size - len(state.vocabulary)
        notes.append(f"The text gave only {added:,} of the {allowed:,} new IDs that you allowed.")
    if new.stages == 3 and request.growth.has_size and not request.corpus.sources:
        notes.append(NO_STAGE_3)
    if state.has_partial_counts:
        notes.append("This store's counts are partial: imported tokens came without theirs.")
    if new is state.vocabulary and (request.name or request.note):
        notes.append("Nothing was added, so there is no version to take the name or note.")
    return notes


def _sized(state: State, counts: Counts, request: Request) -> tuple[Growth, Run]:
    """The growth with a size, which by default is the last one asked for, and its record."""
    old, last, growth = state.vocabulary, state.runs[-1], request.growth
    settings = request.settings(old.profile, state.rules)
    if growth.has_size:
        size = growth.vocab_size if growth.add is None else len(old) + growth.add
        return growth, Run("extend", settings, size, growth.words)
    required = learner_for(old, growth).required(old, counts, growth)
    if last.target_words is not None:
        growth = replace(growth, words=max(last.target_words, least_words(old, required)))
    elif last.target_size is not None:
        growth = replace(growth, vocab_size=max(last.target_size, len(old) + len(required)))
    return growth, last._replace(action="extend", settings=settings)


def _without_room(run: Run, vocabulary: Vocabulary) -> Run:
    """A later run with no size would fill the room with what `--keep` or `--answers` left."""
    if run.target_words is None:
        return run._replace(target_size=len(vocabulary))
    return run._replace(target_words=len(vocabulary.unit_ids))


def _fresh_and_repeated(corpus: Corpus, runs: Sequence[Run]) -> tuple[list[Source], list[Source]]:
    """The sources to count, and the files from which an earlier run took the same text."""
    earlier: defaultdict[str, list[tuple[str, Run]]] = defaultdict(list)  # by hash
    sizes = set()
    for run in runs:
        for receipt in (each for each in run.receipts if each.documents):
            earlier[receipt.sha256].append((receipt.path, run))
            sizes.add(receipt.size)
    fresh: list[Source] = []
    repeated: list[Source] = []
    settings = corpus.reading.changed()
    for source in corpus.sources:
        counted = earlier[content_hash(source)] if source.size in sizes else []
        is_repeated = any(
            _is_same_text(source, _read_as(path, run.settings), _read_as(source.name, settings))
            for path, run in counted
        )
        (repeated if is_repeated else fresh).append(source)
    return fresh, repeated


def _edited_files(
    fresh: Sequence[Source], receipts: Sequence[Receipt], runs: Sequence[Run]
) -> tuple[str, ...]:
    before = {each.path: each.sha256 for run in runs for each in run.receipts if each.documents}
    return tuple(
        source.name
        for source, receipt in zip(fresh, receipts, strict=False)
        if source.size is not None and before.get(receipt.path, receipt.sha256) != receipt.sha256
    )


def _require_not_counted(path: Path, receipts: Sequence[Receipt], meanwhile: Sequence[Run]) -> None:
    hashes = {receipt.sha256 for run in meanwhile for receipt in run.receipts}
    for receipt in receipts:
        if receipt.sha256 in hashes:
            raise StoreError(
                f"Another command has just counted {receipt.path} into {path}. "
                "Nothing changed; run this one again to add the rest."
            )


def _read_as(name: str, settings: dict[str, Any]) -> Reading:
    """How a file of this name is read, in a form that no longer depends on the name."""
    choices = {key: value for key, value in settings.items() if key in _CHOICES}
    unnamed = "auto" if "field" in choices else "text"
    choices["input_format"] = named_format(name, Reading(**choices)) or unnamed
    return Reading(**choices)


def _is_same_text(source: Source, before: Reading, now: Reading) -> bool:
    if before.errors == "strict":  # it decoded, so a new encoding is meant for other files
        now = replace(now, encoding=before.encoding)
    before, now = replace(before, errors="skip"), replace(now, errors="skip")
    return before == now or _text_hash(source, before) == _text_hash(source, now)


def _text_hash(source: Source, reading: Reading) -> bytes:
    digest = hashlib.sha256()
    corpus = Corpus((Source.named(source.name, source.size, reading),), reading)
    for document in Reader(corpus).documents():
        for block in document:
            digest.update(block)
    return digest.digest()
