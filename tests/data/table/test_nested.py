import io

import orjson
import polars as pl
import pytest

from recserve.data.inspection import inspect
from recserve.data.roles.interactions import read_interactions
from recserve.data.table.nested import unnest
from recserve.errors import Invalid, TooLarge
from recserve.schemas.base import TableRequest
from recserve.service.intake import Submission
from recserve.settings import Limits

NOON = 1772366400


def parquet(rows):
    file = io.BytesIO()
    pl.DataFrame(rows, infer_schema_length=None).write_parquet(file)
    return file.getvalue()


@pytest.fixture(params=["body", "lines", "parquet"])
def sent(request):
    def sent(rows, limits=None, **fields):
        if request.param == "body":
            submission = Submission(fields, orjson.dumps({"data": rows}))
        else:
            content = parquet(rows) if request.param == "parquet" else b"\n".join(map(orjson.dumps, rows))
            submission = Submission(fields, content, filename="events.jsonl")
        limits = Limits(**limits or {})
        asked = submission.request(TableRequest, limits)
        return submission.table(asked, limits), asked

    return sent


def events(table, request):
    read = read_interactions(table, request)
    amounts = [None] * len(read.item) if read.weight is None else [x if x == x else None for x in read.weight.tolist()]
    assert read.time is None or set(read.time.tolist()) == {NOON}
    return list(zip(read.users.take(read.user), read.items.take(read.item), amounts, strict=True)), read.columns


def test_segment_events_about_one_item_about_several_and_about_none(sent):
    common = {"userId": "ann", "timestamp": "2026-03-01T12:00:00Z", "context": {"app": {"name": "shop"}}}
    products = [{"product_id": "tea", "quantity": 2}, {"product_id": "jam", "quantity": 1}]
    rows = [
        common | {"event": "Viewed", "userId": None, "anonymousId": "v1", "properties": {"product_id": "mug"}},
        common | {"event": "Signed In", "properties": {"plan": "free"}},
        common | {"event": "Order Completed", "properties": {"order_id": "7", "products": products}},
    ]
    table, request = sent(rows)
    found, columns = events(table, request)
    assert found == [("v1", "mug", None), ("ann", "tea", 2), ("ann", "jam", 1)]
    assert columns["basket"] == "properties.order_id"
    assert "left out 1 row with no 'properties.products.product_id'" in table.notes
    assert events(*sent(rows[:1]))[0] == found[:1]


def test_ga4_events(sent):
    common = {"event_date": "20260301", "event_timestamp": NOON * 10**6, "user_id": None, "user_pseudo_id": "1.2"}
    common |= {"event_params": [{"key": "page", "value": {"string_value": "/"}}]}
    items = [{"item_id": "mug", "item_name": "Mug", "quantity": 3}, {"item_id": "tea", "item_name": "Tea"}]
    rows = [common | {"event_name": "page_view", "items": []}, common | {"event_name": "purchase", "items": items}]
    assert events(*sent(rows))[0] == [("1.2", "mug", 3), ("1.2", "tea", None)]


def test_mixpanel_and_snowplow_events(sent):
    mixpanel = {"event": "Viewed", "properties": {"distinct_id": "ann", "time": NOON, "Product ID": 7}}
    found, columns = events(*sent([mixpanel]))
    assert (found, columns["timestamp"]) == ([("ann", "7", None)], "properties.time")
    snowplow = {"app_id": "web", "event": "unstruct", "event_name": "action", "domain_userid": "v1"}
    snowplow |= {"derived_tstamp": NOON, "collector_tstamp": NOON + 1, "contexts_com_shop_product_1": [{"id": "mug"}]}
    found, columns = events(*sent([snowplow]))
    assert (found, columns["event"], columns["timestamp"]) == ([("v1", "mug", None)], "event_name", "derived_tstamp")


def test_a_dotted_name_settles_what_is_unclear(sent):
    rows = [{"who": {"login": "ann"}, "orders": [{"lines": [{"sku": "a", "product_id": 1}, {"sku": "b"}]}] * 2}]
    with pytest.raises(Invalid, match=r"'orders\.lines\.sku', 'orders\.lines\.product_id' could be the item"):
        events(*sent(rows))
    assert events(*sent(rows, item_column="Orders.Lines.SKU"))[0] == [("ann", item, None) for item in "abab"]


def test_a_plain_column_wins_over_a_nested_one(sent):
    rows = [{"user": "ann", "item": "mug", "page": {"product_id": "tea"}, "shown": [{"sku": "a"}, {"sku": "b"}]}]
    assert events(*sent(rows))[0] == [("ann", "mug", None)]


def test_a_bad_cell_in_a_list_is_named_by_the_row_that_was_sent(sent):
    rows = [{"user": "ann", "items": [{"sku": "a", "qty": amount} for amount in qty]} for qty in ("123", "4x")]
    with pytest.raises(Invalid, match=r"'items\.qty' has 'x' in row 2"):
        events(*sent(rows))


def test_inspection_shows_events_as_they_would_be_stored(sent):
    report = inspect(*sent([{"user": user, "items": [{"sku": "a"}, {"sku": "b"}]} for user in ("ann", None)]))
    assert [(column["name"], column["role"]) for column in report["columns"]] == [
        ("user", "user"),
        ("items.sku", "item"),
    ]
    assert (report["rows"], report["notes"]) == (4, ["read a row for each object in 'items'"])


def test_an_object_is_still_found_whole(sent):
    table, _ = sent([{"id": 1, "stock": {"berlin": 3, "south": {"rome": 0}}}])
    assert table.columns == ("id", "stock.berlin", "stock.south.rome")
    assert table.values(table.find("stock")) == [{"berlin": 3, "south": {"rome": 0}}]


def test_growth_and_nesting_are_bounded(sent):
    rows = [{"user": "x" * 2000, "items": [{"sku": "a"}] * 50, "others": [{"n": 1}]}]
    for limits in ({"max_rows": 49}, {"max_expanded_bytes": 50_000}):
        with pytest.raises(TooLarge):
            events(*sent(rows, limits))
    with pytest.raises(Invalid, match="second list"):
        sent(rows, item_column="items.sku", weight_column="others.n")
    with pytest.raises((TooLarge, Invalid), match="RECSERVE_MAX_JSON_DEPTH"):
        sent([{"a": {"b": {"c": {"d": {"e": {"f": 1}}}}}}], {"max_json_depth": 4})


def test_objects_that_share_no_keys_stay_whole(read):
    table = read([{"id": at, "seen": {f"k{at}": 1}} for at in range(2000)])
    assert unnest(table, TableRequest(), Limits()).columns == ("id", "seen")


def test_a_json_file_of_one_event_is_not_read_as_its_list(read):
    table = read('{"user_id": "ann",\n "items": [{"item_id": "mug"}, {"item_id": "tea"}]}', "event.json")
    found, _ = events(unnest(table, TableRequest(), Limits()), TableRequest())
    assert found == [("ann", "mug", None), ("ann", "tea", None)]
