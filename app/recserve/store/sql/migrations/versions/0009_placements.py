"""Saved placements."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("recommenders", sa.Column("placements_revision", sa.BigInteger, nullable=False, server_default="0"))
    op.create_table(
        "placements",
        sa.Column("recommender", sa.BigInteger, primary_key=True),
        sa.Column("name", sa.LargeBinary, primary_key=True),
        sa.Column("document", sa.LargeBinary, nullable=False),
    )
