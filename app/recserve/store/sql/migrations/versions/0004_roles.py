"""The role of each attribute of a recommender's items. Those of stored recommenders are inferred here."""

import orjson
import sqlalchemy as sa
from alembic import op

from recserve.recommender.state.attributes.inference import with_roles
from recserve.recommender.state.attributes.schema import Schema

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("recommenders", sa.Column("roles", sa.JSON, nullable=False, server_default="{}"))
    recommenders = sa.table("recommenders", sa.column("key", sa.BigInteger), sa.column("roles", sa.JSON))
    items = sa.table(
        "items", sa.column("recommender", sa.BigInteger), sa.column("number"), sa.column("attributes", sa.LargeBinary)
    )
    connection = op.get_bind()
    for key in connection.scalars(sa.select(recommenders.c.key)).all():
        stored = sa.select(items.c.attributes).where(items.c.recommender == key).order_by(items.c.number)
        rows = [row for row in map(orjson.loads, connection.scalars(stored)) if row]
        roles = with_roles(Schema(), rows).inferred
        connection.execute(sa.update(recommenders).where(recommenders.c.key == key).values(roles=roles))
