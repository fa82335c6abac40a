"""Adopted tokenizers, whose recipes' parts may have any ID; retirements; and what travels with a
version."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

OPEN_VERSION = "(SELECT coalesce(max(number), 0) + 1 FROM versions)"
NEVER = "a row is never changed or removed"

# For each table, what a new row must satisfy, and the message if it does not. An original's own
# tokens are written with the store, before there are guards.
INSERT_RULES = {
    "originals": {"only a new store adopts a tokenizer": "0"},
    "retirements": {
        "a retirement belongs to the open version": f"NEW.version = {OPEN_VERSION}",
        "that ID is retired already": "NOT EXISTS (SELECT 1 FROM retirements WHERE id = NEW.id)",
        "only a learned token, or a blank, can retire": """EXISTS (
        SELECT 1 FROM id_allocations AS a JOIN tokens AS t ON t.id = a.id
        WHERE a.id = NEW.id AND (a.stage >= 2 OR t.text = '<|redacted_' || a.id || '|>')
            AND (a.version > 1 OR NOT EXISTS (SELECT 1 FROM originals)))""",
    },
    "version_details": {
        "details belong to the open version, once": f"""NEW.version = {OPEN_VERSION}
        AND NOT EXISTS (SELECT 1 FROM version_details WHERE version = NEW.version)""",
    },
    "recipes": {
        "a recipe belongs to a Stage 2 or 3 token in the open version": f"""EXISTS (
        SELECT 1 FROM id_allocations AS a
        WHERE a.id = NEW.token_id AND a.version = {OPEN_VERSION} AND a.stage >= 2)""",
        "a recipe grows one position at a time": """NEW.position = (
        SELECT coalesce(max(position) + 1, 0) FROM recipes WHERE token_id = NEW.token_id)""",
        "a part is a lower ID": """NEW.part_id < NEW.token_id
        AND (NEW.part_id >= CASE WHEN EXISTS (SELECT 1 FROM originals) THEN 0 ELSE 4 END
            OR NEW.part_id = 1 AND EXISTS (SELECT 1 FROM versions WHERE profile = 'mse-glm/1'))""",
    },
}

RETIRED_VIEW = """
CREATE VIEW retired AS
SELECT id, stage, kind, text, frequency, retirements.version
FROM retirements JOIN vocabulary USING (id)
"""


def upgrade() -> None:
    op.create_table(
        "originals",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("tokenizer", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_originals"),
    )
    op.create_table(
        "retirements",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_retirements"),
        sa.ForeignKeyConstraint(["id"], ["id_allocations.id"], name="fk_retirements_id"),
        of_a_version("retirements"),
    )
    op.create_table(
        "version_details",
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("formerly", sa.Text, nullable=False),
        sa.Column("rules", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("version", name="pk_version_details"),
        of_a_version("version_details"),
    )
    replace_recipes()
    op.execute(RETIRED_VIEW)
    for table, rules in INSERT_RULES.items():
        create_guards(table, rules)


def of_a_version(table: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(
        ["version"],
        ["versions.number"],
        name=f"fk_{table}_version",
        deferrable=True,
        initially="DEFERRED",
    )


def replace_recipes() -> None:
    """SQLite cannot change a check in place. The views and the other guards stay as they are."""
    op.execute("CREATE TEMP TABLE kept_recipes AS SELECT * FROM recipes")
    op.drop_table("recipes")
    op.create_table(
        "recipes",
        *(
            sa.Column(name, sa.Integer, nullable=False)
            for name in ("token_id", "position", "part_id")
        ),
        sa.PrimaryKeyConstraint("token_id", "position", name="pk_recipes"),
        *(
            sa.ForeignKeyConstraint([name], ["id_allocations.id"], name=f"fk_recipes_{name}")
            for name in ("token_id", "part_id")
        ),
        sa.CheckConstraint("part_id >= 0 AND part_id <> token_id", name="ck_recipes_part_id"),
        sqlite_with_rowid=False,
    )
    op.execute("INSERT INTO recipes SELECT * FROM kept_recipes")
    op.execute("DROP TABLE kept_recipes")


def create_guards(table: str, rules: dict[str, str]) -> None:
    refusal = f"SELECT RAISE(ABORT, '{table}: {NEVER}');"
    checks = "\n".join(
        f"    SELECT RAISE(ABORT, '{table}: {message}') WHERE ({rule}) IS NOT 1;"
        for message, rule in rules.items()
    )
    for event, body in (("insert", checks), ("update", refusal), ("delete", refusal)):
        head = f"CREATE TRIGGER guard_{table}_{event} BEFORE {event.upper()} ON {table}"
        op.execute(sa.text(f"{head}\nBEGIN\n{body}\nEND"))
