"""The commands that move a vocabulary between machines and releases."""

from pathlib import Path
from typing import Annotated

import typer

from tokstage.commands.flags import DEFAULT_DB, At, Db, Json, Quiet
from tokstage.commands.summary import report_change
from tokstage.commands.terminal import say
from tokstage.operations.facade import Store

Theirs = Annotated[
    Path,
    typer.Argument(metavar="FILE", help="A vocabulary file, another store, or MSE-GLM's JSON."),
]


def export(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file to write.")],
    db: Db = DEFAULT_DB,
    at: At = None,
    format: Annotated[
        str, typer.Option(metavar="tokstage|huggingface|mse-glm", help="Whose format.")
    ] = "tokstage",
    quiet: Quiet = False,
) -> None:
    """Write the vocabulary as a file, for git or for another program."""
    Store.open(db).export(file, format=format, at=at)
    if not quiet:
        say(f"Wrote {file}")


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
