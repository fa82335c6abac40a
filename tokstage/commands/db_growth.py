"""The commands that learn tokens from a corpus."""

from typing import Annotated, Unpack

import typer

from tokstage.commands.config import Config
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
from tokstage.errors import OptionError
from tokstage.keywords import BuildKeywords, ExtendKeywords
from tokstage.operations.facade import Store
from tokstage.options import EXTENSION_ONLY, Expecting, Growth, Lists, Reading, Resources


@with_options(Growth, Lists, Expecting, Reading, Resources, without=EXTENSION_ONLY)
def build(
    corpus: Annotated[
        list[str] | None, typer.Argument(metavar="[CORPUS]...", help=CORPUS_HELP)
    ] = None,
    db: Db = DEFAULT_DB,
    profile: Annotated[
        str,
        typer.Option(
            metavar="literal|exact|mse-glm",
            help="How text becomes IDs. For a new model, choose literal.",
        ),
    ] = "exact",
    name: Name = None,
    note: Note = None,
    as_json: Json = False,
    quiet: Quiet = False,
    config: Config = None,
    **options: Unpack[BuildKeywords],
) -> None:
    """Count a corpus and build a new store from it."""
    if not corpus and options.get("counts") is None:
        raise OptionError(
            "Name a corpus: files, folders, or - for standard input. Or pass --counts."
        )
    say_if_slow(quiet)
    with progress_bar("Building", quiet) as progress:
        store = Store.build(
            db, corpus, profile=profile, name=name, note=note, progress=progress, **options
        )
    report_change(store, "Built", as_json, quiet)


@with_options(Growth, Lists, Expecting, Reading, Resources)
def extend(
    corpus: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[CORPUS]...", help=f"{CORPUS_HELP} With none, the stored frequencies serve."
        ),
    ] = None,
    db: Db = DEFAULT_DB,
    name: Name = None,
    note: Note = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="CORPUS", help="Add no token that changes its IDs; repeatable."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would be added, and change nothing.")
    ] = False,
    as_json: Json = False,
    quiet: Quiet = False,
    config: Config = None,
    **options: Unpack[ExtendKeywords],
) -> None:
    """Append tokens as a new version. No existing ID changes."""
    say_if_slow(quiet)
    store = Store.open(db)
    with progress_bar("Extending", quiet) as progress:
        store.extend(
            corpus, name=name, note=note, keep=keep, dry_run=dry_run, progress=progress, **options
        )
    report_change(store, "Would extend" if dry_run else "Extended", as_json, quiet)


def adopt(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="A model's name on Hugging Face, its folder, or a tokenizer.json.",
        ),
    ],
    db: Db = DEFAULT_DB,
    name: Name = None,
    note: Note = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Make a store whose version 1 is a pretrained model's tokenizer."""
    report_change(Store.adopt(db, source, name=name, note=note), "Adopted into", as_json, quiet)
