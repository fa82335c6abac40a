"""Gathers the commands into the program `tokstage`."""

from typing import Annotated

import typer
from typer import Option

from tokstage import __version__
from tokstage.commands import db_changes, db_queries, encode_decode, freq, measures, models, shard
from tokstage.commands.error_handling import add_commands, guarded

app = typer.Typer(
    name="tokstage",
    help="Build a tokenizer by counting, and keep it in a SQLite file where no ID ever changes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
db = typer.Typer(help="Build, grow, inspect and share a store.", no_args_is_help=True)
model = typer.Typer(help="Grow, trim, compare and check a model.", no_args_is_help=True)

add_commands(model, models.grow, models.trim, models.compare, models.check)
add_commands(db, db_changes.build, db_changes.adopt, db_changes.extend)
add_commands(db, db_changes.retire, db_changes.redact)
add_commands(db, db_queries.info, db_queries.log, db_queries.diff, db_queries.top, db_queries.sql)
add_commands(db, db_changes.export, db_changes.import_, db_changes.rebase)
add_commands(db, db_queries.verify, db_changes.upgrade)
add_commands(
    app, encode_decode.encode, encode_decode.decode, encode_decode.show, db_queries.lineage
)
add_commands(app, shard.shard, measures.audit)
add_commands(app, measures.compare, measures.report, cls=measures.TakesOthers)
add_commands(app, freq.freq)
app.command("freq-step", cls=freq.StepCommand)(freq.freq_step)  # it has its own boundary
app.add_typer(db, name="db")
app.add_typer(model, name="model")


@guarded
def _print_version(asked: bool) -> None:
    if asked:
        from tokstage.engine import current_engine

        print(f"tokstage {__version__} (engine: {current_engine().name})")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        Option(
            "--version", callback=_print_version, is_eager=True, help="Name the release and engine."
        ),
    ] = False,
) -> None:
    pass
