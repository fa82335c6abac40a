"""The SQLite store, and the only place with SQL.

Loading a version, making a new store and writing to one use the standard driver alone, so that
neither encoding nor a build waits for SQLAlchemy. Only upgrading and verifying import Alembic.
"""
