"""Builds a new store: corpus to counts, counts to tokens, tokens to rows."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from tokstage.corpus.reader import Receipt, content_hash
from tokstage.corpus.sources import Corpus, named_format
from tokstage.errors import OptionError, StoreError
from tokstage.files import remove_stale_drafts
from tokstage.learn import learn, with_rules
from tokstage.operations.request import (
    EARLIER_DEFAULTS,
    NO_STAGE_3,
    Request,
    change_between,
    check_growth,
    require_documents,
    require_text,
    with_chats,
    with_corpus,
)
from tokstage.operations.results import Change
from tokstage.operations.rules import with_travelling_rules
from tokstage.options import DEFAULT_VOCAB_SIZE, Growth
from tokstage.store.checksums import seal
from tokstage.store.counted import stored_runs
from tokstage.store.loading import read_vocabulary
from tokstage.store.migrate import new_store
from tokstage.store.transactions import driver_of, opened
from tokstage.store.writing import Run, add_counts, append_versions, record_run
from tokstage.text.profile import Profile
from tokstage.threads import thread_count
from tokstage.vocabulary import Vocabulary


def build(path: Path, profile: Profile, request: Request) -> Change:
    if profile.scheme.borrowed:
        raise OptionError("An adopted store begins with a model: run `tokstage db adopt MODEL`.")
    check_growth(profile, request.growth)
    growth = replace(request.growth, stages=request.growth.stages or profile.default_stages)
    if not growth.has_size:
        growth = replace(growth, vocab_size=DEFAULT_VOCAB_SIZE)
    empty = Vocabulary(profile)
    growth = with_rules(empty, growth, {})
    request = with_chats(replace(request, growth=growth), empty)
    require_documents(request)
    run = Run("build", request.settings(), growth.vocab_size, growth.words)
    if path.exists():
        remove_stale_drafts(path)
        return _confirm_up_to_date(path, profile, request, run)

    with new_store(path) as connection:  # first, so that a bad path fails before the long work
        counts = request.count(empty)
        require_text(request.corpus, counts)
        learned = learn(empty, counts, growth, thread_count(request.resources.threads))
        vocabulary = empty.extended(learned.entries, growth.stages or empty.stages, request.name)
        request.expecting.require(vocabulary.version.fingerprint)
        vocabulary = with_travelling_rules(vocabulary, run.settings)
        append_versions(connection, vocabulary, stored=0, note=request.note)
        add_counts(connection, counts)
        record_run(connection, run, vocabulary.version.number, counts.receipts)
        seal(connection, counts.units)
    notes = []
    if vocabulary.stages == 3 and not request.corpus.sources:
        notes.append(NO_STAGE_3)
    if len(vocabulary) < (growth.vocab_size or 0):
        notes.append(f"The corpus filled {len(vocabulary):,} of {growth.vocab_size:,} IDs.")
    change = with_corpus(change_between(empty, vocabulary, notes), request, counts, learned)
    return replace(change, notes=(*change.notes, profile.advice)) if profile.advice else change


def _confirm_up_to_date(path: Path, profile: Profile, request: Request, run: Run) -> Change:
    with opened(path) as connection:
        vocabulary = read_vocabulary(driver_of(connection), path)
        first, receipts = stored_runs(connection, path)[0]
    if vocabulary.profile != profile or not _is_same_run(first, run, request.growth):
        difference = "with other settings"
    elif not _is_same_corpus(request.corpus, receipts):
        difference = "from another corpus"
    else:
        request.expecting.require(vocabulary.versions[0].fingerprint)
        notes = [f"{path} is up to date: it was built from this corpus with these settings."]
        if "allow_secrets" not in first.settings and not request.growth.allow_secrets:
            notes.append(
                "An earlier release built it, which learned secrets and, unless asked, added no "
                "bytes. For today's defaults, build a new store."
            )
        if request.name or request.note:
            notes.append("Its version keeps the name and note that it has.")
        return change_between(vocabulary, vocabulary, notes)
    raise StoreError(
        f"{path} already exists and was built {difference}. A store is never replaced: "
        "grow it with `tokstage db extend`, or name a new one with --db."
    )


def _is_same_run(stored: Run, run: Run, growth: Growth) -> bool:
    """A command that an earlier release ran is the same command, though its defaults were not."""
    if "allow_secrets" in stored.settings:
        return stored == run
    now = {name: getattr(growth, name) for name in EARLIER_DEFAULTS}
    then = now | {name: EARLIER_DEFAULTS[name] for name in growth.given & now.keys()}
    return stored._replace(settings=then | stored.settings) == run._replace(
        settings=now | run.settings
    )


def _is_same_corpus(corpus: Corpus, receipts: list[Receipt]) -> bool:
    if corpus.size not in (None, sum(receipt.size for receipt in receipts)):
        return False
    now = [(content_hash(source), source.format) for source in corpus.sources]
    before = [(each.sha256, named_format(each.path, corpus.reading)) for each in receipts]
    return Counter(now) == Counter(before)
