import numpy as np
import polars as pl

from recserve.recommender.segments.keywords import segment_keywords, segment_names
from tests.service.live.shops import Shop, purchases


def names(votes, **columns):
    title = "title" if "title" in columns else None
    return segment_names(segment_keywords(np.array(votes, float), pl.DataFrame(columns), title))


THREE = [[3, 2, 0, 0, 0, 0], [0, 0, 3, 2, 0, 0], [0, 0, 0, 0, 3, 2]]
GENRES = [["Action"]] * 4 + [["Drama"]] * 2


def test_segments_of_one_category_differ_by_their_titles():
    titles = ["Matrix, The (1999)", "Heat (1995)", "Alien (1979)", "1984 (1984)", "Seven (a.k.a. Se7en) (1995)", "Up"]
    assert names(THREE, title=titles, genres=GENRES) == [
        "Action, The Matrix, Heat",
        "Action, Alien",
        "Drama, Seven, Up",
    ]


def test_segments_that_nothing_tells_apart_are_numbered():
    assert names(THREE, genres=GENRES) == ["Action, Segment 0", "Action, Segment 1", "Drama"]
    assert names(THREE) == ["Segment 0", "Segment 1", "Segment 2"]


def test_years_codes_and_addresses_name_nothing():
    found = names(
        [[1] * 5 + [0] * 5, [0] * 5 + [1] * 5],
        year=[1997.0] * 5 + [2002.0] * 5,
        tags=[["1997", "D0", "<b>Jazz</b>"]] * 5 + [["2002", "AB-12", "Folk"]] * 5,
        link=["https://a.example/brass/1.jpg"] * 5 + ["https://a.example/strings/2.jpg"] * 5,
    )
    assert found == ["Jazz", "Folk"]


def test_a_phrase_that_titles_share_stands_for_them():
    bottles = [f"{colour} hot water bottle" for colour in ("Red", "Blue", "Grey", "Pink", "Teal")]
    votes = [[1] * 6 + [0], [0] * 6 + [6]]
    assert names(votes, title=[*bottles, "Hand warmer", "Doormat"]) == ["hot water bottle, Hand warmer", "Doormat"]


def test_a_fit_names_segments_from_categories_and_titles_that_may_be_shown(http, name):
    aisles, kinds = (
        ("Tea", "Pasta", "Soap"),
        ["Amber", "Birch", "Cedar", "Daisy", "Elder", "Fern", "Gorse", "Hazel", "Iris", "Juniper"],
    )
    goods = [
        {
            "item": f"i{at}",
            "title": f"{kinds[at // 3]}{'abc'[at % 3]} ({1997 + at % 3})",
            "category": aisles[at % 3],
            "image": f"https://a.example/D{at % 3}/{at}.jpg",
            "price": 10 ** (at % 3),
            "hidden": at < 15,
        }
        for at in range(30)
    ]
    shop = Shop(http, name).put(refit="manual")
    shop.post("items", data=goods)
    shop.put(data=purchases())
    segments = shop.get("segments")["segments"]
    assert len({segment["name"] for segment in segments}) == len(segments)
    assert {segment["keywords"][0] for segment in segments} == set(aisles)
    for segment in segments:
        aisle, *titles = segment["keywords"]
        assert segment["name"] == ", ".join([aisle, *titles[:2]])
        assert set(titles) <= {good["title"].split()[0] for good in goods[15:]}


def test_a_phrase_does_not_end_in_a_function_word_or_a_number():
    sets = [f"Set of 3 {things}" for things in ("tins", "jars", "mugs", "pans", "cups")]
    assert names([[1] * 5 + [0], [0] * 5 + [5]], title=[*sets, "Doormat"]) == ["Set", "Doormat"]
