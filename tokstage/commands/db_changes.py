"""The commands that make or change a store, or move its vocabulary."""

from pathlib import Path
from typing import Annotated, Unpack

from typer import Argument, Option

from tokstage import models
from tokstage.commands.change_summary import report_change
from tokstage.commands.flags import (
    CORPUS_HELP,
    DEFAULT_DB,
    AsJson,
    At,
    Config,
    Db,
    Name,
    Note,
    Quiet,
    with_options,
)
from tokstage.commands.terminal import progress_bar, progress_lines, say, say_if_slow
from tokstage.errors import OptionError
from tokstage.formats.export import OWN_FORMAT
from tokstage.operations.store_api import Store
from tokstage.option_keywords import BuildKeywords, ExportKeywords, ExtendKeywords, RetireKeywords
from tokstage.options import EXTENSION_ONLY, GROWING, Exporting, Reading, Retiring
from tokstage.profiles.registry import DEFAULT_PROFILE, PROFILES, families

_FORMATS = {OWN_FORMAT: None} | {name: None for each in PROFILES.values() for name in each.exports}

NewStore = Annotated[Path, Option(metavar="NEW.db", help="The new store.")]
Theirs = Annotated[
    Path,
    Argument(metavar="FILE", help="A vocabulary file, another store, or MSE-GLM's JSON."),
]


@with_options(*GROWING, without=EXTENSION_ONLY)
def build(
    corpus: Annotated[list[str] | None, Argument(metavar="[CORPUS]...", help=CORPUS_HELP)] = None,
    db: Db = DEFAULT_DB,
    profile: Annotated[
        str,
        Option(
            metavar=families(lambda _: True, "|"),
            help="How text becomes IDs. For a new model, choose literal.",
        ),
    ] = DEFAULT_PROFILE,
    name: Name = None,
    note: Note = None,
    as_json: AsJson = False,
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


@with_options(*GROWING)
def extend(
    corpus: Annotated[
        list[str] | None,
        Argument(
            metavar="[CORPUS]...",
            help=f"{CORPUS_HELP} With none, it learns from the stored counts.",
        ),
    ] = None,
    db: Db = DEFAULT_DB,
    name: Name = None,
    note: Note = None,
    keep: Annotated[
        list[str] | None,
        Option(
            metavar="CORPUS", help="Add no token that would change this corpus's IDs; repeatable."
        ),
    ] = None,
    model: Annotated[
        str | None,
        Option(
            "--model",
            metavar="MODEL",
            help="Prefer the phrases that cost this model little: its name, or its folder.",
        ),
    ] = None,
    dry_run: Annotated[
        bool,
        Option(
            "--dry-run",
            help="Show what would be added and what other sizes would save, and change nothing.",
        ),
    ] = False,
    as_json: AsJson = False,
    quiet: Quiet = False,
    config: Config = None,
    **options: Unpack[ExtendKeywords],
) -> None:
    """Append tokens as a new version. No existing ID changes."""
    say_if_slow(quiet)
    store = Store.open(db)
    frequencies = None if model is None else models.Frequencies(model)
    with progress_bar("Extending", quiet) as progress:
        store.extend(
            corpus,
            name=name,
            note=note,
            keep=keep,
            frequencies=frequencies,
            dry_run=dry_run,
            progress=progress,
            **options,
        )
    report_change(store, "Would extend" if dry_run else "Extended", as_json, quiet)


def adopt(
    source: Annotated[
        str,
        Argument(
            metavar="SOURCE",
            help="A model's name on Hugging Face, its folder, or a tokenizer.json.",
        ),
    ],
    db: Db = DEFAULT_DB,
    name: Name = None,
    note: Note = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Make a store whose version 1 is a pretrained model's tokenizer."""
    with progress_lines("Adopting", quiet):
        store = Store.adopt(db, source, name=name, note=note)
    report_change(store, "Adopted into", as_json, quiet)


@with_options(Retiring, Reading)
def retire(
    match: Annotated[
        list[str] | None,
        Option(metavar="REGEX", help="The tokens whose text matches; repeatable."),
    ] = None,
    ids: Annotated[
        list[int] | None, Option("--id", metavar="ID", help="This token; repeatable.")
    ] = None,
    unused_in: Annotated[
        list[str] | None,
        Option(metavar="CORPUS", help="The tokens that this corpus does not use; repeatable."),
    ] = None,
    db: Db = DEFAULT_DB,
    name: Name = None,
    note: Note = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show what would retire, and change nothing.")
    ] = False,
    as_json: AsJson = False,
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
    verb = "Would retire tokens in" if dry_run else "Retired tokens in"
    report_change(store, verb, as_json, quiet, lists_all=dry_run)


def redact(
    out: NewStore,
    match: Annotated[
        list[str] | None,
        Option(
            metavar="REGEX",
            help="Remove what matches from tokens, counts, notes, names and paths; repeatable.",
        ),
    ] = None,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Write a new store without the text of the retired tokens, or what --match finds."""
    with progress_lines("Redacting", quiet):
        redacted = Store.open(db).redact(out=out, match=match or ())
    report_change(redacted, "Redacted into", as_json, quiet)


@with_options(Exporting)
def export(
    file: Annotated[
        Path,
        Argument(metavar="FILE", help="The file to write, or the folder for transformers."),
    ],
    db: Db = DEFAULT_DB,
    at: At = None,
    format: Annotated[
        str, Option(metavar="|".join(_FORMATS), help="The format to write.")
    ] = OWN_FORMAT,
    quiet: Quiet = False,
    **options: Unpack[ExportKeywords],
) -> None:
    """Write the vocabulary as a file, for git or for another program."""
    with progress_lines("Exporting", quiet):
        exported = Store.open(db).export(file, format=format, at=at, **options)
    if not quiet:
        for line in (f"Wrote {file}", *exported.notes):
            say(line)


def import_(
    file: Theirs,
    db: Db = DEFAULT_DB,
    at: At = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Create a store from a file, or add the file's later versions to one."""
    with progress_lines("Importing", quiet):
        store = Store.import_file(db, file, at=at)
    report_change(store, "Imported into", as_json, quiet)


def rebase(
    file: Theirs,
    out: NewStore,
    remap: Annotated[Path, Option(metavar="MAP.npy", help="The map from our IDs to new ones.")],
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Join two copies that grew apart: the file's IDs, then our own tokens."""
    with progress_lines("Rebasing", quiet):
        store = Store.open(db).rebase(file, out=out, remap=remap)
    report_change(store, "Rebased into", as_json, quiet)


def upgrade(db: Db = DEFAULT_DB, quiet: Quiet = False) -> None:
    """Bring a store from an older release to the current format."""
    with progress_lines("Upgrading", quiet):
        before, after = Store.upgrade(db)
    if not quiet:
        done = "already has" if before == after else f"went from format {before} to"
        say(f"{db} {done} the current format, {after}.")
