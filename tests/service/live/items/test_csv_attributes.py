import csv
import io

import pytest

from tests.service.live.shops import GOODS, purchases


@pytest.fixture
def stocked(shop):
    goods = [good | {"score": f"={good['price']}", "item_score": "own"} for good in GOODS]
    shop.post("items", data=[*goods, {"item": "unsold", "rare": "yes", "hidden": True}])
    shop.add(*purchases(users=60, each=2))
    return shop


def table(shop, route, **fields):
    answer = shop.http.post(f"{shop.path}/{route}", json=fields, headers={"accept": "text/csv"})
    assert answer.status_code == 200
    return csv.DictReader(io.StringIO(answer.content.decode("utf-8-sig")))


@pytest.mark.parametrize(
    ("route", "fields", "lines"),
    [
        ("recommend/batch", {}, 120),
        ("recommend/batch", {"users": ["u1", "u2"]}, 4),
        ("recommend", {"user": "u1"}, 2),
        ("similar", {"item": "i1"}, 2),
        ("together", {"items": ["i1"]}, 2),
        ("popular", {}, 2),
    ],
)
@pytest.mark.parametrize("attributes", [["aisle", "price", "score", "item_score"], ["*"]])
def test_each_attribute_has_a_column(stocked, route, fields, lines, attributes):
    rows = list(table(stocked, route, n=2, attributes=attributes, **fields))
    assert len(rows) == lines
    for row in rows:
        good = GOODS[int(row["item"][1:])]
        assert (row["aisle"], float(row["price"])) == (good["aisle"], good["price"])
        assert (row["item_score"], row["item_item_score"]) == ("own", f"'={good['price']}")
        assert not {"attributes", None} & row.keys()


def test_a_batch_with_no_lines_has_the_same_header(stocked):
    empty = table(stocked, "recommend/batch", attributes=["*"], filter={"price": {"lt": 0}})
    assert empty.fieldnames == table(stocked, "recommend/batch", attributes=["*"]).fieldnames
    assert list(empty) == []
