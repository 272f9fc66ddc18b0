import csv
import io
import math

import pytest

from tests.servers import ok, refused

TEXTBOOK = ["The cat sat on my bed", "The girl tune on my brain"]
NOTES = [
    {"id": "007", "title": "Green tea", "body": "Brewing green tea takes two minutes."},
    {"id": "7", "title": "Coffee", "body": "Grind the beans, then brew."},
    {"id": "=1+1", "title": "Bread", "body": "Rye flour, and more rye flour."},
]


@pytest.fixture
def url(name):
    return f"/v1/tfidf/{name}"


def keywords(http, url, **request):
    return [[found["term"] for found in row] for row in ok(http.post(f"{url}/keywords", json=request))["keywords"]]


def hits(response):
    return [hit["id"] for hit in ok(response)["results"]]


def test_textbook_case(http, url):
    ok(http.put(url, json={"data": TEXTBOOK, "tokenizer": "whitespace", "weighting": "classic", "phrases": False}))
    idf = 0.17609125905568124
    answer = ok(http.post(f"{url}/keywords", json={"ids": [0, 1]}))["keywords"]
    score = pytest.approx(idf / 6, rel=1e-12)
    assert answer == [
        [{"term": t, "score": score} for t in row] for row in (["cat", "sat", "bed"], ["girl", "tune", "brain"])
    ]
    terms = ok(http.get(f"{url}/terms"))
    assert terms["total"] == 9
    assert terms["terms"][0] == {"term": "The", "documents": 2, "idf": 0}
    assert ok(http.get(f"{url}/terms?offset=3&limit=1"))["terms"] == [{"term": "cat", "documents": 1, "idf": idf}]
    unseen = ok(http.post(f"{url}/keywords", json={"data": ["The Cat,"]}))["keywords"]
    assert unseen == [[{"term": "Cat,", "score": pytest.approx(math.log10(3) / 2)}]]


def test_defaults_find_the_textbook_words(http, url):
    card = ok(http.put(url, json={"data": TEXTBOOK}))
    assert card["params"]["language"] == "english"
    assert "too few documents" in card["summary"]
    assert [set(row) for row in keywords(http, url, ids=[0, 1])] == [{"cat", "sat", "bed"}, {"girl", "tune", "brain"}]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["हिन्दी भाषा सुंदर है"], [{"हिन्दी", "भाषा", "सुंदर"}]),
        (["我爱猫", "我爱狗"], [{"猫"}, {"狗"}]),
        (["C++ C#"], [{"C++", "C#"}]),
        (["café", "cafe\u0301, café"], [{"café"}, {"cafe\u0301"}]),
        (["the of and", "", "tea"], [set(), set(), {"tea"}]),
        (["the", "", "?!"], [set(), set(), set()]),
    ],
)
def test_scripts_symbols_and_empty_texts(http, url, texts, expected):
    ok(http.put(url, json={"data": texts}))
    assert [set(row) for row in keywords(http, url, data=texts)] == expected
    assert hits(http.get(f"{url}/search", params={"query": "the"})) == []
    assert "0" not in hits(http.get(f"{url}/similar", params={"id": 0}))
    assert ok(http.get(f"{url}/terms"))["total"] >= any(expected)


@pytest.mark.parametrize("texts", [["café", "cafe\u0301 $x$"], ["the"]])
def test_plot(http, url, name, texts):
    ok(http.put(url, json={"data": texts}))
    assert "Top terms" in http.get(f"/v1/models/{name}/plot").text


def test_composed_and_decomposed_are_one_term(http, url):
    ok(http.put(url, json={"data": ["café", "cafe\u0301", "CAFÉ"]}))
    assert [(term["term"], term["documents"]) for term in ok(http.get(f"{url}/terms"))["terms"]] == [("café", 3)]


def test_a_table_with_ids_and_two_text_columns(http, url):
    card = ok(http.put(url, json={"data": NOTES}))
    assert card["data"]["columns"] == {"text": ["title", "body"], "id": "id"}
    assert set(hits(http.get(f"{url}/search", params={"query": "BREWED"}))) == {"007", "7"}
    assert hits(http.post(f"{url}/similar", json={"id": 7})) == ["007"]
    batch = ok(http.post(f"{url}/search/batch", json={"queries": ["flour", "", "zebra"]}))["results"]
    assert [len(found) for found in batch] == [1, 0, 0]
    new = ok(http.post(f"{url}/keywords", json={"data": NOTES}))
    assert new == ok(http.post(f"{url}/keywords", json={"ids": new["ids"]}))
    assert new["keywords"][0][0]["term"] == "Green tea"
    assert keywords(http, url, ids=[]) == []


@pytest.mark.parametrize("asked", [{"ids": ["=1+1"]}, {"data": NOTES[2:]}])
def test_keywords_as_csv(http, url, asked):
    ok(http.put(url, json={"data": NOTES}))
    answer = http.post(f"{url}/keywords", json=asked | {"n": 1}, headers={"accept": "text/csv"})
    (line,) = csv.DictReader(io.StringIO(answer.text))
    assert list(line) == ["id", "row", "rank", "term", "score"]
    assert (line["id"], line["term"]) == ("'=1+1", "Rye flour")


@pytest.mark.parametrize(
    ("given", "terms"),
    [
        ({}, ["cats"]),
        ({"stop_words": []}, ["the", "cats"]),
        ({"stop_words": ["Cats"]}, ["the", "cat"]),
        ({"extra_stop_words": ["cats", "cat"]}, []),
        ({"language": "none"}, ["the", "cats", "cat"]),
        ({"language": "de"}, ["the", "cats"]),
        ({"tokenizer": "whitespace", "stop_words": ["cat", "The"]}, ["the", "cats"]),
    ],
)
def test_given_parameters_are_obeyed(http, url, given, terms):
    ok(http.put(url, json={"data": ["the cats cat"]} | given))
    assert [term["term"] for term in ok(http.get(f"{url}/terms"))["terms"]] == terms


def test_refusals_name_their_cause(http, url):
    assert "english" in refused(http.put(url, json={"data": TEXTBOOK, "language": "klingon"}), 422)
    assert "language" in refused(
        http.put(url, json={"data": TEXTBOOK, "language": "en", "tokenizer": "whitespace"}), 422
    )
    assert "007" in refused(http.put(url, json={"data": [NOTES[0]] * 2}), 422)
    refused(http.put(url, json={"data": []}), 422)
    ok(http.put(url, json={"data": NOTES}))
    assert "nope" in refused(http.post(f"{url}/keywords", json={"ids": ["7", "nope"]}), 404)
    assert "nope" in refused(http.get(f"{url}/similar", params={"id": "nope"}), 404)
    for request in ({}, {"ids": ["7"], "data": ["tea"]}):
        assert "either" in refused(http.post(f"{url}/keywords", json=request), 422)


def test_tickets_are_found_by_subject_and_the_card_names_the_text_left_out(http, url):
    tickets = [
        {"Subject": "Refund", "Description": "The parcel never came", "Agent": "Ann Lee"},
        {"Subject": "Login", "Description": "パスワードを忘れました", "Agent": "Bo Kim"},
    ]
    data = ok(http.put(url, json={"data": tickets, "language": "en"}))["data"]
    assert data["columns"] == {"text": ["Subject", "Description"]}
    assert "left out the text in 'Agent'" in data["notes"][0]
    assert "numbered the documents from 0" in data["notes"][1]
    assert [hit["id"] for hit in ok(http.get(f"{url}/search?query=refund"))["results"]] == ["0"]
    assert not {"を", "れました"} & set(keywords(http, url, ids=[1])[0])


def test_decomposed_accents_score_as_composed_ones(http, url):
    ok(http.put(url, json={"data": NOTES}))
    found = ok(http.post(f"{url}/keywords", json={"data": ["café or tea", "cafe\u0301 or tea"]}))["keywords"]
    assert [keyword["score"] for keyword in found[0]] == [keyword["score"] for keyword in found[1]]


@pytest.mark.parametrize("documents", [NOTES, TEXTBOOK])
def test_a_large_batch_answers_as_a_small_one(http, url, documents):
    ok(http.put(url, json={"data": documents}))
    queries, path = ["brew", "", "rye cat", "zebra"], f"{url}/search/batch"
    small, large = (ok(http.post(path, json={"queries": each}))["results"] for each in (queries, 100 * queries))
    assert any(small)
    assert large == 100 * small
    text = http.post(path, json={"queries": 100 * queries}, headers={"accept": "text/csv"}).text
    assert len(list(csv.DictReader(io.StringIO(text)))) == sum(map(len, large))
