import csv
import io

import pytest

from tests.servers import ok, refused

FILLER = " ".join(f"word{at}" for at in range(60))
NOTES = [
    {"id": "film", "text": "Amélie is a film, set in Paris."},
    {"id": "sofa", "text": "A grey sofa for the living room"},
    {"id": "long", "text": f"Tea. {FILLER} brew the green tea slowly {FILLER}"},
    {"id": "tea", "text": "Black tea"},
    {"id": "teapot", "text": "A teapot for green leaves"},
    {"id": "phone", "text": "这是一部黑色的智能手机"},
]


@pytest.fixture
def url(http, name):
    fields = {"data": NOTES, "text_columns": ["text"], "language": "english", "synonyms": [["couch", "sofa"]]}
    assert ok(http.put(f"/v1/tfidf/{name}", json=fields))["params"]["synonyms"] == [["couch", "sofa"]]
    return f"/v1/tfidf/{name}/search"


@pytest.fixture
def search(http, url):
    return lambda query, **fields: ok(http.post(url, json={"query": query, **fields}))["results"]


def ids(hits):
    return [hit["id"] for hit in hits]


def marked(hit):
    return [hit["excerpt"][first:end] for first, end in hit["highlights"]]


def test_forgiving(search, http, url):
    for query in ("amelie", "Pariss", "fil"):
        assert (ids(search(query)), ids(search(query, forgiving=True))) == ([], ["film"])
    assert ids(search("green tea ", forgiving=True))[0] == "long"
    assert ids(search("long", forgiving=True)) == ["long"]
    assert marked(search("手机", forgiving=True, excerpts=True)[0]) == ["智能手机"]
    batch = ok(http.post(f"{url}/batch", json={"queries": ["amelie", ""], "forgiving": True}))["results"]
    assert list(map(ids, batch)) == [["film"], []]
    assert "feedback" in refused(http.post(url, json={"query": "tea", "forgiving": True, "feedback": True}), 422)


@pytest.mark.parametrize("forgiving", [False, True])
def test_synonyms_offsets_and_excerpts(search, http, url, forgiving):
    assert ids(search("couches", forgiving=forgiving)) == ["sofa"]
    whole = search("green tea", forgiving=forgiving)
    assert len(whole) == 3
    for offset in (1, 2, 3, 2**62):
        assert search("green tea", forgiving=forgiving, offset=offset, n=1) == whole[offset : offset + 1]
    [hit] = [hit for hit in search("brewing green tea", forgiving=forgiving, excerpts=True) if hit["id"] == "long"]
    assert marked(hit) == ["brew", "green", "tea"]
    assert hit["excerpt"].strip("… ") in NOTES[2]["text"]
    assert len(hit["excerpt"].split()) == 32
    fields = {"query": "couch", "forgiving": forgiving, "excerpts": True}
    [line] = csv.DictReader(io.StringIO(http.post(url, json=fields, headers={"accept": "text/csv"}).text))
    assert line["excerpt"] == NOTES[1]["text"]
