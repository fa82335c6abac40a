"""The commands that take tokens out of use, and their text out of a store."""

from pathlib import Path
from typing import Annotated, Unpack

import typer

from tokstage.commands.flags import DEFAULT_DB, Db, Json, Name, Note, Quiet, with_options
from tokstage.commands.summary import report_change
from tokstage.commands.terminal import progress_bar
from tokstage.keywords import RetireKeywords
from tokstage.operations.facade import Store
from tokstage.options import Reading, Retiring


@with_options(Retiring, Reading)
def retire(
    match: Annotated[
        list[str] | None,
        typer.Option(metavar="REGEX", help="The tokens whose text matches; repeatable."),
    ] = None,
    ids: Annotated[
        list[int] | None, typer.Option("--id", metavar="ID", help="This token; repeatable.")
    ] = None,
    unused_in: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CORPUS", help="The tokens that this corpus does not use; repeatable."
        ),
    ] = None,
    db: Db = DEFAULT_DB,
    name: Name = None,
    note: Note = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would retire, and change nothing.")
    ] = False,
    as_json: Json = False,
    quiet: Quiet = False,
    **options: Unpack[RetireKeywords],
) -> None:
    """Append a version in which some tokens are no longer produced. They still decode."""
    store = Store.open(db)
    with progress_bar("Encoding", quiet or not unused_in) as progress:
        store.retire(
            match=match or (),
            ids=ids or (),
            unused_in=unused_in,
            name=name,
            note=note,
            dry_run=dry_run,
            progress=progress,
            **options,
        )
    report_change(
        store, "Would retire in" if dry_run else "Retired in", as_json, quiet, lists_all=dry_run
    )


def redact(
    out: Annotated[Path, typer.Option(metavar="NEW.db", help="The new store.")],
    match: Annotated[
        list[str] | None,
        typer.Option(
            metavar="REGEX",
            help="Remove what matches from tokens, counts, notes, names and paths; repeatable.",
        ),
    ] = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Write a new store without the text of the retired tokens, or what --match finds."""
    report_change(
        Store.open(db).redact(out=out, match=match or ()), "Redacted into", as_json, quiet
    )
