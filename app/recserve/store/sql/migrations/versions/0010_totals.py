"""Served lists are added up: one row for each user and day, and totals by bucket of users and span of days."""

import zlib
from collections import defaultdict

import numpy as np
import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_BUCKETS, _SPANS = 256, (1, 8, 64)
# For each row of a total: its lists, the users who were last seen on a day, and the users who were seen on it.
_DAILY = (
    "SELECT day, placement, arm, origin & 255, sum(lists) FROM served_lists WHERE recommender = :key"
    " GROUP BY 1, 2, 3, 4",
    "SELECT day, placement, arm, 0, count(*) FROM (SELECT max(day) AS day, placement, arm FROM served_lists"
    " WHERE recommender = :key AND arm > 0 GROUP BY person, placement, arm) AS latest GROUP BY 1, 2, 3",
    "SELECT day, placement, arm, 0, count(*) FROM served_lists WHERE recommender = :key AND arm > 0 GROUP BY 1, 2, 3",
)


def upgrade() -> None:
    op.rename_table("served_lists", "old_lists")
    op.rename_table("shown_items", "old_shown")
    op.create_table(
        "served_lists",
        *_keys("recommender", "person", "placement", "arm", "origin", "day"),
        sa.Column("lists", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    totals = op.create_table(
        "served_totals",
        *_keys("recommender", "span", "day", "placement", "arm"),
        sa.Column("counts", sa.LargeBinary, nullable=False),
    )
    shown = op.create_table(
        "shown_items",
        *_keys("recommender", "span", "day", "placement"),
        sa.Column("name", sa.LargeBinary, nullable=False),
        sa.Column("bitmap", sa.LargeBinary, nullable=False),
    )
    op.execute(
        "INSERT INTO served_lists SELECT recommender, person, placement, arm, person & 65535, day, sum(lists)"
        " FROM old_lists GROUP BY recommender, person, placement, arm, day"
    )
    op.create_index("ix_served_lists_day", "served_lists", ["recommender", "day"])
    for key in op.get_bind().scalars(sa.text("SELECT key FROM recommenders")).all():
        op.bulk_insert(totals, _totals(key))
        op.bulk_insert(shown, _shown(key))
    op.drop_table("old_lists")
    op.drop_table("old_shown")


def _keys(*names: str) -> list[sa.Column[int]]:
    wide = {"recommender", "person"}
    return [sa.Column(name, sa.BigInteger if name in wide else sa.Integer, primary_key=True) for name in names]


def _totals(key: int) -> list[dict[str, object]]:
    totals = defaultdict[tuple[int, ...], np.ndarray](lambda: np.zeros((len(_DAILY), _BUCKETS), "<i8"))
    for kind, query in enumerate(_DAILY):
        for day, placement, arm, bucket, count in op.get_bind().execute(sa.text(query), {"key": key}):
            for span in _SPANS:
                totals[span, day - day % span, placement, arm][kind, bucket] += int(count)
    return [
        {"recommender": key, "span": span, "day": day, "placement": placement, "arm": arm}
        | {"counts": zlib.compress(counts.tobytes(), 1)}
        for (span, day, placement, arm), counts in totals.items()
    ]


def _shown(key: int) -> list[dict[str, object]]:
    query = sa.text("SELECT day, placement, name, bitmap FROM old_shown WHERE recommender = :key")
    bitmaps, names = defaultdict[tuple[int, ...], int](int), {}
    for day, placement, name, bitmap in op.get_bind().execute(query, {"key": key}):
        names[placement] = name
        for span in _SPANS:
            bitmaps[span, day - day % span, placement] |= int.from_bytes(bitmap, "little")
    return [
        {"recommender": key, "span": span, "day": day, "placement": placement, "name": names[placement]}
        | {"bitmap": bitmap.to_bytes((bitmap.bit_length() + 7) // 8, "little")}
        for (span, day, placement), bitmap in bitmaps.items()
    ]
