import pytest

from recserve.data.text.readable import is_readable
from tests.servers import ok


@pytest.fixture
def labels(http, name):
    def fit(rows, k, **fields):
        ok(http.put(f"/v1/kmeans/{name}", json={"data": rows, "k": k} | fields))
        return [each["label"] for each in ok(http.get(f"/v1/kmeans/{name}/centroids"))["descriptions"]]

    return fit


@pytest.mark.parametrize("text", ["Sci-Fi", "Apollo 13", "80s music", "茶", "чай"])
def test_words_are_readable(text):
    assert is_readable(text)


@pytest.mark.parametrize(
    "text", ["1997", "D0", "AB-1234", "jpg", "mug.JPG", "https://a.example/b", "ann@mail.example", "x"]
)
def test_years_codes_and_addresses_are_not(text):
    assert not is_readable(text)


def test_topics_are_named_by_words_and_not_by_years_codes_or_addresses(labels):
    rows = [
        f"{year} X{year}B https://cdn.example.com/{folder}/photo.jpg {words}"
        for year, folder, words in ((1997, "kitchenware", "teapot mug"), (2002, "hardware", "drill saw"))
        for _ in range(3)
    ]
    assert {frozenset(label.split(", ")) for label in labels(rows, 2, text_columns=["0"])} == {
        frozenset(["teapot", "mug"]),
        frozenset(["drill", "saw"]),
    }


def test_clusters_on_one_side_of_the_average_are_told_apart_by_their_values(labels):
    rows = [{"spend": spend + step} for spend in (10, 110, 1000, 1200) for step in (-1, 0, 1)]
    assert set(labels(rows, 4)) == {
        "low spend (about 10)",
        "low spend (about 110)",
        "high spend (about 1000)",
        "high spend (about 1200)",
    }


def test_twins_get_a_word_that_only_one_has(labels):
    rows = [f"linen cotton shirt {cut}" for cut in ("linen cotton shirt slim", "linen cotton shirt wide")] * 2
    found = labels(rows + ["cordless drill"] * 30, 3, text_columns=["0"])
    assert len({frozenset(label.split(", ")) for label in found}) == 3
    assert sum("slim" in label for label in found) == sum("wide" in label for label in found) == 1


def test_a_category_of_addresses_names_no_cluster(labels):
    rows = [{"image": f"https://a.example/{at % 2}.png", "price": at % 2 * 50 + at % 3} for at in range(12)]
    assert set(labels(rows, 2)) == {"low price", "high price"}


def test_clusters_with_nothing_readable_are_numbered(labels):
    assert len(set(labels(["E404 E500", "E200 E201"] * 3, 2, text_columns=["0"]))) == 2
