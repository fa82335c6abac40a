"""${message}"""

import sqlalchemy as sa
from alembic import op

from tokstage.store.transactions import guards_lifted

revision = ${repr(up_revision)}
down_revision = ${repr(down_revision)}


def upgrade() -> None:
    # Batch mode drops a table's triggers and fails on views, so both are set aside meanwhile.
    with guards_lifted(op.get_bind()):
        ${upgrades.replace("\n", "\n    ") if upgrades else "pass"}
