"""What several processes need to share a store: who runs a job, and what changed in a recommender since a revision."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    installation = op.create_table("installation", sa.Column("id", sa.String(32), primary_key=True))
    op.bulk_insert(installation, [{"id": secrets.token_hex(8)}])
    op.add_column("jobs", sa.Column("waiter", sa.Integer))
    op.add_column("jobs", sa.Column("runner", sa.Integer))
    op.add_column("jobs", sa.Column("artefact", sa.String(32)))
    op.add_column("jobs", sa.Column("progress", sa.Float))
    op.add_column("jobs", sa.Column("stage", sa.Text))
    for name in ("edits", "duplicates", "items_revision"):
        op.add_column("recommenders", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("items", sa.Column("revision", sa.BigInteger, nullable=False, server_default="0"))
    op.create_index("ix_items_revision", "items", ["recommender", "revision"])
    op.create_table(
        "edits",
        sa.Column("recommender", sa.BigInteger, primary_key=True),
        sa.Column("number", sa.BigInteger, primary_key=True),
        sa.Column("spans", sa.LargeBinary, nullable=False),
        sa.Column("person", sa.BigInteger),
        sa.Column("heir", sa.BigInteger),
    )
    # From here on, every block is in some log.
    op.execute("DELETE FROM event_blocks WHERE id NOT IN (SELECT block FROM event_log)")
