"""Adopted phrases may hold line ends and digits, and end in white space.

No table changes. The number keeps out an older release, which would encode such a store wrongly.
"""

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    pass
