"""k-means on partitioned Parquet gives what an upload of the same rows gives."""

from datetime import date

import numpy as np
import polars as pl
import pytest

from tests.distributed.lakes import rounded, told, upload, write
from tests.servers import ok, refused


def blobs(rows, width=3):
    random = np.random.default_rng(0)
    return 4 * random.normal(size=(5, width))[random.integers(5, size=rows)] + random.normal(size=(rows, width))


def customers(rows=4000):
    """Every kind of column. Some show what they are only in the last rows."""
    values, row = blobs(rows), pl.int_range(rows)
    return pl.DataFrame({"spend": 1e9 + 100 * values[:, 0], "visits": values[:, 1]}).select(
        id="c" + row.cast(str),
        spend=pl.when(row % 50 != 0).then("spend"),
        visits="visits",
        since=pl.lit(date(2024, 1, 1)) + pl.duration(days=pl.Series((values[:, 2] * 30).astype(int))),
        plan=pl.when(row > rows - 500).then(pl.lit("gold")).when(pl.col("visits") > 0).then(pl.lit("free")),
        late=pl.when(row >= rows - 2).then(pl.col("visits")),
        tips=pl.Series(np.random.default_rng(1).lognormal(1, 1.5, rows)),
        currency=pl.lit(978),
        row_number=row,
    )


def points():
    """Enough for a sample to stand in for them."""
    return pl.DataFrame(blobs(17_000), schema=["x", "y", "z"])


def embeddings():
    return pl.DataFrame({"embedding": blobs(1500, 20).astype(np.float32)})


def answers(http, name, table):
    path = f"/v1/kmeans/{name}"
    asked = http.post(f"{path}/cluster", files={"data": ("t.json", table.head(50).write_json())})
    found = asked, http.get(f"{path}/centroids"), http.get(f"{path}/assignments", params={"limit": len(table)})
    return [ok(answer) | {"version": None} for answer in found]


@pytest.mark.parametrize(
    ("rows", "fields"),
    [
        (customers, {}),
        (points, {"k": 5}),
        (points, {"k": 7, "init": "random", "tolerance": 1e-3, "scale": "robust"}),
        (embeddings, {"init": blobs(3, 20).tolist(), "scale": "none"}),
    ],
    ids=["chosen", "sampled", "random", "given"],
)
def test_a_source_equals_an_upload(remote, alone, http, lake, name, rows, fields):
    table, path = rows(), f"/v1/kmeans/{name}"
    expected, source = ok(upload(http, path, table, **fields)), write(lake / name, table)
    for each in (remote, alone):
        card = ok(each.put(path, json={"source": source} | fields))
        assert card["data"]["partitions"] > 1
        if not fields:
            assert "weighted sample" in card["data"]["notes"].pop()
        assert told(card) == rounded(told(expected))
        assert answers(each, name, table) == rounded(answers(http, name, table))


@pytest.mark.parametrize(
    ("table", "fields", "cause"),
    [
        ({"note": ["a b", "c d"]}, {"text_columns": ["note"]}, "Text, as in 'note'"),
        ({"x": [1.0, 1.0, 2.0]}, {"k": 3}, "2 distinct rows"),
        ({"x": [1.0, 2.0, float("inf")]}, {}, "row 3 of 'part-0.parquet'"),
        ({"id": ["a", "b", "a"], "x": [1, 2, 3]}, {}, "row 1 of 'part-0.parquet' and row 3"),
    ],
)
def test_refusals_name_their_cause(remote, lake, name, table, fields, cause):
    source = write(lake / name, pl.DataFrame(table), files=1)
    assert cause in refused(remote.put(f"/v1/kmeans/{name}", json={"source": source} | fields), 422)
