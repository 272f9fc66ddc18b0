import csv
import io
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers import ok, refused
from tests.service.live.shops import GOODS, Shop, purchases

TEA = {"user": "ann", "item": "tea"}
AT_NOON = TEA | {"timestamp": "2026-03-01T12:00:00Z"}


@pytest.fixture
def server(any_server):
    return any_server


def counts(receipt):
    return receipt["accepted"], receipt["duplicates"]


def test_an_empty_recommender_has_a_card_and_answers(http, name):
    shop = Shop(http, name)
    assert http.put(shop.path, json={"holdout": 0.1}).status_code == 201
    again = http.put(shop.path, json={"refit": "manual"})
    assert (again.status_code, again.json()["version"], again.json()["params"]["holdout"]) == (200, 0, 0.1)
    assert again.json() in ok(http.get("/v1/models"))["models"]
    assert shop.post("recommend", user="ann")["items"] == shop.post("recommend/batch")["results"] == []
    assert "no events" in refused(shop.send("fit"), 422)
    assert "not been fitted" in refused(http.get(f"{shop.model}/plot"), 409)
    shop.add(TEA)
    assert shop.items(user="bob") == ["tea"]


def test_deleting_events_with_their_recommender_takes_a_confirmation(http, shop):
    shop.add(TEA)
    assert "purge=true" in refused(http.delete(shop.model), 409)
    assert len(shop.log()) == 1
    ok(http.delete(shop.model, params={"purge": True}))
    refused(shop.send("events", data=[TEA]), 404)
    assert shop.put().log() == []
    ok(http.delete(shop.model))


def test_a_name_belongs_to_one_family(http, shop, name):
    points = {"data": [[0], [1], [5]], "k": 2}
    refused(http.put(f"/v1/kmeans/{shop.name}", json=points), 409)
    ok(http.put(f"/v1/kmeans/{name}-k", json=points))
    refused(http.put(f"/v1/recommenders/{name}-k", json={}), 409)
    refused(http.get(f"/v1/recommenders/{name}-k/popular"), 409)


@pytest.mark.parametrize(
    ("first", "second", "accepted"),
    [
        (TEA, TEA, 1),
        (AT_NOON, AT_NOON | {"rating": 5, "timestamp": 1772366400}, 0),
        (AT_NOON, AT_NOON | {"event": "buy"}, 1),
        (AT_NOON | {"basket": 1}, AT_NOON | {"basket": "1"}, 0),
        (AT_NOON | {"basket": 1}, AT_NOON | {"basket": 2}, 1),
        (AT_NOON | {"basket": 1}, AT_NOON, 0),
        (AT_NOON, AT_NOON | {"basket": 1}, 0),
        (TEA | {"event_id": 7}, {"user": "bob", "item": "jam", "event_id": "7"}, 0),
        (AT_NOON | {"event_id": "a"}, AT_NOON | {"event_id": "b"}, 1),
        (AT_NOON | {"event_id": "a"}, AT_NOON, 0),
        (TEA | {"event_id": "NULL"}, TEA | {"event_id": "NULL"}, 1),
    ],
)
def test_duplicates(shop, first, second, accepted):
    shop.add(first)
    assert counts(shop.add(second)) == (accepted, 1 - accepted)
    assert len(shop.log()) == 1 + accepted
    assert shop.items("popular") == ["tea"]


def test_equal_rows_of_one_file_count_once_unless_they_are_lines_of_an_order(shop):
    file = "user,item,date,order_id\n" + "".join(f"ann,tea,2026-03-01,{order}\n" for order in (1, 1, 2, 2, 3))
    assert counts(ok(shop.upload("events", file))) == (5, 0)
    assert counts(ok(shop.upload("events", file))) == (0, 5)
    assert counts(shop.add(AT_NOON, AT_NOON)) == (1, 1)


def test_an_idempotency_key_makes_any_events_safe_to_send_again(shop):
    first, again = (shop.add(TEA, TEA, idempotency_key="k") for _ in range(2))
    assert (counts(first), counts(again), first["import_id"]) == ((2, 0), (0, 2), again["import_id"])
    assert counts(shop.add(TEA, idempotency_key="k")) == (1, 0)


@pytest.mark.parametrize(
    ("row", "cause"),
    [("cem,,buy,1", "empty"), ("cem,tea,steal,1", "steal"), ("cem,tea,buy,1e39", "large"), ("cem,tea,buy,x", "number")],
)
def test_a_bad_row_is_named_and_nothing_is_stored(http, shop, name, row, cause):
    file = f"user,item,event,quantity\nann,tea,buy,1\nbob,jam,buy,2\n{row}\n"
    detail = refused(shop.put(event_weights={"buy": 1}).upload("events", file), 422).lower()
    assert "row 3" in detail
    assert cause in detail
    assert shop.log() == shop.items("popular") == []
    fields = {"event_weights": '{"buy": 1}'}
    refused(http.put(f"/v1/recommenders/{name}-new", files={"data": file}, data=fields), 422)
    refused(http.get(f"/v1/models/{name}-new"), 404)


def test_weights_must_cover_the_stored_events(http, shop):
    shop.add(TEA | {"event": "buy"})
    assert "'buy'" in refused(http.put(shop.path, json={"event_weights": {"view": 1}}), 422)


def test_events_from_many_connections_each_count_once(shop):
    with ThreadPoolExecutor(8) as pool:
        receipts = list(pool.map(lambda at: shop.add(TEA | {"event_id": at // 2}), range(300)))
    assert sum(receipt["accepted"] for receipt in receipts) == 150
    assert sorted(int(event["event_id"]) for event in shop.log(limit=7)) == list(range(150))


def test_a_large_file_that_overlaps_the_log(shop):
    def file(times):
        return "user,item,timestamp\n" + "".join(f"u{at % 97},i{at % 89},{1_700_000_000 + at}\n" for at in times)

    ok(shop.upload("events", file([5, 20_000, 20_001])))
    receipt = ok(shop.upload("events", file(range(40_000))))
    assert counts(receipt) == (39_997, 3)
    assert len({event["timestamp"] for event in shop.log(user="u5")}) == len(range(5, 40_000, 97))
    assert shop.delete("events", import_id=receipt["import_id"])["deleted"] == 39_997
    assert [event["user"] for event in shop.log()] == ["u5", "u18", "u19"]
    assert sorted(shop.items("popular")) == ["i5", "i64", "i65"]


def test_a_long_json_body_is_read_like_a_short_one(shop):
    rows = [TEA | {"event_id": at, "remark": "x" * 5000} for at in range(1000)]
    assert "row 1001" in refused(shop.send("events", data=[*rows, {"user": "bob"}]), 422)
    assert counts(shop.add(*rows, rows[0])) == (1000, 1)


def test_deleting_events_needs_a_selection(http, shop):
    shop.add(TEA, TEA | {"item": "jam"}, TEA | {"user": "bob"})
    refused(http.delete(f"{shop.path}/events"), 422)
    assert shop.delete("events", item="rum")["deleted"] == shop.delete("events", import_id="x")["deleted"] == 0
    assert shop.delete("events", user="ann", item="tea")["deleted"] == 1
    assert [(event["user"], event["item"]) for event in shop.log()] == [("ann", "jam"), ("bob", "tea")]


@pytest.mark.parametrize("form", ["json", "csv"])
def test_the_export_loads_back_to_the_same_recommender(http, shop, name, form):
    shop.post("items", data=[item | {"tags": ["a", item["aisle"]], "hidden": item["price"] == 4} for item in GOODS])
    shop.add(*purchases())
    odd = {"user": "007", "item": "i1", "event": "buy", "rating": 0.1, "weight": 2, "basket": "b", "event_id": "e"}
    shop.add(odd | {"timestamp": 1_700_000_000.1234567}, {"user": "u1", "item": "i9"}, {"user": "u1", "item": "i9"})
    shop.delete("items", item="i6")
    copy = Shop(http, f"{name}-copy").put(refit="manual")
    for source, key, target in (("catalogue", "items", "items"), ("events", "events", "events")):
        if form == "json":
            copy.post(target, data=shop.pages(source, key, limit=13))
        else:
            ok(copy.upload(target, http.get(f"{shop.path}/{source}", headers={"accept": "text/csv"}).content))
    assert [event | {"import_id": 0} for event in copy.log()] == [event | {"import_id": 0} for event in shop.log()]
    assert copy.get("catalogue") == shop.get("catalogue")
    assert copy.lists() == shop.lists()
    assert shop.add(*shop.log(user="007"))["accepted"] == 0


def test_a_csv_page_gives_its_cursor_in_a_header(http, shop):
    shop.add(*purchases(3, 1))
    page = http.get(f"{shop.path}/events?limit=2", headers={"accept": "text/csv"})
    assert [row["user"] for row in csv.DictReader(io.StringIO(page.text))] == ["u0", "u1"]
    assert [event["user"] for event in shop.get("events", cursor=page.headers["x-next-cursor"])["events"]] == ["u2"]


def test_events_sent_again_after_a_merge_count_once_after_the_next(shop):
    visit = [AT_NOON | {"user": "visitor", "basket": basket} for basket in "ab"]
    for moved in (2, 0):
        assert counts(shop.add(*visit)) == (2, 0)
        assert shop.post("users/merge", **{"from": "visitor", "into": "ann"})["moved"] == moved
        assert [(event["user"], event["basket"]) for event in shop.log()] == [("ann", "a"), ("ann", "b")]
    assert shop.state()["events"] == 2


def test_rounded_event_ids_are_refused_and_not_taken_for_duplicates(shop):
    rounded = [TEA | {"event_id": float(2**60 + at)} for at in range(2)]
    assert "'event_id'" in refused(shop.send("events", data=rounded), 422)
    assert counts(shop.add(*(TEA | {"event_id": 2**60 + at} for at in range(2)))) == (2, 0)
    assert counts(shop.add(TEA | {"event_id": 7.0}, TEA | {"event_id": None}, TEA | {"event_id": 7})) == (2, 1)


def test_merging_is_safe_to_repeat(http, shop):
    shop.add(AT_NOON | {"user": "visitor"}, TEA | {"item": "jam"}, TEA | {"user": "visitor", "item": "rum"})
    assert [shop.post("users/merge", **{"from": "visitor", "into": "ann"})["moved"] for _ in range(2)] == [2, 0]
    assert [event["item"] for event in shop.log(user="ann")] == ["tea", "jam", "rum"]
    assert counts(shop.add(AT_NOON)) == (0, 1)
    refused(http.get(f"{shop.path}/users?user=visitor"), 404)
