import json
import shutil
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import CheckConstraint, inspect

from tests.support import ROOT, rows
from tokstage import Store, Tokenizer
from tokstage.errors import StoreError
from tokstage.store import connection, schema, transactions
from tokstage.store.transactions import opened

FIXTURES = ROOT / "tests" / "fixtures"

NEXT_REVISION = """
from contextlib import nullcontext
import sqlalchemy as sa
from alembic import op
from tokstage.store.transactions import guards_lifted

revision, down_revision = "9000", "{head}"

def upgrade():
    with {guard}:
        for table in {tables}:
            with op.batch_alter_table(table, recreate="always") as batch:
                batch.add_column(sa.Column("extra", sa.Text))
"""


def checks_in(path):
    with opened(Path(path)) as link:
        found = inspect(link).get_multi_check_constraints().values()
        return {(check["name"], check["sqltext"]) for checks in found for check in checks}


def test_the_models_match_the_migrations(store):
    assert ScriptDirectory(transactions.migrations_folder()).get_heads() == [connection.REVISION]
    with opened(store.path) as link:
        assert compare_metadata(MigrationContext.configure(link), schema.metadata) == []
    assert checks_in(store) == {
        (constraint.name, str(constraint.sqltext))
        for table in schema.metadata.tables.values()
        for constraint in table.constraints
        if isinstance(constraint, CheckConstraint)
    }


def test_a_new_store_has_the_schema_that_the_migrations_leave(store):
    """If this fails after a new revision, run .ci/make_schema.py."""
    Path("migrated.db").touch()
    with transactions.transaction(Path("migrated.db"), "BEGIN") as link:
        transactions.run_revisions(link)
    for query in (
        "SELECT type, name, tbl_name, sql FROM sqlite_master ORDER BY name",
        "SELECT * FROM alembic_version",
    ):
        assert rows(store.path, query) == rows("migrated.db", query)


@pytest.fixture
def add_revision(monkeypatch):
    def add(guard, tables):
        folder = Path(shutil.copytree(ROOT / "migrations", "migrations")).resolve()
        source = NEXT_REVISION.format(head=connection.REVISION, guard=guard, tables=tables)
        (folder / "versions" / "r9000.py").write_text(source)
        monkeypatch.setattr(transactions, "migrations_folder", lambda: folder)
        monkeypatch.setattr(connection, "REVISION", "9000")

    return add


def test_a_new_revision_loses_no_guard_check_or_row(cli, store, add_revision):
    def content():
        columns = {name: ",".join(t.columns.keys()) for name, t in schema.metadata.tables.items()}
        tables = [
            set(rows(store.path, f"SELECT {names} FROM {name}")) for name, names in columns.items()
        ]
        guards = "SELECT sql FROM sqlite_master WHERE type IN ('trigger', 'view') ORDER BY name"
        return tables, rows(store.path, guards), checks_in(store)

    before = content()
    add_revision("guards_lifted(op.get_bind())", list(schema.metadata.tables))
    assert "db upgrade" in cli("db", "info", code=1).stderr
    assert "went from format 0004" in cli("db", "upgrade").stderr
    assert content() == before
    assert store.verify() == []
    assert rows(store.path, "SELECT count(extra) FROM tokens") == [(0,)]
    assert store.extend(add=1).version == 2
    assert "already" in cli("db", "upgrade").stderr


def test_a_revision_that_alembic_writes_from_the_template_runs(store):
    config = Config()
    config.set_main_option("script_location", shutil.copytree(ROOT / "migrations", "migrations"))
    command.revision(config, "Nothing", rev_id="9000")
    with opened(store.path, write=True) as config.attributes["connection"]:
        command.upgrade(config, "head")
    assert rows(store.path, "SELECT version_num FROM alembic_version") == [("9000",)]


def test_a_revision_that_would_drop_a_guard_is_rolled_back(store, add_revision):
    before = store.path.read_bytes()
    add_revision("nullcontext(op.execute('PRAGMA legacy_alter_table = ON'))", ["recipes"])
    with pytest.raises(StoreError, match="would lose guard_recipes_delete"):
        Store.upgrade(store)
    assert store.path.read_bytes() == before


@pytest.mark.filterwarnings("ignore::tokstage.errors.UnknownCharacterWarning")
@pytest.mark.parametrize("known", sorted(FIXTURES.glob("*.ids.json")), ids=lambda path: path.name)
def test_files_of_every_released_format_open_whole_and_encode_the_same(engine, known):
    """The fixtures are never regenerated. A new format adds its own beside them."""
    stem, expected = known.name.removesuffix(".ids.json"), json.loads(known.read_text())
    path = shutil.copy(FIXTURES / f"{stem}.db", "old.db")
    Store.upgrade(path)
    for source in (path, FIXTURES / f"{stem}.jsonl"):
        assert Store.open(source).verify() == []
        for fingerprint, ids in expected["ids"].items():
            assert Tokenizer.load(source, at=fingerprint).encode(expected["text"]) == ids
    assert Store.open(path).info().units == expected["units"]
    assert Store.open(path).extend(texts=["Quixotic quizzes"] * 2, add=20).new_version


@pytest.mark.parametrize("profile", ["exact", "literal", "mse-glm", "adopted"])
def test_a_store_of_release_0_3_0_needs_no_upgrade_and_gains_no_bytes_unasked(profile):
    store = Store.open(shutil.copy(FIXTURES / f"release-0.3.0-{profile}.db", "old.db"))
    before = Tokenizer.load(store).fingerprint
    change = store.extend(texts=["Quixotic quizzes"] * 2, add=20)
    assert change.new_version
    assert "byte" not in change.added
    assert Tokenizer.load(store, at=2).fingerprint == before
