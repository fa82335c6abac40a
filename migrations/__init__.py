"""The Alembic revisions that create and upgrade a store."""
