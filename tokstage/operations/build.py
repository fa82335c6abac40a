"""Makes a new store: from a corpus, or from a pretrained model's tokenizer."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

from tokstage.corpus.reader import Receipt, content_hash
from tokstage.corpus.sources import Corpus, named_format
from tokstage.errors import OptionError, StoreError
from tokstage.files import remove_stale_drafts
from tokstage.learn.learner import learn, with_rules
from tokstage.learn.rules import with_travelling_rules
from tokstage.operations.request import (
    EARLIER_DEFAULTS,
    NO_STAGE_3,
    TEMPLATE_DIGEST,
    Request,
    check_growth,
    check_label,
    require_documents,
    require_text,
    with_chats,
    with_corpus,
)
from tokstage.operations.results import Change, change_between
from tokstage.options import DEFAULT_VOCAB_SIZE, Growth
from tokstage.profiles.registry import ADOPTER
from tokstage.store.creating import new_store
from tokstage.store.loading import load_vocabulary
from tokstage.store.writing import Run, commit
from tokstage.threads import thread_count
from tokstage.vocabulary import empty_vocabulary
from tokstage.vocabulary.profile import Profile


def build(path: Path, profile: Profile, request: Request) -> Change:
    if not profile.can_be_built:
        raise OptionError("An adopted store begins with a model: run `tokstage db adopt MODEL`.")
    check_growth(profile, request.growth)
    growth = replace(request.growth, stages=request.growth.stages or profile.default_stages)
    if not growth.has_size:
        growth = replace(growth, vocab_size=DEFAULT_VOCAB_SIZE)
    empty = empty_vocabulary(profile)
    growth = with_rules(empty, growth, {})
    request = with_chats(replace(request, growth=growth), empty)
    require_documents(request)
    run = Run("build", request.settings(profile, {}), growth.vocab_size, growth.words)
    if path.exists():
        remove_stale_drafts(path)
        return _confirm_up_to_date(path, profile, request, run)

    with new_store(path) as connection:  # first, so that a bad path fails before the long work
        counts = request.count(empty)
        require_text(request, counts)
        learned = learn(empty, counts, growth, thread_count(request.resources.threads))
        vocabulary = empty.extended(learned.entries, growth.stages or empty.stages, request.name)
        request.expecting.require(vocabulary.version.fingerprint)
        vocabulary = with_travelling_rules(vocabulary, run.settings)
        run = run._replace(receipts=counts.receipts)
        commit(connection, vocabulary, [run], counts, notes={1: request.note})
    notes = []
    if vocabulary.stages == 3 and not request.corpus.sources:
        notes.append(NO_STAGE_3)
    if len(vocabulary) < (growth.vocab_size or 0):
        filled = f"{len(vocabulary):,} of {growth.vocab_size:,}"
        notes.append(f"The corpus filled {filled} IDs. More text fills more.")
    change = with_corpus(change_between(empty, vocabulary, notes), request, counts, learned)
    return replace(change, notes=(*change.notes, profile.advice)) if profile.advice else change


def _confirm_up_to_date(path: Path, profile: Profile, request: Request, run: Run) -> Change:
    from tokstage.store.state import opened_state  # and SQLAlchemy, which a build does without

    with opened_state(path) as state:
        vocabulary, first = state.vocabulary, state.runs[0]
    if vocabulary.profile != profile or not _is_same_run(first, run, request.growth):
        difference = "with other settings"
    elif not _is_same_corpus(request.corpus, first.receipts):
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
    stored = stored._replace(receipts=())  # the corpus is compared apart
    # A template is known by its content, or where that was not recorded, by its name.
    spare = "chat_template" if TEMPLATE_DIGEST in stored.settings else TEMPLATE_DIGEST
    stored, run = (each._replace(settings=each.settings | {spare: None}) for each in (stored, run))
    if "allow_secrets" in stored.settings:
        return stored == run
    now = {name: getattr(growth, name) for name in EARLIER_DEFAULTS}
    then = now | {name: EARLIER_DEFAULTS[name] for name in growth.given & now.keys()}
    return stored._replace(settings=then | stored.settings) == run._replace(
        settings=now | run.settings
    )


def _is_same_corpus(corpus: Corpus, receipts: Sequence[Receipt]) -> bool:
    if corpus.size not in (None, sum(receipt.size for receipt in receipts)):
        return False
    now = [(content_hash(source), source.format) for source in corpus.sources]
    before = [(each.sha256, named_format(each.path, corpus.reading)) for each in receipts]
    return Counter(now) == Counter(before)


def adopt_into(path: Path, source: str, name: str | None, note: str | None) -> Change:
    check_label(name, note)
    vocabulary, notes = resolve_name(ADOPTER)(source, name)
    if not path.exists():
        with new_store(path) as connection:
            commit(connection, vocabulary, [Run("adopt", {"source": source})], notes={1: note})
        return change_between(vocabulary.prefix(0), vocabulary, notes)
    ours = load_vocabulary(path)
    if not vocabulary.is_start_of(ours):
        raise StoreError(
            f"{path} already exists, and its tokenizer is not that of {source}. A store is never "
            "replaced: name a new one with --db."
        )
    return change_between(ours, ours, [f"{path} has adopted {source} already."])
