import pytest

from tests.servers import ok, refused

FILMS = """movieId,title,genres,year,code,colour,released
1,"Heat, The",Action|Crime,1995,007,yes,31/12/1995
2,Up | Down,Comedy,NA,12,no,01/02/2009
"""


@pytest.fixture
def server(any_server):
    return any_server


def attributes(shop, item):
    return shop.get("items", item=item)["attributes"]


def test_a_text_file_gets_types_and_lists(shop):
    answer = ok(shop.upload("items", FILMS))
    assert (answer["accepted"], answer["lists"], answer["columns"]) == (2, {"genres": "|"}, {"item": "movieId"})
    assert attributes(shop, "1") == {
        "title": "Heat, The",
        "genres": ["Action", "Crime"],
        "year": 1995,
        "code": "007",
        "colour": True,
        "released": "1995-12-31",
    }
    assert attributes(shop, "2")["genres"] == ["Comedy"]
    for conditions in ({"released": {"gt": "2000-01-01"}}, {"colour": "no"}, {"year": None}, {"code": 12}):
        assert shop.items("popular", filter=conditions) == ["2"]


def test_a_stray_word_among_numbers_is_reported_and_ranges_still_work(shop):
    answer = ok(shop.upload("items", "item,price\na,1.5\nb,ask\nc,20.25\nd,3.5\n"))
    assert "'ask' in row 2" in answer["notes"][0]
    assert shop.items("popular", filter={"price": {"lt": 10}}) == ["a", "d"]


def test_a_separator_holds_for_later_items(shop):
    shop.post("items", data=[{"item": "a", "tags": "x, y", "title": "A|B"}], lists={"tags": ",", "title": None})
    shop.post("items", data=[{"item": "b", "tags": "y,z", "title": "C|D"}])
    assert attributes(shop, "b") == {"tags": ["y", "z"], "title": "C|D"}


def test_fields_left_out_stay_and_null_clears(shop):
    shop.post("items", data=[{"item": id, "price": 1, "brand": "x", "hidden": True} for id in "ab"])
    shop.post("items", data=[{"item": "a", "price": None}, {"item": "b", "brand": "y", "hidden": None}])
    assert [attributes(shop, id) for id in "ab"] == [{"brand": "x"}, {"price": 1, "brand": "y"}]
    assert shop.items("popular") == ["b"]


@pytest.mark.parametrize(("header", "column"), [("id,product_name", "id"), ("id,sku", "sku"), ("id,artist", "id")])
def test_the_column_of_ids(shop, header, column):
    assert ok(shop.upload("items", f"{header}\n1,a\n2,b\n"))["columns"] == {"item": column}


def test_rows_that_repeat_an_id_are_merged(shop):
    shop.post("items", data=[{"item": "a", "promo": "x"}])
    answer = ok(shop.upload("items", "item,title,price,promo\na,Mug,1,\nb,Cup,2,\na,,3,\nb,Cup,2,\n"))
    assert answer["accepted"] == 2
    assert "merged 4 rows" in answer["notes"][0]
    assert [attributes(shop, id) for id in "ab"] == [{"title": "Mug", "price": 3}, {"title": "Cup", "price": 2}]


def test_a_deleted_item_keeps_its_events_and_only_a_write_brings_it_back(http, shop):
    shop.add({"user": "ann", "item": "tea"})
    assert shop.delete("items", item="tea") is shop.delete("items", item="tea") is None
    shop.add({"user": "bob", "item": "tea"})
    assert (shop.items("popular"), len(shop.log()), shop.post("why", item="tea")["excluded"]) == ([], 2, "deleted")
    refused(http.get(f"{shop.path}/items?item=tea"), 404)
    refused(http.delete(f"{shop.path}/items?item=rum"), 404)
    shop.post("items", data=[{"item": "tea"}])
    assert shop.items("popular") == ["tea"]
