"""From a store and a corpus to the figures of a report, and its page."""

import json
from collections.abc import Callable, Mapping
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

from tokstage.corpus.finding import find_corpus
from tokstage.corpus.reader import Progress
from tokstage.corpus.sources import Skipped
from tokstage.counts.sample import Sample, sample_size_for
from tokstage.errors import OptionError
from tokstage.measures.comparing import compare_on, size_curve
from tokstage.measures.usage import provenance_of, usage_of
from tokstage.operations.results import as_plain
from tokstage.operations.store_api import Store, database_of
from tokstage.option_keywords import ReadingKeywords
from tokstage.options import Reading
from tokstage.report.figures import (
    CorpusFigures,
    Figures,
    Measured,
    SizeCurve,
    corpus_figures,
    figures_of,
)
from tokstage.store.loading import load_vocabulary
from tokstage.store.queries import counts_version, frequency_histogram, token_frequencies
from tokstage.threads import thread_count
from tokstage.vocabulary import KINDS, STAGE_OF, UNK, Recipe, VersionRef, Vocabulary

_SCRIPTS = ("keys.js", "charts.js", "tokens.js", "search.js", "buttons.js", "page.js")


class Measuring(NamedTuple):
    """What to measure a vocabulary on."""

    held_out: list[str]
    train: list[str] | None
    others: list[str]
    sizes: bool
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
    measured, skipped = (
        _measure(store, vocabulary, measuring, progress) if measuring else (None, ())
    )
    histogram = frequency_histogram(database)
    figures = figures_of(vocabulary, histogram, counts_version(database), measured)

    def page() -> bytes:
        frequencies = token_frequencies(database, len(vocabulary))
        return render(store.path.name, as_plain(figures), vocabulary, frequencies)

    return Report(figures, skipped, page)


def _measure(
    store: Store, vocabulary: Vocabulary, measuring: Measuring, progress: Progress | None
) -> tuple[CorpusFigures, tuple[Skipped, ...]]:
    paths, train, others, sizes, threads, options = measuring
    reading = Reading.from_keywords(options)
    found = find_corpus(paths, reading)
    apart = find_corpus(train, reading) if train and train != paths else None
    comparison = None
    if others:
        if found.size is None:
            raise OptionError("--with reads the corpus a second time. Save it as a file.")
        comparison = compare_on(found, store.path.name, vocabulary, others, threads, progress)
    sample = Sample(sample_size_for(len(vocabulary)))
    trained = usage_of(vocabulary, apart or found, threads, progress, sample if sizes else None)
    held_out = usage_of(vocabulary, found, threads, progress) if apart else trained
    rules = store.info(at=vocabulary.version.number).rules
    points = size_curve(vocabulary, rules, sample, thread_count(threads))
    curve = SizeCurve(list(points), sample.size) if sizes else None
    measured = Measured(held_out, trained, curve, comparison)
    figures = corpus_figures(vocabulary, provenance_of(database_of(store), vocabulary), measured)
    return figures, found.skipped + (apart.skipped if apart else ())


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


def _recipes(vocabulary: Vocabulary) -> dict[int, Recipe]:
    """Those that are more than a token's characters."""
    recipes = ((id, vocabulary.recipe(id)) for id in range(len(vocabulary)))
    return {
        id: recipe
        for id, recipe in recipes
        if recipe and (vocabulary.kinds[id] in vocabulary.recipe_kinds or UNK in recipe)
    }
