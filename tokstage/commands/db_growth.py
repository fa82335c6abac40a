"""The commands that learn tokens from a corpus."""

from typing import Annotated, Any

import typer

from tokstage.commands.flags import (
    CORPUS_HELP,
    DEFAULT_DB,
    Db,
    Json,
    Name,
    Note,
    Quiet,
    with_options,
)
from tokstage.commands.summary import report_change
from tokstage.commands.terminal import progress_bar, say_if_slow
from tokstage.options import EXTENSION_ONLY, Growth, Reading, Resources


@with_options(Growth, Reading, Resources, without=EXTENSION_ONLY)
def build(
    corpus: Annotated[list[str], typer.Argument(metavar="CORPUS...", help=CORPUS_HELP)],
    db: Db = DEFAULT_DB,
    profile: Annotated[str, typer.Option(help="The rules that split text.")] = "exact",
    name: Name = None,
    note: Note = None,
    as_json: Json = False,
    quiet: Quiet = False,
    **options: Any,
) -> None:
    """Count a corpus and build a new store from it."""
    from tokstage import Store

    say_if_slow(quiet)
    with progress_bar("Building", quiet) as progress:
        store = Store.build(
            db, corpus, profile=profile, name=name, note=note, progress=progress, **options
        )
    report_change(store, "Built", as_json, quiet)
