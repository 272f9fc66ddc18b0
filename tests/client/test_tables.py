"""Each kind of `data` gives what the same rows give in a JSON body."""

import gzip
import io
import os
import sys
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pytest

from recserve import Client, Invalid
from recserve.client.tables import uploads
from tests.servers import ok

GIVEN = {"k": 1, "metric": "l2", "weights": "uniform"}
POINTS = np.random.default_rng(0).normal(size=(20, 2)).round(3) * [1, 100]


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    monkeypatch.setattr(uploads, "LARGE_CELLS", 1 if request.param == "large" else 10**9)
    monkeypatch.setattr(uploads, "LARGE_ARRAY_CELLS", uploads.LARGE_CELLS)


def outcome(card, answer):
    return card["params"], card["data"], [(type(label), label) for label in answer["predictions"]], answer.get("ids")


def through_json(http, name, rows, **fields):
    card = ok(http.put(f"/v1/knn/{name}", json={"data": rows} | GIVEN | fields))
    return outcome(card, ok(http.post(f"/v1/knn/{name}/predict", json={"data": rows})))


def through_client(client, name, data, **fields):
    model = client.knn(name)
    return outcome(model.fit(data, **GIVEN, **fields).model_dump(), model.predict(data).model_dump())


@pytest.mark.parametrize("labels", [[1, 2], ["1", "007"], [True, False], [0.5, 1.5], [1, "two"]], ids=str)
def test_labels_keep_their_types(client, http, name, labels, monkeypatch):
    rows = [
        {"id": f"{at:03}", "x": x, "y": y if at % 7 else None, "kind": "ab"[at % 2], "label": labels[at % 2]}
        for at, (x, y) in enumerate(POINTS.tolist())
    ]
    expected = through_json(http, name, rows)
    assert expected[2][:2] == [(type(label), label) for label in labels]
    frame = pd.DataFrame(rows)
    forms = [rows, frame, frame.astype({"kind": "category", "label": "category"}).set_index("id")]
    for data in forms + ([] if "two" in labels else [pl.DataFrame(rows).lazy()]):
        assert through_client(client, name, data) == expected
    monkeypatch.setattr(uploads, "LARGE_CELLS", 1)
    assert through_client(client, name, rows) == expected


@pytest.mark.usefixtures("size")
def test_arrays_are_number_lists(client, http, name):
    labels = np.arange(20) % 3
    expected = through_json(http, name, POINTS.tolist(), labels=labels.tolist())
    forms = [
        POINTS.repeat(2, axis=1)[:, ::2],
        np.asfortranarray(POINTS),
        list(POINTS),
        POINTS.tolist(),
        pd.DataFrame(POINTS),
    ]
    for data, given in zip(forms, [labels, pd.Series(labels), pl.Series(labels), list(labels), labels], strict=True):
        assert through_client(client, name, data, labels=given) == expected


def test_fields_too_long_for_a_url_travel_in_a_form(client, name):
    points = np.arange(30_000.0)[:, None]
    model = client.knn(name)
    model.fit(points, labels=(points[:, 0] >= 100).tolist(), scale="none", **GIVEN)
    assert model.predict([[99], [100]]).predictions == [False, True]


def test_large_tables_travel_as_binary_files(server):
    heads = []
    with Client(server.url, event_hooks={"request": [lambda sent: heads.append(sent.read()[:2000])]}) as client:
        array = np.ones((uploads.LARGE_CELLS, 1))
        forms = [array, array.tolist(), [{"x": 1}] * len(array), pd.DataFrame(array), pl.DataFrame(array), array[:9]]
        assert [client.inspect(data).rows for data in forms] == list(map(len, forms))
    marks = [b"\x93NUMPY", *[b"ARROW1"] * 4, b'{"data":']
    assert all(mark in head for mark, head in zip(marks, heads, strict=True))


@pytest.mark.usefixtures("size")
def test_cells_of_other_types(client):
    moment = datetime(2024, 3, 25, 14, 30, tzinfo=UTC)
    rows = [
        {"n": np.int32(3), "price": Decimal("2.50"), "at": moment, "key": UUID(int=1), "long": 10**30},
        {"n": pd.NA, "price": float("nan"), "at": pd.NaT, "key": None, "long": 1},
    ]
    first, second = client.inspect(rows).sample
    assert list(first.values()) == [3, 2.5, moment.isoformat(), str(UUID(int=1)), str(10**30)]
    assert list(second.values()) == [None, None, None, None, 1]
    times = np.array(["2024-03-25T14:30"], "datetime64[ns]")
    assert client.inspect(times).sample == [{"0": "2024-03-25T14:30:00"}]
    assert client.inspect(np.ma.array([1.0, 2.0], mask=[0, 1])).sample == [{"0": 1}, {"0": None}]
    assert client.inspect(np.array([(1, "a")], [("n", int), ("word", "U1")])).sample == [{"n": 1, "word": "a"}]


def test_pandas_types_need_no_pyarrow(client, monkeypatch):
    frame = pd.DataFrame(
        {
            "n": pd.array([2**60 + 1, None], "Int64"),
            "word": pd.array(["007", None], pd.StringDtype("python")),
            "at": pd.to_datetime(["2024-03-25T15:30+01:00", None]),
            "vector": [np.ones(2), np.zeros(2)],
        }
    )
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    report = client.inspect(frame)
    assert list(report.sample[0].values()) == [2**60 + 1, "007", "2024-03-25T14:30:00", [1, 1]]
    assert list(report.sample[1].values()) == [None, None, None, [0, 0]]


def test_files(client, tmp_path):
    text = "user,item\n007,thé\n"
    (tmp_path / "plain.csv").write_text(text)
    (tmp_path / "packed.gz").write_bytes(gzip.compress(text.encode()))
    reader, writer = os.pipe()
    with os.fdopen(writer, "w") as pipe:
        pipe.write(text)
    with gzip.open(tmp_path / "packed.gz") as unpacking, os.fdopen(reader):
        paths = [tmp_path / "plain.csv", str(tmp_path / "packed.gz"), f"/dev/fd/{reader}"]
        for data in [*paths, text.encode(), io.StringIO(text), unpacking, {"user": "007", "item": "thé"}]:
            assert client.inspect(data).sample == [{"user": "007", "item": "thé"}]


def test_none_leaves_a_field_out_but_clears_a_role(client):
    for data in (b"user,item,rating\na,b,3\n", [{"user": "a", "item": "b", "rating": 3}]):
        report = client.inspect(data, rating_column=None, delimiter=None, sheet=None)
        assert [column.role for column in report.columns] == ["user", "item", None]


@pytest.mark.usefixtures("size")
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("no such file.csv", "No such file"),
        ([[1.0], [float("inf")]], "not finite"),
        (np.array([[1.0], [np.inf]]), "not finite"),
        ({"x": [1, 2], "y": [3, 4]}, "dict of lists"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "two columns named 'x'"),
        ([{"x": object()}], "type object"),
        (["\ud800"], "JSON"),
        (7, "type int"),
        (pd.DataFrame({"x": []}), "no rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_bad_data_names_its_cause(client, name, data, cause):
    with pytest.raises(Invalid, match=cause):
        client.kmeans(name).fit(data, k=1)
