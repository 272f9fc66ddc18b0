"""How a recommender's tables of events wrote their dates and numbers."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("recommenders", sa.Column("conventions", sa.JSON, nullable=False, server_default="{}"))
