"""Order exports as events: guests, continued lines, repeated lines and events against an item."""

import random
from collections import Counter

import pytest

from tests.servers import ok, refused
from tests.service.live.shops import Shop

HEADER = "order_id,customer_id,date,sku\n"
FIRST, SECOND = "2026-03-01T00:00:00Z", "2026-03-02T00:00:00Z"


@pytest.fixture
def server(any_server):
    return any_server


def send(shop, file, **fields):
    receipt = ok(shop.upload("events", file, **fields))
    return receipt["accepted"], receipt["duplicates"]


def lines(shop, *names):
    return [tuple(event[name] for name in names or ("basket", "user", "timestamp", "item")) for event in shop.log()]


def test_guests_count_for_baskets_and_popularity_and_are_no_users(http, shop):
    guests = "".join(f"{order},,2026-03-01,{item}\n" for order in range(2, 8) for item in ("jam", "rye"))
    file = HEADER + "1,ann,2026-03-01,mug\n" + guests + "9,bob,2026-03-02,tea\n"
    assert (send(shop, file), send(shop, file)) == ((14, 0), (0, 14))
    assert [user for (user,) in lines(shop, "user")] == ["ann", *[None] * 12, "bob"]
    assert set(shop.items("popular", n=2)) == {"jam", "rye"}
    assert shop.items("together", items=["jam"], n=1) == ["rye"]
    assert [result["user"] for result in shop.post("recommend/batch")["results"]] == ["ann", "bob"]
    assert shop.delete("events", item="jam")["deleted"] == 6
    assert shop.get("users", user="bob")["events"] == 1
    assert shop.delete("events", user="")["deleted"] == 0
    assert shop.post("users/merge", **{"from": "nobody", "into": "ann"})["moved"] == 0
    assert shop.post("users/merge", **{"from": "bob", "into": "ann"})["moved"] == 1
    assert http.delete(f"{shop.path}/users?user=ann").status_code == 204
    assert lines(shop, "user", "item") == [(None, "rye")] * 6


@pytest.mark.parametrize("form", ["json", "csv"])
def test_an_export_with_guests_and_repeated_lines_loads_back_as_it_was(http, shop, name, form):
    send(shop, HEADER + "1,ann,2026-03-01,mug\n" * 2)
    shop.add({"item": "tea"})
    shop.add(*[{"item": "jam", "timestamp": SECOND}] * 2)
    copy = Shop(http, f"{name}-copy").put(refit="manual")
    if form == "json":
        copy.add(*shop.log())
    else:
        send(copy, http.get(f"{shop.path}/events", headers={"accept": "text/csv"}).content)
    expected = [("1", "ann", FIRST, "mug")] * 2 + [(None, None, None, "tea")] + [(None, None, SECOND, "jam")] * 2
    assert lines(copy) == lines(shop) == expected


def test_a_misspelt_user_is_not_taken_for_a_guest(shop):
    for field in ("usr", "id"):
        assert "`user_column` to null" in refused(shop.send("events", data=[{field: "ann", "item": "tea"}]), 422)
    mixed = [{"user": "ann", "item": "tea"}, {"usr": "bob", "item": "tea"}]
    assert "Row 2 has no 'user', but has 'usr'" in refused(shop.send("events", data=mixed), 422)
    assert shop.log() == []
    assert "1 row with no user" in shop.add({"item": "tea", "basket": 1, "price": 2})["notes"][0]
    shop.add({"item": "tea", "till": 3}, user_column=None)
    shop.add({"user": None, "item": "tea", "till": 3}, {"user": "", "item": "tea"})
    assert lines(shop, "user") == [(None,)] * 4


@pytest.mark.parametrize(
    ("file", "users"),
    [
        ("user,item\nann,tea\nNULL,tea\n\\N,tea\nNA,tea\n", ["ann", None, None, "NA"]),
        ("user,item\n17,tea\nNA,tea\nnan,tea\n0,tea\n", ["17", None, None, "0"]),
        ("customer_id,billing_email,sku\n7,a@example.com,tea\n0,b@example.com,tea\n", ["7", None]),
        ("userId,anonymousId,item\nann,v1,tea\n,v2,tea\n,,tea\n", ["ann", "v2", None]),
    ],
)
def test_the_ways_in_which_exports_write_a_guest(shop, file, users):
    send(shop, file)
    assert [user for (user,) in lines(shop, "user")] == users


@pytest.mark.parametrize(
    ("line", "read"),
    [
        (",,,tea", ("1", "ann", FIRST)),
        ("1,,,tea", ("1", "ann", FIRST)),
        ("1,ann,,tea", ("1", "ann", FIRST)),
        ("1,,2026-03-01,tea", ("1", "ann", FIRST)),
        ("2,,,tea", ("2", None, None)),
        ("2,,2026-03-01,tea", ("2", None, FIRST)),
        (",,2026-03-02,tea", (None, None, SECOND)),
        ("1,bob,,tea", ("1", "bob", None)),
    ],
)
def test_a_line_continues_the_order_above_unless_it_says_otherwise(shop, line, read):
    send(shop, f"{HEADER}1,ann,2026-03-01,mug\n{line}\n3,,2026-03-02,jam\n,,,rye\n4,cem,2026-03-02,jam\n")
    assert lines(shop)[1:4] == [(*read, "tea"), ("3", None, SECOND, "jam"), ("3", None, SECOND, "rye")]


def test_a_guest_among_events_that_are_no_orders_continues_nothing(shop):
    bought = {"user": "ann", "item": "mug", "event": "buy", "basket": 1}
    shop.add(bought, {"item": "tea", "event": "view"})
    shop.add({"user": "bob", "item": "jam"}, bought, {"item": "tea"})
    shop.add({"user": "bob", "item": "jam"}, {"item": "tea"})
    assert [user for user, item in lines(shop, "user", "item") if item == "tea"] == [None] * 3


def test_overlapping_exports_leave_each_line_as_often_as_the_fullest_has_it(shop):
    draw, expected = random.Random(0), Counter()
    for _ in range(8):
        rows = [(draw.choice("12"), draw.choice(["ann", "bob"]), FIRST, draw.choice("ab")) for _ in range(40)]
        new = Counter(rows) - expected
        assert send(shop, HEADER + "\n".join(map(",".join, rows))) == (new.total(), 40 - new.total())
        expected += new
    assert Counter(lines(shop)) == expected


def test_repeated_lines_sent_again_around_a_merge_count_as_before(shop):
    file = HEADER + "1,{0},2026-03-01,mug\n" * 3
    for moved in (3, 0):
        send(shop, file.format("visitor"))
        assert shop.post("users/merge", **{"from": "visitor", "into": "ann"})["moved"] == moved
        assert send(shop, file.format("ann")) == (0, 3)
    assert lines(shop, "user") == [("ann",)] * 3


def test_a_return_on_the_day_of_its_purchase_is_no_duplicate(shop):
    for quantity in (1, -1):
        assert send(shop, f"user,item,date,quantity\nann,mug,2026-03-01,{quantity}\n") == (1, 0)


@pytest.mark.parametrize("event", ["dislike", "Order Refunded", "RETURN", "removeFromCart"])
def test_events_against_an_item_need_no_weights(shop, event):
    shop.add({"user": "ann", "item": "tea", "event": "view"}, {"user": "ann", "item": "jam", "event": "return_visit"})
    assert event in shop.add({"user": "ann", "item": "tea", "event": event})["notes"][0]
    assert shop.items(user="ann", seen="only") == ["jam"]
    shop.put(event_weights={"view": 1, "return_visit": 1, event: 1})
    assert set(shop.items(user="ann", seen="only")) == {"jam", "tea"}


def test_buying_an_item_outweighs_having_taken_it_out_of_the_cart(shop):
    events = enumerate(["add_to_cart", "remove_from_cart", "purchase"], 1_700_000_000)
    shop.add(*({"user": "ann", "item": "tea", "event": event, "timestamp": at} for at, event in events))
    assert shop.items(user="ann", seen="only") == ["tea"]


def test_the_items_of_one_nested_event_are_no_duplicates_of_each_other(shop):
    event = {"event_id": "e", "userId": "ann", "properties": {"products": [{"id": "mug"}, {"id": "tea"}]}}
    assert [shop.add(event)["accepted"] for _ in range(2)] == [2, 0]
    assert lines(shop, "user", "item", "event_id") == [("ann", "mug", "e"), ("ann", "tea", "e#2")]


@pytest.mark.parametrize(
    ("method", "path"),
    [("POST", "recommenders/{}/events"), ("POST", "recommenders/{}/items"), ("PUT", "recommenders/{}")]
    + [("PUT", family + "/{}-new") for family in ("lfm", "knn", "kmeans", "tfidf")],
)
def test_a_row_without_data_around_it_gets_a_short_hint(http, shop, method, path):
    answer = http.request(method, "/v1/" + path.format(shop.name), json={"user": "ann", "item": "tea", "rating": 5})
    assert refused(answer, 422).endswith('under `data`, as in {"data": [{"user": ..., "item": ...}]}.')
    assert len(answer.json()["detail"]) < 120


def test_a_line_with_no_sku_is_left_out_and_still_opens_its_order(shop):
    file = "Name,Email,Created at,Lineitem name,Lineitem sku\n#1,ann,2026-03-01,Tip,\n#1,,,Green tea,tea\n"
    assert "left out 1 row with no item in 'Lineitem sku', the first being row 1" in str(
        shop.upload("events", file).json()
    )
    assert send(shop, file) == (0, 1)
    assert lines(shop) == [("#1", "ann", FIRST, "tea")]
    assert "No row has an item" in refused(shop.upload("events", file.replace(",tea", ",")), 422)


def test_what_google_analytics_did_not_set_is_no_user_item_or_basket(http, shop):
    ok(http.put(shop.path, json={"event_weights": {"view_item": 1}}))
    file = """event_name,user_id,user_pseudo_id,transaction_id,item_id
page_view,ann,1.1,(not set),
view_promotion,ann,1.1,(not set),(not set)
view_item,ann,1.1,(not set),mug
view_item,(not set),2.2,(not set),tea
"""
    assert send(shop, file) == (2, 0)
    assert lines(shop, "user", "item", "basket") == [("ann", "mug", None), ("2.2", "tea", None)]
    assert "Row 5" in refused(shop.upload("events", file + "buy,ann,1.1,7,mug\n"), 422)


def test_a_guests_event_in_a_batch_does_not_go_to_the_user_above_it(shop):
    shop.add({"user": "ann", "item": "mug", "timestamp": FIRST}, {"user": None, "item": "tea"})
    shop.add({"user": "ann", "item": "jam", "basket": "1"}, {"item": "rye"})
    assert lines(shop, "user", "item") == [("ann", "mug"), (None, "tea"), ("ann", "jam"), (None, "rye")]


def test_nan_among_ids_that_pandas_made_floats_is_a_guest(shop):
    send(shop, HEADER + "1,17.0,2026-03-01,mug\n2,nan,2026-03-01,tea\n")
    assert lines(shop, "user") == [("17.0",), (None,)]


def test_the_billing_address_of_woocommerce_names_the_customer(shop):
    send(shop, "Order Number,Email (Billing),Email (Shipping),SKU\n1,ann@example.com,bob@example.com,mug\n")
    assert lines(shop, "user") == [("ann@example.com",)]


def test_a_later_export_is_read_as_the_earlier_ones_while_they_agree(shop):
    header = "user;item;date;quantity\n"
    unclear = header + "ann;tea;01/04/2026;1,250\n"
    refused(shop.upload("events", unclear), 422)
    send(shop, header + "ann;mug;25/03/2026;1,5\n")
    assert "read it as in earlier tables" in ok(shop.upload("events", unclear))["notes"][0]
    assert lines(shop, "timestamp", "weight")[1] == ("2026-04-01T00:00:00Z", 1.25)
    assert "`day_first`" in refused(shop.upload("events", "user,sku,time\nann,jam,01/04/2026\n"), 422)
    send(shop, header + "bob;mug;03/25/2026;1\n")
    assert "`day_first`" in refused(shop.upload("events", unclear), 422)


def test_a_variant_that_magento_writes_twice_is_bought_once(shop):
    rows = "1,7,NULL,shirt-m,1,4\n2,7,1,shirt-m,1,4\n3,7,NULL,kit,1,4\n4,7,3,ball,1,4\n"
    send(shop, "item_id,order_id,parent_item_id,sku,qty_ordered,customer_id\n" + rows)
    assert lines(shop, "item") == [("shirt-m",), ("kit",), ("ball",)]
