"""Appends a version in which some tokens are no longer produced."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tokstage.corpus.reader import Dropped, Progress, Reader, with_chat
from tokstage.corpus.sources import Corpus, Paths, empty_corpus, find_corpus, names_of
from tokstage.declaring import compiled, flag_of, reject_rest, take
from tokstage.engine.documents import document_encoder
from tokstage.errors import OptionError
from tokstage.operations.comparing import as_text
from tokstage.operations.removal import remembered
from tokstage.operations.request import change_between, check_label, require_free_name
from tokstage.operations.results import Change, RetiredToken
from tokstage.operations.rules import with_travelling_rules
from tokstage.options import Reading, Retiring
from tokstage.store.checksums import seal
from tokstage.store.counted import stored_counts
from tokstage.store.state import read_state
from tokstage.store.statistics import token_frequencies
from tokstage.store.transactions import opened
from tokstage.store.writing import append_versions, record_run
from tokstage.threads import thread_count
from tokstage.vocabulary import Vocabulary
from tokstage.vocabulary.rules import why_permanent


class Choice(NamedTuple):
    patterns: tuple[str, ...]
    ids: tuple[int, ...]
    unused_in: Paths
    options: dict[str, Any]
    """Of reading that corpus."""
    progress: Progress | None


def retire(path: Path, choice: Choice, name: str | None, note: str | None, dry_run: bool) -> Change:
    check_label(name, note)
    with opened(path) as connection:
        seen = read_state(connection, path).vocabulary
    if "deny" not in seen.profile.options:
        raise OptionError(f"Under the profile {seen.profile.family}, no token can retire.")
    ids, notes, dropped = _chosen(seen, choice)
    frequencies = token_frequencies(path, len(seen))

    with opened(path, write=not dry_run) as connection:
        state = read_state(connection, path)  # an extension may have landed meanwhile
        old = state.vocabulary
        require_free_name(old, name)
        removal = remembered(state.runs)
        removal.refuse({"--name": [name], "--note": [note]})
        new = old.extended((), old.stages, name, old.with_holders(ids))
        if new is not old and not dry_run:
            new, units = (
                with_travelling_rules(new, state.rules),
                stored_counts(connection, path).units,
            )
            append_versions(connection, new, len(old.versions), note)
            settings = {"match": [*choice.patterns]} if choice.patterns else {}  # for `db redact`
            run = state.runs[-1][0]._replace(action="retire", settings=settings)
            record_run(connection, removal.from_run(run, ())[0], new.version.number)
            seal(connection, units)

    encode = document_encoder(new.without_prefix()).encoder.encode
    tokens = tuple(
        RetiredToken(
            id,
            new.kinds[id],
            new.text(id),
            frequencies[id] if id < len(seen) else None,
            tuple(encode(as_text(new, id))),
        )
        for id in sorted(new.retired - old.retired)
    )
    if holders := len(new.retired - old.retired - ids):
        notes.append(f"{holders:,} of these retire because they are made of the others.")
    if not tokens:
        notes.append("No token that could retire was found.")
    if not tokens and choice.patterns:
        notes.append("To remove text that has no token, use `tokstage db redact --match`.")
    return replace(change_between(old, new, notes), retired=tokens, dropped=dropped)


def _chosen(vocabulary: Vocabulary, choice: Choice) -> tuple[set[int], list[str], Dropped]:
    rest, roots = dict(choice.options), names_of(choice.unused_in)
    retiring, reading = take(Retiring, rest), take(Reading, rest)
    reject_rest(rest)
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
        used, dropped = _used_in(
            vocabulary, corpus, thread_count(retiring.threads), choice.progress
        )
        matched += (id for id in everything if id not in used)
    ids |= {id for id in matched if not why_permanent(vocabulary, id)}
    notes = [
        f"{len(permanent):,} that match cannot retire, such as {vocabulary.text(id)!r}, which "
        f"{why_permanent(vocabulary, id)}."
        for id in permanent[:1]
    ]
    return ids, notes, dropped


def _used_in(
    vocabulary: Vocabulary, corpus: Corpus, threads: int, progress: Progress | None
) -> tuple[set[int], Dropped]:
    """With all that the used tokens are made of."""
    import numpy as np

    reader, is_used = (
        Reader(corpus.reading, progress, corpus.size, corpus.chat),
        np.zeros(len(vocabulary), bool),
    )
    marked = corpus.chat.specials if corpus.chat else ()
    for ids, _ in document_encoder(vocabulary).encode(
        reader.documents(corpus.sources), marked=marked, threads=threads
    ):
        is_used[np.asarray(ids)] = True
    if not is_used.any():
        raise empty_corpus(corpus, reader.dropped.reasons, "The corpus of --unused-in")
    used = set(np.flatnonzero(is_used).tolist())
    for id in reversed(range(len(vocabulary))):
        if id in used and isinstance(parts := vocabulary.values[id], tuple):
            used.update(parts)
    return used, reader.dropped
