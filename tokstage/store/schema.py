"""The tables at the newest revision. The guards and views live in `migrations/`."""

from sqlalchemy import CheckConstraint, Column, ForeignKey, Integer, MetaData, Table, Text

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)


def _of_a_version() -> ForeignKey:
    """A version's own row is written last, and closes it."""
    return ForeignKey("versions.number", deferrable=True, initially="DEFERRED")


versions = Table(
    "versions",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("name", Text, unique=True),
    Column("note", Text),
    Column("profile", Text, nullable=False),
    Column("stages", Integer, nullable=False),
    Column("size", Integer, nullable=False),
    Column("fingerprint", Text, nullable=False),
    Column("created_at", Text, nullable=False),
    CheckConstraint("stages = 2 OR stages = 3", name="ck_versions_stages"),
)

id_allocations = Table(
    "id_allocations",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("stage", Integer, nullable=False),
    Column("kind", Text, nullable=False),
    Column("version", Integer, _of_a_version(), nullable=False),
    CheckConstraint(
        "stage IS CASE kind WHEN 'word' THEN 2 WHEN 'piece' THEN 2 WHEN 'composition' THEN 3 "
        "WHEN 'char' THEN 1 WHEN 'byte' THEN 1 WHEN 'special' THEN 0 END",
        name="ck_id_allocations_kind",
    ),
)

characters = Table(
    "characters",
    metadata,
    Column("code_point", Integer, primary_key=True),
    Column("id", Integer, ForeignKey("id_allocations.id"), nullable=False, unique=True),
    CheckConstraint("code_point BETWEEN 0 AND 1114111", name="ck_characters_code_point"),
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", Integer, ForeignKey("id_allocations.id"), primary_key=True),
    Column("text", Text, nullable=False, index=True),
)

recipes = Table(
    "recipes",
    metadata,
    Column("token_id", Integer, ForeignKey("id_allocations.id"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("part_id", Integer, ForeignKey("id_allocations.id"), nullable=False),
    CheckConstraint("part_id >= 0 AND part_id <> token_id", name="ck_recipes_part_id"),
    sqlite_with_rowid=False,
)

originals = Table(
    "originals",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("tokenizer", Text, nullable=False),
)

retirements = Table(
    "retirements",
    metadata,
    Column("id", Integer, ForeignKey("id_allocations.id"), primary_key=True),
    Column("version", Integer, _of_a_version(), nullable=False),
)

version_details = Table(
    "version_details",
    metadata,
    Column("version", Integer, _of_a_version(), primary_key=True),
    Column("formerly", Text, nullable=False),
    Column("rules", Text, nullable=False),
)

word_frequencies = Table(
    "word_frequencies",
    metadata,
    Column("text", Text, primary_key=True),
    Column("starts_word", Integer, primary_key=True),
    Column("count", Integer, nullable=False),
    sqlite_with_rowid=False,
)

character_frequencies = Table(
    "character_frequencies",
    metadata,
    Column("code_point", Integer, primary_key=True),
    Column("count", Integer, nullable=False),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("action", Text, nullable=False),
    Column("version", Integer, ForeignKey("versions.number"), nullable=False),
    Column("target_size", Integer),
    Column("target_words", Integer),
    Column("settings", Text, nullable=False),
    Column("created_at", Text, nullable=False),
)

sources = Table(
    "sources",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run_id", Integer, ForeignKey("runs.id"), nullable=False),
    Column("path", Text, nullable=False),
    Column("size", Integer, nullable=False),
    Column("sha256", Text, nullable=False),
    Column("documents", Integer, nullable=False),
)

checksums = Table(
    "checksums",
    metadata,
    Column("table_name", Text, primary_key=True),
    Column("crc32", Integer, nullable=False),
)
