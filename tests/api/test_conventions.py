"""A query's numbers and dates are read as those of the fit were."""

import pytest

from tests.servers import ok

GRAMS = "weight;ratio;size\n7;2,48;light\n8;2,5;light\n7.250;2,48;heavy\n7.400;2,5;heavy\n"
DECIMALS = "weight;size\n7,25;light\n8,5;light\n7250;heavy\n7400;heavy\n"
DAY_FIRST = "day,season\n25/01/2026,winter\n02/02/2026,winter\n25/06/2026,summer\n02/07/2026,summer\n"
MONTH_FIRST = "day,season\n01/25/2026,winter\n02/02/2026,winter\n06/25/2026,summer\n07/02/2026,summer\n"


def sent(data):
    return {"files": {"data": ("data.csv", data)}} if isinstance(data, str) else {"json": {"data": data}}


@pytest.mark.parametrize(
    ("table", "target", "queries"),
    [
        (
            GRAMS,
            "size",
            [
                ("weight;ratio\n7.250;2\n", "heavy"),
                ("weight,ratio\n7.250,2\n", "heavy"),
                ([{"weight": "7.250", "ratio": "2,48"}], "heavy"),
                ([["7.250", 2.48]], "heavy"),
                ([{"weight": "7,250", "ratio": 2}], "light"),
                ([{"weight": 7.125, "ratio": 2}], "light"),
                ("weight,ratio\n7.250,2.48\n", "light"),
            ],
        ),
        (DECIMALS, "size", [([{"weight": "7,250"}], "light"), ("weight\n7.250\n", "light")]),
        (DAY_FIRST, "season", [([{"day": "01/07/2026"}], "summer"), ("day\n07/01/2026\n", "winter")]),
        (MONTH_FIRST, "season", [([{"day": "01/07/2026"}], "winter"), ("day\n25/06/2026\n", "summer")]),
    ],
    ids=["thousands", "decimals", "day first", "month first"],
)
def test_what_a_query_leaves_open_is_read_as_at_the_fit(http, name, table, target, queries):
    ok(http.put(f"/v1/knn/{name}", data={"k": 1, "scale": "none", "target_column": target}, **sent(table)))
    for query, expected in queries:
        assert ok(http.post(f"/v1/knn/{name}/predict", **sent(query)))["predictions"] == [expected], query


def test_a_given_order_is_remembered_and_a_query_may_give_another(http, name):
    ok(http.put(f"/v1/kmeans/{name}", data={"k": 2, "day_first": True}, **sent("day\n01/01/2026\n01/07/2026\n")))

    def cluster(day, **fields):
        return ok(http.post(f"/v1/kmeans/{name}/cluster", json={"data": [{"day": day}], **fields}))["clusters"]

    assert cluster("02/07/2026") == cluster("2026-07-02") != cluster("02/07/2026", day_first=False)
