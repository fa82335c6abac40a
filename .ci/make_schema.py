"""Writes tokstage/store/newest.sql from Alembic's history. Run it after adding a revision."""

from sqlalchemy import create_engine

from tokstage.store.connection import REVISION
from tokstage.store.creating import ONCE_FILLED, SCRIPT
from tokstage.store.transactions import run_revisions

QUERY = "SELECT type, sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY rowid"

with create_engine("sqlite://").begin() as connection:
    run_revisions(connection)
    found = connection.exec_driver_sql(QUERY).all()
lines = [
    "-- The newest format. .ci/make_schema.py writes this file from migrations/.\n",
    *(f"{sql};\n" for type, sql in found if type == "table"),
    f"INSERT INTO alembic_version VALUES ('{REVISION}');\n",
    ONCE_FILLED,
    *(f"{sql};\n" for type, sql in found if type != "table"),
]
SCRIPT.write_text("\n".join(lines), encoding="utf-8", newline="\n")
