"""The same events sent again with a role corrected, and settings that change while a file is read."""

import re
from contextlib import closing

import pytest

from recserve.data.table.json_rows import read_rows
from recserve.schemas.live.recommender_data import RecommenderEvents, RecommenderPut
from recserve.service.core import Service
from recserve.service.live.events.tables import read_events
from recserve.settings import Settings
from tests.servers import ok, refused

FILE = "user,item,name,grade,placed,kind,bill\n" + "".join(
    f"u{at % 3},i{at},Item {at},{at % 5 + 1},2026-03-0{at + 1},buy,{at // 2}\n" for at in range(6)
)
DATED = {"timestamp_column": "placed"}


@pytest.fixture
def server(any_server):
    return any_server


@pytest.mark.parametrize(
    ("first", "corrected", "role"),
    [
        (DATED, DATED | {"rating_column": "grade"}, "rating"),
        (DATED | {"weight_column": "grade"}, DATED, "weight"),
        (DATED, DATED | {"basket_column": "bill"}, "basket"),
        (DATED, DATED | {"event_column": "kind"}, "event"),
        ({}, DATED, "timestamp"),
        ({}, {"rating_column": "grade"}, "rating"),
        ({"item_column": "name"}, {}, "item"),
        ({"user_column": "item", "item_column": "user"}, {}, "item and user"),
    ],
)
def test_a_corrected_role_is_refused_with_the_way_to_correct_it(shop, first, corrected, role):
    ok(shop.upload("events", FILE, **first))
    before = shop.log()
    detail = refused(shop.upload("events", FILE, **corrected), 409)
    assert f"another {role}." in detail
    assert shop.log() == before
    assert shop.delete("events", import_id=re.search(r"import_id=(\w+)", detail)[1])["deleted"] == 6
    assert ok(shop.upload("events", FILE, **corrected))["accepted"] == len(shop.log()) == 6


def test_a_put_with_a_corrected_header_changes_nothing(http, shop):
    ok(shop.upload("events", FILE))
    answer = http.put(shop.path, files={"data": FILE.replace("placed", "date")}, data={"holdout": "0.5"})
    assert "another timestamp" in refused(answer, 409)
    card = ok(http.get(shop.model))
    assert (card["version"], card["params"]["holdout"], card["state"]["events"]) == (0, 0, 6)


def test_a_longer_export_with_a_corrected_role_is_refused_too(shop):
    ok(shop.upload("events", FILE, **DATED))
    longer = FILE + "u9,i9,Item 9,2,2026-03-09,buy,9\n"
    assert "another rating" in refused(shop.upload("events", longer, rating_column="grade", **DATED), 409)
    assert ok(shop.upload("events", longer, **DATED))["accepted"] == 1


def test_a_retry_with_new_times_is_known_by_its_event_ids(shop):
    def clicks(items, **fields):
        return [{"user": "ann", "item": item, "event_id": item} | fields for item in items]

    shop.add(*clicks("ab", timestamp=1_700_000_000))
    answer = shop.add(*clicks("abc", timestamp=1_700_000_005))
    assert (answer["accepted"], answer["duplicates"]) == (1, 2)
    assert "another rating" in refused(shop.send("events", data=clicks("ab", timestamp=1_700_000_000, rating=4)), 409)


def test_one_table_can_be_read_in_two_ways_on_purpose(shop):
    ok(shop.upload("events", FILE, **DATED))
    assert ok(shop.upload("events", FILE, item_column="name", keep_earlier="true", **DATED))["accepted"] == 6
    assert ok(shop.upload("events", FILE, item_column="name", **DATED))["duplicates"] == 6


def test_an_edited_row_is_noted_and_reordered_lines_are_not(shop):
    def lines(*quantities):
        return [{"user": "ann", "item": "tea", "date": "2026-03-01", "order": 1, "qty": qty} for qty in quantities]

    shop.add(*lines(1, 2, 3))
    assert shop.add(*lines(3, 1, 2))["notes"] == []
    assert shop.add(*lines(1, 2, 4))["notes"][0].startswith("1 duplicate with another weight")


def test_names_are_checked_at_the_commit_and_refuse_only_their_own_request(tmp_path):
    with closing(Service(Settings(models=tmp_path))) as service:
        service.recommenders.put("shop", RecommenderPut(refit="manual"))
        shop, writer = service.recommenders.get("shop"), service.recommenders.writer("shop")

        def read(*rows, **fields):
            request = RecommenderEvents(data=[{"user": "ann", "timestamp": 5} | row for row in rows], **fields)
            return read_events(read_rows(request.data, request, service.settings), request, shop.snapshot.settings)

        writer.add_events([read({"item": "tea"})])
        unknown, good = read({"item": "rum", "event": "steal"}), read({"item": "jam", "event": "buy"})
        corrected = read({"item": "tea", "grade": 1}, {"item": "jam", "event": "buy"}, rating_column="grade")
        service.recommenders.put("shop", RecommenderPut(event_weights={"buy": 1}))
        first, second, third = writer.add_events([unknown, corrected, good])
        assert (first.code, second.code, third.accepted) == ("unknown_event", "read_differently", 1)
        assert (shop.log.event_names(), shop.snapshot.catalogue.ids, shop.duplicates) == (
            ["buy"],
            ["tea", "jam"],
            0,
        )
