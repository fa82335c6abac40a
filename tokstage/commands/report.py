"""The command that writes the HTML report."""

from pathlib import Path
from typing import Annotated, Unpack

import typer

from tokstage.commands.flags import DEFAULT_DB, At, Db, Quiet, Threads, with_options
from tokstage.commands.measures import Others
from tokstage.commands.summary import report_dropped, report_skipped
from tokstage.commands.terminal import as_plain, print_json, progress_bar, say, say_if_slow
from tokstage.corpus.sniffing import require_replaceable
from tokstage.corpus.sources import find_corpus
from tokstage.declaring import take
from tokstage.errors import OptionError
from tokstage.files import write_whole
from tokstage.keywords import ReadingKeywords
from tokstage.operations.facade import Store, database_of
from tokstage.operations.loading import load_vocabulary
from tokstage.options import Reading
from tokstage.threads import thread_count
from tokstage.tokenizer import Tokenizer


@with_options(Reading)
def report(
    corpus: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CORPUS]...", help="Held-out text to measure it on."),
    ] = None,
    train: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CORPUS",
            help="The training text, for the curve of sizes and the audit; repeatable. "
            "By default the corpus.",
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The page to write.")] = None,
    others: Others = None,
    sizes: Annotated[
        bool, typer.Option(help="Learn and measure six sizes on the corpus, which takes a while.")
    ] = True,
    db: Db = DEFAULT_DB,
    at: At = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures.")] = False,
    quiet: Quiet = False,
    threads: Threads = None,
    **options: Unpack[ReadingKeywords],
) -> None:
    """Write one HTML page about a vocabulary, which works offline."""
    from tokstage.counts.sample import Sample, sample_size_for
    from tokstage.measures.comparing import compare
    from tokstage.measures.sizes import size_curve
    from tokstage.measures.training import training_of
    from tokstage.measures.usage import usage_of
    from tokstage.report.corpus import Measured, SizeCurve, corpus_figures
    from tokstage.report.figures import figures_of
    from tokstage.report.page import render
    from tokstage.store.statistics import counts_version, frequency_histogram, token_frequencies

    if not (out or as_json):
        raise OptionError("Name the page with --out report.html, or ask for --json.")
    corpus = corpus or train
    if others and not corpus:
        raise OptionError("--with compares on a corpus. Name one.")
    if out:
        require_replaceable(out, "report")
    store = Store.open(db)
    database, measured, comparison = database_of(store), None, None
    vocabulary = load_vocabulary(database, at)
    if corpus:
        say_if_slow(quiet)
        reading = take(Reading, dict(options))
        found = find_corpus(corpus, reading)
        apart = find_corpus(train, reading) if train and train != corpus else None
        if others and found.size is None:
            raise OptionError("--with reads the corpus a second time. Save it as a file.")
        with progress_bar("Measuring", quiet) as progress:
            if others:
                ours = Tokenizer(vocabulary)
                comparison = compare(
                    ours,
                    corpus,
                    others=others,
                    name=db.name,
                    threads=threads,
                    progress=progress,
                    **options,
                )
            sample = Sample(sample_size_for(len(vocabulary)))
            trained = usage_of(
                vocabulary, apart or found, threads, progress, sample if sizes else None
            )
            held_out = usage_of(vocabulary, found, threads, progress) if apart else trained
            points = size_curve(vocabulary, store.info(at=at).rules, sample, thread_count(threads))
            curve = SizeCurve(list(points), sample.size) if sizes else None
            measured = corpus_figures(
                vocabulary,
                training_of(database, vocabulary),
                Measured(held_out, trained, curve, comparison),
            )
        report_skipped(() if quiet else found.skipped + (apart.skipped if apart else ()))
        report_dropped(measured.dropped)
    histogram = frequency_histogram(database)
    figures = as_plain(figures_of(vocabulary, histogram, counts_version(database), measured))
    if as_json:
        print_json(figures)
    if out:
        frequencies = token_frequencies(database, len(vocabulary))
        write_whole(out, render(db.name, figures, vocabulary, frequencies))
        if not quiet:
            say(f"Wrote {out}")
