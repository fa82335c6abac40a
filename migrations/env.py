"""Runs revisions on the connection that tokstage passes in, inside its transaction.

From a clone, `alembic -x db=FILE ...` works on a store directly, to write a new revision.
"""

from pathlib import Path

from alembic import context
from sqlalchemy import Connection

from tokstage.store.schema import metadata
from tokstage.store.transactions import transaction


def run(connection: Connection) -> None:
    context.configure(connection, target_metadata=metadata, render_as_batch=True)
    context.run_migrations()


if "connection" in context.config.attributes:
    run(context.config.attributes["connection"])
else:
    path = Path(context.get_x_argument(as_dictionary=True).get("db", "tokstage.db"))
    with transaction(path, "BEGIN IMMEDIATE") as connection:
        run(connection)
