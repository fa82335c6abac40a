"""The commands that move a vocabulary between machines and releases."""

from pathlib import Path
from typing import Annotated, Unpack

import typer

from tokstage.commands.flags import DEFAULT_DB, At, Db, Json, Quiet, with_options
from tokstage.commands.summary import report_change
from tokstage.commands.terminal import say
from tokstage.keywords import ExportKeywords
from tokstage.operations.facade import Store
from tokstage.options import Exporting

Theirs = Annotated[
    Path,
    typer.Argument(metavar="FILE", help="A vocabulary file, another store, or MSE-GLM's JSON."),
]


@with_options(Exporting)
def export(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="The file to write, or the folder for transformers."),
    ],
    db: Db = DEFAULT_DB,
    at: At = None,
    format: Annotated[
        str,
        typer.Option(
            metavar="tokstage|transformers|huggingface|gguf|mse-glm", help="Whose format."
        ),
    ] = "tokstage",
    quiet: Quiet = False,
    **options: Unpack[ExportKeywords],
) -> None:
    """Write the vocabulary as a file, for git or for another program."""
    exported = Store.open(db).export(file, format=format, at=at, **options)
    if not quiet:
        for line in (f"Wrote {file}", *exported.notes):
            say(line)


def import_(
    file: Theirs, db: Db = DEFAULT_DB, at: At = None, as_json: Json = False, quiet: Quiet = False
) -> None:
    """Create a store from a file, or fast-forward one."""
    report_change(Store.import_file(db, file, at=at), "Imported into", as_json, quiet)


def rebase(
    file: Theirs,
    out: Annotated[Path, typer.Option(metavar="NEW.db", help="The new store.")],
    remap: Annotated[
        Path, typer.Option(metavar="MAP.npy", help="The map from our IDs to new ones.")
    ],
    db: Db = DEFAULT_DB,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Join two copies that grew apart: the file's IDs, then our own tokens."""
    report_change(Store.open(db).rebase(file, out=out, remap=remap), "Rebased into", as_json, quiet)


def upgrade(db: Db = DEFAULT_DB, quiet: Quiet = False) -> None:
    """Bring a store from an older release to the current format."""
    before, after = Store.upgrade(db)
    if not quiet:
        done = "already has" if before == after else f"went from format {before} to"
        say(f"{db} {done} the current format, {after}.")
