"""The command that writes the HTML report."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tokstage.commands.flags import DEFAULT_DB, At, Db, Quiet, with_options
from tokstage.commands.summary import report_dropped, report_skipped
from tokstage.commands.terminal import as_plain, print_json, progress_bar, say, say_if_slow
from tokstage.corpus.sniffing import require_replaceable
from tokstage.corpus.sources import find_corpus
from tokstage.errors import OptionError
from tokstage.files import write_whole
from tokstage.options import Reading, Resources, take, thread_count
from tokstage.store.facade import Store
from tokstage.store.loading import load_vocabulary


@with_options(Reading, Resources, without=("memory", "scheduler"))
def report(
    corpus: Annotated[
        list[str] | None, typer.Argument(metavar="[CORPUS]...", help="Text to measure it on.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The page to write.")] = None,
    db: Db = DEFAULT_DB,
    at: At = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures.")] = False,
    quiet: Quiet = False,
    **options: Any,
) -> None:
    """Write one HTML page about a vocabulary, which works offline."""
    from tokstage.report.figures import figures_of, measure
    from tokstage.report.page import render
    from tokstage.store.statistics import frequency_histogram, token_frequencies

    if not (out or as_json):
        raise OptionError("Name the page with --out report.html, or ask for --json.")
    if out:
        require_replaceable(out, "report")
    store, vocabulary = Store.open(db), load_vocabulary(db, at)
    measured = None
    if corpus:
        say_if_slow(quiet)
        found = find_corpus(corpus, take(Reading, options))
        with progress_bar("Encoding", quiet) as progress:
            measured = measure(vocabulary, found, thread_count(options["threads"]), progress)
        report_skipped(() if quiet else found.skipped)
        report_dropped(measured.dropped)
    figures = as_plain(figures_of(vocabulary, frequency_histogram(store), measured))
    if as_json:
        print_json(figures)
    if out:
        write_whole(
            out, render(db.name, figures, vocabulary, token_frequencies(store, len(vocabulary)))
        )
        if not quiet:
            say(f"Wrote {out}")
