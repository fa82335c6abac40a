"""The first format: tables, guards and views. All of it stays within SQLite 3.31."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

PERMANENT_TABLES = ("versions", "id_allocations", "characters", "tokens", "recipes")

OPEN_VERSION = "(SELECT coalesce(max(number), 0) + 1 FROM versions)"
NEXT_ID = "(SELECT coalesce(max(id) + 1, 0) FROM id_allocations)"


def is_open(id: str, condition: str) -> str:
    return f"""EXISTS (
        SELECT 1 FROM id_allocations AS a
        WHERE a.id = {id} AND a.version = {OPEN_VERSION} AND {condition})"""


# For each table, what a new row must satisfy, and the message if it does not. A version is
# open until its row in `versions` is written. These also check every unique key, because
# INSERT OR REPLACE would delete the older row without running the delete trigger.
INSERT_RULES = {
    "id_allocations": {
        "an ID must be the next unused one": f"NEW.id = {NEXT_ID}",
        "an ID must belong to the open version": f"NEW.version = {OPEN_VERSION}",
    },
    "characters": {
        "a character needs an ID of its kind in the open version": is_open(
            "NEW.id", "a.kind = 'char'"
        ),
        "that character or ID is taken": """NOT EXISTS (
        SELECT 1 FROM characters WHERE code_point = NEW.code_point OR id = NEW.id)""",
    },
    "tokens": {
        "a token needs an ID of its kind in the open version": is_open(
            "NEW.id", "a.kind <> 'char'"
        ),
        "that ID is taken": "NOT EXISTS (SELECT 1 FROM tokens WHERE id = NEW.id)",
    },
    "recipes": {
        "a recipe belongs to a Stage 2 or 3 token in the open version": is_open(
            "NEW.token_id", "a.stage >= 2"
        ),
        "a recipe grows one position at a time": """NEW.position = (
        SELECT coalesce(max(position) + 1, 0) FROM recipes WHERE token_id = NEW.token_id)""",
    },
    "versions": {
        "a version must be the next one": f"NEW.number = {OPEN_VERSION}",
        "a version must hold every ID so far": f"NEW.size = {NEXT_ID}",
        "a version needs its own name and fingerprint, the same profile and no fewer stages": """
        NOT EXISTS (
        SELECT 1 FROM versions
        WHERE name = NEW.name OR fingerprint = NEW.fingerprint
            OR profile <> NEW.profile OR stages > NEW.stages)""",
        "every ID of a version needs its character, token and recipe": """NOT EXISTS (
        SELECT 1 FROM id_allocations AS a
        WHERE a.id >= (SELECT coalesce(max(size), 0) FROM versions) AND NOT (
            (a.id IN (SELECT id FROM tokens) OR a.id IN (SELECT id FROM characters))
            AND (a.stage < 2 OR EXISTS (SELECT 1 FROM recipes WHERE token_id = a.id))))""",
    },
}

VOCABULARY = """
CREATE VIEW vocabulary AS
SELECT a.id, a.stage, a.kind, coalesce(t.text, char(c.code_point)) AS text, a.version,
    CASE a.kind
        WHEN 'char' THEN (SELECT count FROM character_frequencies WHERE code_point = c.code_point)
        WHEN 'word' THEN (SELECT count FROM word_frequencies WHERE text = t.text AND starts_word)
        WHEN 'piece' THEN (
            SELECT count FROM word_frequencies WHERE text = t.text AND NOT starts_word)
    END AS frequency
FROM id_allocations AS a
LEFT JOIN tokens AS t ON t.id = a.id
LEFT JOIN characters AS c ON c.id = a.id
"""

# Recipes nest two deep at most. SQLite would compute all of a recursive view for each lookup,
# but it carries a condition on `token_id` or `token` into both halves of this one.
LINEAGE_LEVEL = """
SELECT t.id AS token_id, t.text AS token, {depth} AS depth, {path} AS path, {r}.part_id AS part_id,
    coalesce(
        (SELECT text FROM tokens WHERE id = {r}.part_id),
        (SELECT char(code_point) FROM characters WHERE id = {r}.part_id)) AS part,
    (SELECT stage FROM id_allocations WHERE id = {r}.part_id) AS part_stage
FROM tokens AS t
JOIN recipes AS r1 ON r1.token_id = t.id
"""
LINEAGE = (
    "CREATE VIEW lineage AS"
    + LINEAGE_LEVEL.format(depth=1, r="r1", path="printf('%04d', r1.position)")
    + "UNION ALL"
    + LINEAGE_LEVEL.format(depth=2, r="r2", path="printf('%04d.%04d', r1.position, r2.position)")
    + "JOIN recipes AS r2 ON r2.token_id = r1.part_id"
)


def upgrade() -> None:
    create_vocabulary_tables()
    create_corpus_tables()
    create_guards()
    op.execute(sa.text(VOCABULARY))
    op.execute(sa.text(LINEAGE))


def required(name: str, type: type[sa.Integer] | type[sa.Text] = sa.Integer) -> sa.Column[object]:
    return sa.Column(name, type, nullable=False)


def allocated(table: str, column: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], ["id_allocations.id"], name=f"fk_{table}_{column}")


def create_vocabulary_tables() -> None:
    op.create_table(
        "versions",
        required("number"),
        sa.Column("name", sa.Text),
        sa.Column("note", sa.Text),
        required("profile", sa.Text),
        required("stages"),
        required("size"),
        required("fingerprint", sa.Text),
        required("created_at", sa.Text),
        sa.PrimaryKeyConstraint("number", name="pk_versions"),
        sa.UniqueConstraint("name", name="uq_versions_name"),
        sa.CheckConstraint("stages = 2 OR stages = 3", name="ck_versions_stages"),
    )
    op.create_table(
        "id_allocations",
        required("id"),
        required("stage"),
        required("kind", sa.Text),
        required("version"),
        sa.PrimaryKeyConstraint("id", name="pk_id_allocations"),
        sa.ForeignKeyConstraint(
            ["version"],
            ["versions.number"],
            name="fk_id_allocations_version",
            deferrable=True,
            initially="DEFERRED",
        ),
        sa.CheckConstraint(
            "stage IS CASE kind WHEN 'word' THEN 2 WHEN 'piece' THEN 2 WHEN 'composition' THEN 3 "
            "WHEN 'char' THEN 1 WHEN 'byte' THEN 1 WHEN 'special' THEN 0 END",
            name="ck_id_allocations_kind",
        ),
    )
    op.create_table(
        "characters",
        required("code_point"),
        required("id"),
        sa.PrimaryKeyConstraint("code_point", name="pk_characters"),
        sa.UniqueConstraint("id", name="uq_characters_id"),
        allocated("characters", "id"),
        sa.CheckConstraint("code_point BETWEEN 0 AND 1114111", name="ck_characters_code_point"),
    )
    op.create_table(
        "tokens",
        required("id"),
        required("text", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_tokens"),
        allocated("tokens", "id"),
    )
    op.create_index("ix_tokens_text", "tokens", ["text"])
    op.create_table(
        "recipes",
        required("token_id"),
        required("position"),
        required("part_id"),
        sa.PrimaryKeyConstraint("token_id", "position", name="pk_recipes"),
        allocated("recipes", "token_id"),
        allocated("recipes", "part_id"),
        sa.CheckConstraint("part_id >= 4 AND part_id < token_id", name="ck_recipes_part_id"),
        sqlite_with_rowid=False,
    )


def create_corpus_tables() -> None:
    op.create_table(
        "word_frequencies",
        required("text", sa.Text),
        required("starts_word"),
        required("count"),
        sa.PrimaryKeyConstraint("text", "starts_word", name="pk_word_frequencies"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "character_frequencies",
        required("code_point"),
        required("count"),
        sa.PrimaryKeyConstraint("code_point", name="pk_character_frequencies"),
    )
    op.create_table(
        "runs",
        required("id"),
        required("action", sa.Text),
        required("version"),
        sa.Column("target_size", sa.Integer),
        sa.Column("target_words", sa.Integer),
        required("settings", sa.Text),
        required("created_at", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_runs"),
        sa.ForeignKeyConstraint(["version"], ["versions.number"], name="fk_runs_version"),
    )
    op.create_table(
        "sources",
        required("id"),
        required("run_id"),
        required("path", sa.Text),
        required("size"),
        required("sha256", sa.Text),
        required("documents"),
        sa.PrimaryKeyConstraint("id", name="pk_sources"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_sources_run_id"),
    )


def create_guards() -> None:
    for table in PERMANENT_TABLES:
        refusal = f"SELECT RAISE(ABORT, '{table}: a row is never changed or removed');"
        checks = "\n".join(
            f"    SELECT RAISE(ABORT, '{table}: {message}') WHERE ({rule.strip()}) IS NOT 1;"
            for message, rule in INSERT_RULES[table].items()
        )
        for event, body in (("insert", checks), ("update", refusal), ("delete", refusal)):
            head = f"CREATE TRIGGER guard_{table}_{event} BEFORE {event.upper()} ON {table}"
            op.execute(sa.text(f"{head}\nBEGIN\n{body}\nEND"))
