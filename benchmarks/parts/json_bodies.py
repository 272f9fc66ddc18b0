"""A table of numbers as a JSON body, beside the same table as CSV. Both are written before the clock starts."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import orjson
import polars as pl

from benchmarks.harness import COMPLETE, Bench, Entrant, Race, answer, as_text
from benchmarks.inputs import interactions
from benchmarks.inputs.points import blobs

SIZES = (10**6,)
MOST_TIMES_CSV = 2


def _race(bench: Bench, work: str, method: str, path: str, table: pl.DataFrame, **fields: Any) -> Race:
    """Rows of floats are sent as lists, and others as objects."""
    is_matrix = all(kind.is_float() for kind in table.dtypes)
    rows = {"data": table.to_numpy(order="c"), "names": table.columns} if is_matrix else {"data": table.to_dicts()}

    def judge(found: dict[str, Any]) -> float:
        return (found["data"]["rows"] if method == "PUT" else len(found["distances"])) / len(table)

    def entrant(body: bytes, media: str) -> Entrant:
        def send() -> dict[str, Any]:
            chunks = (body[at : at + (1 << 20)] for at in range(0, len(body), 1 << 20))
            headers = {"content-type": media, "content-length": str(len(body))}
            return answer(bench.http.request(method, path, content=chunks, params=as_text(fields), headers=headers))

        return Entrant(send, judge)

    json = entrant(orjson.dumps(rows, option=orjson.OPT_SERIALIZE_NUMPY), "application/json")
    peers = {"the same as CSV": entrant(table.write_csv().encode(), "text/csv")}
    return Race(f"{work}, {len(table):,} × {table.width}, as JSON", COMPLETE, json, peers, goal=1 / MOST_TIMES_CSV)


def _points(rows: int, columns: int) -> pl.DataFrame:
    return pl.DataFrame(blobs(rows, columns, 64, 3), orient="row")


def tables(bench: Bench) -> Iterator[Race]:
    race, pairs = partial(_race, bench), interactions.generate(bench.rows).select("user", "item")
    yield race("ALS fit", "PUT", "/v1/lfm/shop", pairs, factors=64, regularization=55, confidence=4, max_iter=5)
    narrow, middle = _points(bench.rows, 4), _points(bench.rows // 10, 32)
    yield race("kNN fit", "PUT", "/v1/knn/points", narrow, k=10, scale="none", metric="l2")
    yield race("kNN `neighbors`", "POST", "/v1/knn/points/neighbors", narrow.head(bench.rows // 50))
    yield race("k-means fit", "PUT", "/v1/kmeans/groups", narrow, k=100, scale="none")
    bench.send("PUT", "/v1/kmeans/groups", data=middle.head(1000).to_dicts(), k=64, scale="none")
    yield race("k-means `cluster`", "POST", "/v1/kmeans/groups/cluster", middle)


GROUPS = (tables,)
