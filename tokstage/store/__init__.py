"""The SQLite store, and the only place with SQL.

`connection` and `loading` use the standard driver alone, so that loading a tokenizer does not
import SQLAlchemy. Alembic is imported only to create, upgrade or verify a store.
"""
