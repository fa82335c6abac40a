"""From a store and a corpus to the figures of a report, and its page."""

import json
import warnings
from collections.abc import Callable, Mapping
from importlib.resources import files
from itertools import chain, pairwise
from string import Template
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from tokstage.corpus.finding import find_corpus
from tokstage.corpus.reader import Progress
from tokstage.corpus.sources import Skipped, with_streams_kept
from tokstage.measures.auditing import audit_of, with_notes_on_shards
from tokstage.measures.comparing import Comparison, compare_on, own_peer, peers_of
from tokstage.measures.size_curve import rules_not_followed, size_curve
from tokstage.measures.usage import MeasuredText, measured_texts, provenance_of
from tokstage.operations.diff import older_ids
from tokstage.operations.results import as_plain
from tokstage.operations.store_api import Store, database_of
from tokstage.option_keywords import ReadingKeywords
from tokstage.options import Reading
from tokstage.report.figures import (
    NAME_IT,
    CorpusFigures,
    Figures,
    Measured,
    corpus_figures,
    figures_of,
)
from tokstage.store.loading import load_vocabulary
from tokstage.store.queries import counts_version, frequency_histogram, token_frequencies
from tokstage.threads import thread_count
from tokstage.tokenizer import Tokenizer
from tokstage.vocabulary import KINDS, STAGE_OF, UNK, Recipe, VersionRef, Vocabulary

_SCRIPTS = ("keys.js", "charts.js", "tokens.js", "search.js", "buttons.js", "changes.js", "page.js")
_EARLIER_VERSIONS = 3


class Measuring(NamedTuple):
    """What to measure a vocabulary on."""

    held_out: list[str]
    train: list[str] | None
    others: list[str]
    sizes: bool
    chat_template: str | None
    threads: int | None
    reading: ReadingKeywords


class Report(NamedTuple):
    figures: Figures
    skipped: tuple[Skipped, ...]
    page: Callable[[], bytes]


def make_report(
    store: Store, at: VersionRef, measuring: Measuring | None, progress: Progress | None
) -> Report:
    database = database_of(store)
    vocabulary = load_vocabulary(database, at)
    measured, skipped = None, tuple[Skipped, ...]()
    if measuring:
        with TemporaryDirectory() as folder:
            measured, skipped = _measure(store, vocabulary, measuring, folder, progress)
    histogram = frequency_histogram(database)
    figures = figures_of(vocabulary, histogram, counts_version(database), measured)

    def page() -> bytes:
        frequencies = token_frequencies(database, len(vocabulary))
        return render(store.path.name, as_plain(figures), vocabulary, frequencies)

    return Report(figures, skipped, page)


def _measure(
    store: Store,
    vocabulary: Vocabulary,
    measuring: Measuring,
    folder: str,
    progress: Progress | None,
) -> tuple[CorpusFigures, tuple[Skipped, ...]]:
    """The text is read several times, so a stream is kept in `folder`."""
    reading, threads = Reading.from_keywords(measuring.reading), thread_count(measuring.threads)
    is_apart = measuring.train not in (None, [], measuring.held_out)
    paths = [measuring.held_out, measuring.train] if is_apart else [measuring.held_out]
    corpora = [with_streams_kept(find_corpus(each, reading), folder) for each in paths]
    tokenizer = Tokenizer(vocabulary)
    texts = measured_texts(tokenizer, corpora, measuring.chat_template)
    held_out, train = texts[0], texts[-1]
    peers = peers_of(store.path.name, vocabulary, measuring.others, threads)
    trained = usage = held_out.usage(vocabulary, threads, progress)
    if is_apart or train.shards:
        trained = train.usage_in_training(vocabulary, threads, progress)
    curve = None
    with warnings.catch_warnings(action="ignore"):  # they were given at the first reading
        comparison = compare_on(held_out, peers, progress) if measuring.others else None
        versions = _beside_earlier_versions(vocabulary, held_out, threads, progress)
        if measuring.sizes and not vocabulary.is_for_answers:
            info, apart = store.info(at=vocabulary.version.number), held_out if is_apart else None
            curve = size_curve(vocabulary, info.rules, train, apart, threads, progress)
            curve = curve._replace(notes=list(rules_not_followed(info, train.corpus)))
    provenance = provenance_of(database_of(store), vocabulary)
    audit = audit_of(vocabulary, trained, provenance, NAME_IT)
    audit = with_notes_on_shards(audit, tokenizer, train.shards)
    measured = Measured(usage, trained, audit, curve, comparison, versions)
    skipped = tuple(each for text in texts for each in text.corpus.skipped)
    return corpus_figures(vocabulary, provenance, measured), skipped


def _beside_earlier_versions(
    vocabulary: Vocabulary, text: MeasuredText, threads: int, progress: Progress | None
) -> Comparison | None:
    """This version, then the latest before it, and last the first. Each is named `Version N`."""
    if (newest := vocabulary.version.number) == 1:
        return None
    numbers = [*range(newest, 1, -1)[: _EARLIER_VERSIONS + 1], 1]
    peers = [own_peer(f"Version {n}", vocabulary.at(n), threads) for n in numbers]
    return compare_on(text, peers, progress)


def render(
    title: str, figures: Mapping[str, Any], vocabulary: Vocabulary, frequencies: list[int | None]
) -> bytes:
    unknown = vocabulary.roles.unk
    data = {
        "title": title,
        "figures": figures,
        "kindNames": KINDS,
        "kindStages": list(STAGE_OF.values()),
        "kinds": "".join([str(KINDS.index(kind)) for kind in vocabulary.kinds]),
        "texts": list(map(vocabulary.text, range(len(vocabulary)))),
        "recipes": _recipes(vocabulary),
        "unknownId": unknown if unknown in vocabulary.reserved_ids else None,
        "eosId": vocabulary.roles.eos,
        "wordBoundId": vocabulary.roles.word_bound,
        "fixedStrings": vocabulary.scheme.own_bytes,
        "dropsText": vocabulary.scheme.drops_text,
        "oldIds": _old_ids(vocabulary),
        "retiredIn": {id: each.number for each in vocabulary.versions for id in each.retired},
        "frequencies": frequencies,
    }
    # With no "<" in it, no token can close the element that holds the data.
    embedded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    page, style, *scripts = (
        files(__package__).joinpath(name).read_text(encoding="utf-8")
        for name in ("page.html", "page.css", *_SCRIPTS)
    )
    return Template(page).substitute(style=style, script="".join(scripts), data=embedded).encode()


def _old_ids(vocabulary: Vocabulary) -> dict[int, Recipe]:
    """For each ID after the first version, how the version before its own wrote it."""
    versions = (vocabulary.at(each.number) for each in vocabulary.versions)
    found = (enumerate(older_ids(old, new), len(old)) for old, new in pairwise(versions))
    return dict(chain.from_iterable(found))


def _recipes(vocabulary: Vocabulary) -> dict[int, Recipe]:
    """Those that are more than a token's characters."""
    recipes = ((id, vocabulary.recipe(id)) for id in range(len(vocabulary)))
    return {
        id: recipe
        for id, recipe in recipes
        if recipe and (vocabulary.kinds[id] in vocabulary.recipe_kinds or UNK in recipe)
    }
