"""Appends a version in which some tokens are no longer produced."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tokstage.chat.messages import with_chat
from tokstage.corpus.finding import find_corpus
from tokstage.corpus.reader import Dropped, Progress
from tokstage.corpus.sources import Corpus, Paths, empty_corpus, names_of
from tokstage.errors import OptionError
from tokstage.learn.rules import with_travelling_rules
from tokstage.operations.diff import encoded_by
from tokstage.operations.redacted_text import remembered
from tokstage.operations.request import check_label, require_free_name
from tokstage.operations.results import Change, RetiredToken, change_between
from tokstage.option_parsing import GivenOptions, compiled, flag_of
from tokstage.options import Reading, Retiring
from tokstage.store.loading import load_vocabulary
from tokstage.store.queries import token_frequencies
from tokstage.store.state import opened_state
from tokstage.store.writing import commit
from tokstage.tokenizer.corpus import CorpusEncoder
from tokstage.vocabulary import Vocabulary
from tokstage.vocabulary.validation import why_permanent


class Choice(NamedTuple):
    patterns: tuple[str, ...]
    ids: tuple[int, ...]
    unused_in: Paths
    given: GivenOptions
    """Of reading that corpus."""
    progress: Progress | None


def retire(path: Path, choice: Choice, name: str | None, note: str | None, dry_run: bool) -> Change:
    check_label(name, note)
    seen = load_vocabulary(path)
    if "deny" not in seen.profile.options:
        raise OptionError(f"Under the profile {seen.profile.family}, no token can retire.")
    ids, notes, dropped = _chosen(seen, choice)
    frequencies = dict(enumerate(token_frequencies(path, len(seen))))

    with opened_state(path, write=not dry_run) as state:  # an extension may have landed
        old = state.vocabulary
        require_free_name(old, name)
        removal = remembered(state.runs)
        removal.refuse({"--name": [name], "--note": [note]})
        new = old.extended((), old.stages, name, old.with_holders(ids))
        if new is not old and not dry_run:
            new = with_travelling_rules(new, state.rules)
            settings = {"match": [*choice.patterns]} if choice.patterns else {}  # for `db redact`
            run = state.runs[-1]._replace(action="retire", settings=settings, receipts=())
            runs = [removal.from_run(run)]
            commit(state.driver, new, runs, notes={new.version.number: note}, onto=state)

    retired = sorted(new.retired - old.retired)
    tokens = tuple(
        RetiredToken(id, new.kinds[id], new.text(id), frequencies.get(id), new_ids)
        for id, new_ids in zip(retired, encoded_by(new, new, retired), strict=True)
    )
    if holders := len(new.retired - old.retired - ids):
        notes.append(f"{holders:,} of these retire because they are made of the others.")
    if not tokens:
        kept = " An unused token stays if a used one is made of it." if choice.unused_in else ""
        notes.append(f"No token that could retire was found.{kept}")
    if not tokens and choice.patterns:
        notes.append("To remove text that has no token, use `tokstage db redact --match`.")
    return replace(change_between(old, new, notes), retired=tokens, dropped=dropped)


def _chosen(vocabulary: Vocabulary, choice: Choice) -> tuple[set[int], list[str], Dropped]:
    roots = names_of(choice.unused_in)
    retiring, reading = choice.given[Retiring], choice.given[Reading]
    if not (choice.patterns or choice.ids or roots):
        raise OptionError("Choose the tokens with --match, --id or --unused-in.")
    if not roots and (given := [*retiring.changed(), *reading.changed()]):
        raise OptionError(f"{flag_of(given[0])} is for the corpus of --unused-in. Give one.")
    for id in choice.ids:
        if reason := why_permanent(vocabulary, id):
            raise OptionError(f"ID {id} {reason}, and cannot retire. Leave it out.")

    patterns, ids, dropped = compiled(choice.patterns, "--match"), set(choice.ids), Dropped()
    everything = range(len(vocabulary))
    matched = [id for id in everything if any(p.search(vocabulary.text(id)) for p in patterns)]
    permanent = [id for id in matched if why_permanent(vocabulary, id)]
    if roots:
        corpus = with_chat(find_corpus(roots, reading), retiring.chat_template, vocabulary)
        used, dropped = _used_in(vocabulary, corpus, retiring.threads, choice.progress)
        matched += (id for id in everything if id not in used)
    ids |= {id for id in matched if not why_permanent(vocabulary, id)}
    notes = [
        f"{len(permanent):,} that match cannot retire, such as {vocabulary.text(id)!r}, which "
        f"{why_permanent(vocabulary, id)}."
        for id in permanent[:1]
    ]
    return ids, notes, dropped


def _used_in(
    vocabulary: Vocabulary, corpus: Corpus, threads: int | None, progress: Progress | None
) -> tuple[set[int], Dropped]:
    """With all that the used tokens are made of."""
    import numpy as np

    encoder = CorpusEncoder(vocabulary, corpus, progress)
    is_used = np.zeros(len(vocabulary), bool)
    for ids, _ in encoder.encode(threads):
        is_used[np.asarray(ids)] = True
    if not is_used.any():
        raise empty_corpus(corpus, encoder.reader.dropped.reasons, "The corpus of --unused-in")
    used = set(np.flatnonzero(is_used).tolist())
    for id in reversed(range(len(vocabulary))):
        if id in used and isinstance(parts := vocabulary.values[id], tuple):
            used.update(parts)
    return used, encoder.reader.dropped
