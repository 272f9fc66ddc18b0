"""Scoped keys, and the secrets that sign user tokens."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "scoped_keys",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("digest", sa.LargeBinary, nullable=False, unique=True),
        sa.Column("slot", sa.Integer, nullable=False),
        sa.Column("created", sa.Float, nullable=False),
        sa.Column("description", sa.JSON, nullable=False),
    )
    op.create_table(
        "token_secrets",
        sa.Column("recommender", sa.BigInteger, primary_key=True),
        sa.Column("person", sa.BigInteger, primary_key=True),
        sa.Column("id", sa.BigInteger, nullable=False, unique=True),
        sa.Column("secret", sa.LargeBinary, nullable=False),
        sa.Column("expires", sa.BigInteger, nullable=False),
    )
