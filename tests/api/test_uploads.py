"""A file as the whole body, and answers in Arrow."""

import gzip
import io

import numpy as np
import polars as pl
import pytest

from recserve.api.request.bodies import BodyBudget
from tests import datasets
from tests.servers import ok

ARROW = "application/vnd.apache.arrow.file"


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def typed(media):
    return {"content-type": media}


@pytest.fixture(scope="module")
def line(server):
    ok(server.http.put("/v1/kmeans/line", json={"data": [[0, 0], [9, 9]], "init": [[0, 0], [9, 9]], "scale": "none"}))
    return "/v1/kmeans/line/cluster"


@pytest.mark.parametrize(("rows", "way"), [(3, "whole"), (400_000, "whole"), (400_000, "form"), (400_000, "chunked")])
@pytest.mark.parametrize(
    ("media", "write"),
    [
        ("application/x-npy", lambda points: written(lambda file: np.save(file, points))),
        ("application/octet-stream", lambda points: written(lambda file: np.save(file, np.asfortranarray(points)))),
        ("application/vnd.apache.parquet", lambda points: written(pl.DataFrame(points, ["0", "1"]).write_parquet)),
        ("text/csv; charset=utf-8", lambda points: pl.DataFrame(points).write_csv(include_header=False).encode()),
    ],
)
def test_a_file_as_the_body_gives_each_row_its_cluster(http, line, media, write, rows, way):
    points = np.random.default_rng(0).uniform(0, 9, (rows, 2)).astype(np.float32)
    points[1, 0] = np.nan
    # A long body of a known length is held in memory, and a form or one of an unknown length is spooled.
    content = iter([write(points)]) if way == "chunked" else write(points)
    sent = {"files": {"data": content}} if way == "form" else {"content": content, "headers": typed(media)}
    answer = ok(http.post(line, **sent))
    points[1, 0] = 0
    distances = np.linalg.norm(points[:, None] - [[0, 0], [9, 9]], axis=2)
    np.testing.assert_allclose(answer["distances"], distances.min(axis=1), atol=1e-5)
    np.testing.assert_allclose(distances[np.arange(rows), answer["clusters"]], distances.min(axis=1), atol=1e-5)


def test_the_declared_charset_of_a_body_is_obeyed(http):
    sent = {"content": "city,size\nŁódź,1\n".encode("cp1250"), "headers": {"content-type": "text/csv; charset=cp1250"}}
    assert ok(http.post("/v1/tables/inspect", **sent))["sample"][0]["city"] == "Łódź"


def test_long_bodies_share_a_budget():
    budget, size = BodyBudget(threads=1), 30 << 20
    assert [budget.reserve(each) for each in (2 * size, size, size, size)] == [0, size, size, 0]
    budget.release(size)
    assert budget.reserve(size) == size


def test_a_long_fit_fills_the_empty_cells_of_its_mapped_array(http, name):
    points = np.repeat(np.float32([[1, 1], [1, 1], [7, 7]]), 50_000, axis=0)
    points[0, 0] = np.nan
    fields, file = {"init": "[[0, 0], [9, 9]]", "scale": "none"}, written(lambda file: np.save(file, points))
    ok(http.put(f"/v1/kmeans/{name}", content=file, params=fields, headers=typed("application/x-npy")))
    assert ok(http.get(f"/v1/kmeans/{name}/centroids"))["centroids"] == [[1, 1], [7, 7]]


def test_the_query_string_beside_a_file_is_read_as_a_form(http, name):
    fields = {"init": "[[0, 0], [9, 9]]", "id_column": "null", "scale": "none", "feature_columns": '["id", "y"]'}
    file = gzip.compress(b"id,x,y\n0,5,1\n9,5,8\n")
    ok(http.put(f"/v1/kmeans/{name}", content=file, params=fields, headers=typed("application/gzip")))
    assert ok(http.get(f"/v1/kmeans/{name}/centroids"))["centroids"] == [[0, 1], [9, 8]]


def test_a_field_that_is_a_word_or_a_list_takes_the_word_in_a_form(http, name):
    card = ok(http.put(f"/v1/kmeans/{name}", files={"data": "x\n0\n1\n8\n9\n"}, data={"init": "random", "k": "2"}))
    assert card["params"]["init"] == "random"


@pytest.mark.parametrize(
    ("headers", "rows"),
    [
        (typed("text/csv"), 1),
        (typed("text/plain"), 2),
        (typed("application/octet-stream") | {"content-disposition": 'attachment; filename="a.txt"'}, 2),
    ],
)
def test_the_type_or_name_of_a_body_breaks_a_tie(http, headers, rows):
    assert ok(http.post("/v1/tables/inspect", content="Apples\npears and plums\n", headers=headers))["rows"] == rows


@pytest.mark.parametrize(
    ("family", "route"),
    [("knn", "predict"), ("knn", "neighbors"), ("kmeans", "cluster"), ("tfidf", "keywords"), ("lfm", "predict")],
)
def test_an_arrow_answer_has_the_columns_of_the_csv(http, name, family, route):
    ok(datasets.upload(http, family, name, rows=200))
    rows = datasets.table(family, 200).head(9).to_csv(index=False)
    as_csv, as_arrow = (
        http.post(f"/v1/{family}/{name}/{route}", content=rows, headers=typed("text/csv") | {"accept": accept})
        for accept in ("text/csv", ARROW)
    )
    assert as_arrow.headers["content-type"] == ARROW
    frame = pl.read_ipc(as_arrow.content)
    assert any(dtype.is_float() for dtype in frame.dtypes)
    assert frame.equals(pl.read_csv(as_csv.content, schema=frame.schema))


def test_a_streamed_csv_is_marked_as_utf8_before_any_row_needs_it(http, name):
    ok(datasets.upload(http, "lfm", name, rows=200))
    answer = http.post(f"/v1/lfm/{name}/recommend/batch", json={}, headers={"accept": "text/csv"})
    assert answer.content.startswith(b"\xef\xbb\xbfuser,")


def test_kept_cells_reach_an_arrow_answer_whole_and_under_names_of_their_own(http, name):
    ok(http.put(f"/v1/knn/{name}", json={"data": [{"x": 1}, {"x": 5}], "k": 1}))
    asked = {"data": [{"x": 1, "row": ["b", "c"], "input_row": "mine"}], "keep": ["row", "input_row"]}
    answer = http.post(f"/v1/knn/{name}/neighbors", json=asked, headers={"accept": "application/vnd.apache.arrow.file"})
    (line,) = pl.read_ipc(answer.content).to_dicts()
    assert (line["row"], line["input_row"], line["input_input_row"]) == (0, "mine", '["b","c"]')
