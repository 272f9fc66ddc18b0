"""Which columns are read as text by default, and what is found in them, in each family that reads text."""

import pytest

from recserve.data.roles.titles import names_a_title
from tests.servers import ok

GIVEN = {"knn": {"task": "search"}, "kmeans": {"k": 2}, "tfidf": {}}
PRODUCTS = [
    ("Teapot", r"Glazed by hand.\nDishwasher safe"),
    ("WALL·E figure", "<style>.a {color: red}</style><p>A small toy robot</p>"),
    ("Destin d’Amélie", "A film set in Paris<!-- draft -->"),
    ("IŞIKLI lamba", "A lamp for a desk<script>track()</script>"),
    ("Kettle", "It boils water quickly"),
]


def products(title="product_name", **more):
    return [{"sku": f"s{at}", title: name, "description": text} | more for at, (name, text) in enumerate(PRODUCTS)]


@pytest.mark.parametrize(
    "name", ["Name", "product_name", "productName", "PRODUCTNAME", "Title (en)", "title_fr", "Bezeichnung", "商品名称"]
)
def test_names_of_titles(name):
    assert names_a_title(name)


@pytest.mark.parametrize(
    "name", ["customer_name", "First Name", "username", "filename", "Option1 Name", "title_id", "Unnamed: 0", "economy"]
)
def test_names_of_other_columns(name):
    assert not names_a_title(name)


@pytest.mark.parametrize("family", GIVEN)
@pytest.mark.parametrize("title", ["product_name", "Title (en)", "Product"])
def test_a_title_is_read_with_the_description_and_other_text_is_noted(http, name, family, title):
    rows = [row | {"customer_name": f"Ann{at}", "order_id": f"A-{at}"} for at, row in enumerate(products(title))]
    data = ok(http.put(f"/v1/{family}/{name}", json={"data": rows} | GIVEN[family]))["data"]
    assert data["columns"]["text"] == [title, "description"]
    assert any("left out" in note and "'customer_name', 'order_id'" in note for note in data["notes"])


@pytest.mark.parametrize("family", ["knn", "kmeans"])
def test_titles_that_variants_share_are_text_too(http, name, family):
    rows = [row | {"sku": f"v{at}", "description": f"It comes in size {at}"} for at, row in enumerate(products() * 3)]
    data = ok(http.put(f"/v1/{family}/{name}", json={"data": rows} | GIVEN[family]))["data"]
    assert data["columns"]["text"] == ["product_name", "description"]


def test_names_beside_measurements_are_left_out_with_a_note(http, name):
    rows = [{"Name": person, "age": 20 + at % 2 * 30} for at, person in enumerate(["Ann", "Bo", "Cy", "Di"])]
    data = ok(http.put(f"/v1/kmeans/{name}", json={"data": rows, "k": 2}))["data"]
    assert data["columns"] == {"features": ["age"]}
    assert "left out 'Name' as a feature: it holds names, whose words `text_columns` would use" in data["notes"]


def test_a_title_that_serves_as_the_id_is_still_searched(http, name):
    ok(http.put(f"/v1/tfidf/{name}", json={"data": products(), "id_column": "product_name"}))
    assert [hit["id"] for hit in ok(http.get(f"/v1/tfidf/{name}/search?query=kettle"))["results"]] == ["Kettle"]


FOUND = {"teapot": "s0", "dishwasher": "s0", "wall-e": "s1", "Amélie": "s2", "ışıklı": "s3"}


def test_search_finds_the_words_that_a_reader_sees_and_no_others(http, name):
    ok(http.put(f"/v1/tfidf/{name}", json={"data": products()}))
    for query in [*FOUND, "nDishwasher", "style", "color", "draft", "track"]:
        hits = ok(http.get(f"/v1/tfidf/{name}/search", params={"query": query}))["results"]
        assert [hit["id"] for hit in hits] == ([FOUND[query]] if query in FOUND else [])


def test_neighbours_share_the_words_that_a_reader_sees(http, name):
    ok(http.put(f"/v1/knn/{name}", json={"data": products(), "task": "search"}))
    queries = [{"product_name": word, "description": ""} for word in FOUND]
    answer = ok(http.post(f"/v1/knn/{name}/neighbors", json={"data": queries, "k": 1}))
    assert answer["neighbors"] == [[sku] for sku in FOUND.values()]


def test_items_are_alike_by_their_words_and_not_by_their_markup(http, name):
    style = "<style>.box {margin: auto; border: thin solid black; display: flex}</style>"
    descriptions = {
        "mug": style + r"Glazed.\nDishwasher safe",
        "drill": style + "A cordless tool with two batteries",
        "plate": "It goes in the dishwasher, and holds a dinner",
        "saw": "A cordless tool that cuts wood",
    }
    items = [{"item": item, "description": text} for item, text in descriptions.items()]
    ok(http.put(f"/v1/recommenders/{name}", json={"refit": "manual"}))
    ok(http.post(f"/v1/recommenders/{name}/items", json={"data": items}))
    assert ok(http.get(f"/v1/recommenders/{name}/similar?item=mug"))["items"][0]["item"] == "plate"


def test_the_words_of_a_column_named_product_describe_its_items(http, name):
    titles = {"a": "Green glass teapot", "b": "Cordless drill", "c": "Small iron teapot", "d": "Cordless saw"}
    items = [{"sku": sku, "product": title} for sku, title in titles.items()]
    ok(http.put(f"/v1/recommenders/{name}", json={"refit": "manual"}))
    ok(http.post(f"/v1/recommenders/{name}/items", json={"data": items}))
    assert ok(http.get(f"/v1/recommenders/{name}/similar?item=a"))["items"][0]["item"] == "c"
