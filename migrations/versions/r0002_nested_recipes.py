"""Views for fixed strings, whose recipes nest to any depth; and checksums of the counts."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

VOCABULARY = """
CREATE VIEW vocabulary AS
SELECT a.id, a.stage, a.kind, coalesce(t.text, char(c.code_point)) AS text, a.version,
    CASE a.kind
        WHEN 'char' THEN (SELECT count FROM character_frequencies WHERE code_point = c.code_point)
        WHEN 'word' THEN (
            SELECT count FROM word_frequencies WHERE text = ltrim(t.text, ' ') AND starts_word)
        WHEN 'piece' THEN (
            SELECT count FROM word_frequencies WHERE text = t.text AND NOT starts_word)
    END AS frequency
FROM id_allocations AS a
LEFT JOIN tokens AS t ON t.id = a.id
LEFT JOIN characters AS c ON c.id = a.id
"""

# SQLite would compute all of a recursive view for each lookup. Here the recursion starts from one
# token, and json_each turns its result into rows, so a condition on the token uses an index.
LINEAGE = """
CREATE VIEW lineage AS
SELECT t.id AS token_id, t.text AS token, (length(p.key) + 1) / 5 AS depth, p.key AS path,
    CAST(p.value AS INTEGER) AS part_id,
    coalesce(
        (SELECT text FROM tokens WHERE id = p.value),
        (SELECT char(code_point) FROM characters WHERE id = p.value)) AS part,
    (SELECT stage FROM id_allocations WHERE id = p.value) AS part_stage
FROM tokens AS t, json_each((
    WITH RECURSIVE below (path, id) AS (
        SELECT printf('%04d', position), part_id FROM recipes WHERE token_id = t.id
        UNION ALL
        SELECT printf('%s.%04d', path, position), part_id
        FROM below JOIN recipes ON token_id = below.id)
    SELECT json_group_object(path, id) FROM below)) AS p
"""


def upgrade() -> None:
    op.create_table(
        "checksums",
        sa.Column("table_name", sa.Text, nullable=False),
        sa.Column("crc32", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("table_name", name="pk_checksums"),
    )
    for name, definition in (("vocabulary", VOCABULARY), ("lineage", LINEAGE)):
        op.execute(sa.text(f"DROP VIEW {name}"))
        op.execute(sa.text(definition))
