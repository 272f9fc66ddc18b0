"""When a recommender's events next expire, and indexes of an erasure's imports and of removed items."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("recommenders", sa.Column("expires_at", sa.Float, nullable=False, server_default="1e18"))
    op.create_index("ix_imports_import_id", "imports", ["recommender", "import_id"])
    removed = sa.text("status >= 3")
    op.create_index(
        "ix_items_removed", "items", ["recommender", "status"], sqlite_where=removed, postgresql_where=removed
    )
