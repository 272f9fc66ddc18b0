"""What a restart must not forget about fits in the background: since when one is owed, and which failed."""

import time

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("models", sa.Column("failed_fits", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("models", sa.Column("fit_failure", sa.JSON(none_as_null=True)))
    op.add_column("recommenders", sa.Column("changed_at", sa.Float, nullable=False, server_default="0"))
    op.execute(sa.text("UPDATE recommenders SET changed_at = :now").bindparams(now=time.time()))
