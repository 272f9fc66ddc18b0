"""How each table of events was read. Earlier imports have no row, and are recognised by their duplicates alone."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "imports",
        sa.Column("recommender", sa.BigInteger, primary_key=True),
        sa.Column("digest", sa.BigInteger, primary_key=True),
        sa.Column("import_id", sa.BigInteger, primary_key=True),
        sa.Column("roles", sa.JSON, nullable=False),
        sqlite_with_rowid=False,
    )
