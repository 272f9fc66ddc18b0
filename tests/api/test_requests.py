"""Bodies, forms and query strings, well and badly written."""

import csv
import io
import json
import socket

import pytest

from tests.servers import ok, refused

JSON = {"content-type": "application/json"}
ODD_IDS = ["null", "[a]", "{b}", "007", "a&b=c", "=1+1", "-5", "猫"]


@pytest.fixture(scope="module")
def shop(server):
    data = [{"user": "ann", "item": item} for item in ODD_IDS] + [{"user": "null", "item": "tea"}]
    ok(server.http.put("/v1/lfm/odd-ids", json={"data": data}))
    return "/v1/lfm/odd-ids"


@pytest.mark.parametrize("item", ODD_IDS)
def test_an_id_in_a_query_string_is_taken_as_written(http, shop, item):
    answer = ok(http.get(f"{shop}/recommend", params={"user": "null", "only": item}))
    assert (answer["source"], [hit["item"] for hit in answer["items"]]) == ("user", [item])


def test_a_query_string_takes_repeated_names_and_json_objects(http, shop):
    by_url = http.get(f"{shop}/recommend", params={"history": ["007", '{"item": "-5", "weight": 2}'], "n": 3})
    assert ok(by_url) == ok(
        http.post(f"{shop}/recommend", json={"history": ["007", {"item": -5, "weight": 2}], "n": 3})
    )


def test_a_form_takes_json_text_null_and_empty_boxes(http, name):
    fields = {"init": "[[0, 0], [9, 9]]", "id_column": "null", "scale": "none", "k": "", "feature_columns": ["id", "y"]}
    ok(http.put(f"/v1/kmeans/{name}", files={"data": "id,x,y\n0,5,1\n9,5,8\n"}, data=fields))
    assert ok(http.get(f"/v1/kmeans/{name}/centroids"))["centroids"] == [[0, 1], [9, 8]]


def test_fields_in_the_query_string_of_a_fit_are_obeyed(http, name):
    assert ok(http.put(f"/v1/kmeans/{name}?k=3", json={"data": [[0], [1], [5], [6]]}))["params"]["k"] == 3


def test_json_is_read_as_curl_labels_it(http, shop):
    labelled = {"content-type": "application/x-www-form-urlencoded"}
    assert ok(http.post(f"{shop}/recommend", content='{"user": "ann"}', headers=labelled))["source"] == "user"


def test_a_long_json_body_gives_what_a_short_one_does(http, name):
    body = b'{"data": [[0], [1], [5], [6]], "k": 2}'
    cards = [
        ok(http.put(f"/v1/kmeans/{name}", content=body + b" " * padding, headers=JSON)) for padding in (0, 3_000_000)
    ]
    assert cards[0]["metrics"] == cards[1]["metrics"]


@pytest.mark.parametrize(
    ("sent", "status", "cause"),
    [
        ({"content": '{"data": [[NaN]]}', "headers": JSON}, 422, "JSON"),
        ({"content": '{"data": [[1e999]]}', "headers": JSON}, 422, "JSON"),
        ({"content": '{"data": ["\\ud800"]}', "headers": JSON}, 422, "JSON"),
        ({"content": b"\xff\xfe", "headers": JSON}, 422, "JSON"),
        ({"json": [[1], [2]]}, 422, '"data"'),
        ({}, 422, "`data` is required"),
        ({"json": {"data": None}}, 422, "`data` is required"),
        ({"json": {"data": "1,2"}}, 422, "`data` must be"),
        ({"json": {"data": [[1]], "max_itr": 3}}, 422, "Did you mean `max_iter`"),
        ({"json": {"data": [[1]], "k": "many"}}, 422, "`k`"),
        ({"json": {"data": [[1]], "k": 1}, "params": {"k": 1}}, 422, "both"),
        ({"json": {"data": [[1]]}, "params": {"k": [1, 2]}}, 422, "2 times"),
        ({"content": "x,y\n1,2"}, 415, "curl -F"),
        ({"content": '{"data": [[1]], "k": 1}', "headers": {"content-type": "text/plain"}}, 415, "application/json"),
        ({"content": "points.csv", "headers": {"content-type": "text/csv"}}, 422, "--data-binary @FILE"),
        ({"content": "", "headers": {"content-type": "text/csv"}}, 422, "`data` is required"),
        ({"data": {"k": "2"}}, 415, "application/json"),
        ({"files": {"file": ("a.csv", "1,2")}}, 422, "as `data`"),
        ({"files": {"data": (None, "exports/My points.CSV")}}, 422, "data=@FILE"),
        ({"content": b"\x1f\x8b", "headers": JSON | {"content-encoding": "gzip"}}, 415, "Content-Encoding"),
        ({"files": [("data", "1,2"), ("data", "3,4")]}, 422, "twice"),
        ({"files": {"data": "1,2"}, "data": {"init": "[[1,"}}, 422, "`init`"),
        ({"content": "x", "headers": {"content-type": "multipart/form-data"}}, 415, "boundary"),
        (
            {
                "content": '--b\r\nContent-Disposition: form-data; name="data"\r\n\r\n1,2\n3,4\n5,',
                "headers": {"content-type": "multipart/form-data; boundary=b"},
            },
            422,
            "ends before",
        ),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(http, name, sent, status, cause):
    assert cause in refused(http.put(f"/v1/kmeans/{name}", **sent), status)
    refused(http.get(f"/v1/models/{name}"), 404)


def test_a_number_too_long_to_be_exact_is_not_taken_for_an_id(http, shop):
    assert "string" in refused(http.post(f"{shop}/recommend", json={"user": 10**25 + 1}), 422)


def test_unknown_routes_and_methods_are_problems(http):
    refused(http.get("/v2/models"), 404)
    assert "GET" in refused(http.post("/v1/models"), 405)
    assert http.put("/v1/recommenders/a/events").headers["allow"] == "POST, GET, HEAD, DELETE"
    assert http.head("/v1/models").status_code == 200


def test_what_is_not_http_gets_a_problem_too(http):
    with socket.create_connection(("127.0.0.1", http.base_url.port), timeout=30) as connection:
        connection.sendall(b"GET /v1/tfidf/a/search?query=two words HTTP/1.1\r\n\r\n")
        head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
    assert b"application/problem+json" in head
    assert json.loads(body)["code"] == "malformed_request"


def read_csv(response):
    assert response.headers["content-type"].startswith("text/csv")
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))


@pytest.mark.parametrize(
    ("accept", "media"),
    [
        ("application/json, text/csv", "application/json"),
        ("text/csv, application/json", "text/csv"),
        ("text/csv;q=0.5, application/json", "application/json"),
        ("application/json; q=0.9, text/csv; charset=utf-8", "text/csv"),
        ("text/csv;q=0, */*", "application/json"),
        ("*/*, text/csv", "text/csv"),
    ],
)
def test_the_preferred_format_is_sent(http, shop, accept, media):
    assert http.get(f"{shop}/recommend?user=ann", headers={"accept": accept}).headers["content-type"].startswith(media)


def test_an_answer_says_which_rows_were_left_out(http, name):
    ok(http.put(f"/v1/kmeans/{name}", json={"data": [{"x": 0, "y": 0}, {"x": 9, "y": 9}], "k": 2}))
    path, untidy = f"/v1/kmeans/{name}/cluster", {"data": "三月\n\nx,y\n1,2\n,\n3,4\n"}
    notes = ok(http.post(path, files=untidy))["notes"]
    assert any("三月" in note for note in notes)
    assert json.loads(http.post(path, files=untidy, headers={"accept": "text/csv"}).headers["x-notes"]) == notes
    assert "notes" not in ok(http.post(path, files={"data": "x,y\n1,2\n3,4\n"}))


def test_a_csv_answer_holds_no_formula(http, shop):
    answer = http.get(f"{shop}/recommend?user=null", headers={"accept": "text/csv"})
    assert {row["item"] for row in read_csv(answer)} == set(ODD_IDS) - {"=1+1"} | {"'=1+1"}
    assert answer.content.startswith(b"\xef\xbb\xbf")


def test_a_csv_answer_repeats_the_id_and_the_columns_to_keep(http, name):
    ok(http.put(f"/v1/kmeans/{name}", json={"data": [{"x": 0}, {"x": 10}], "init": [[0], [10]], "scale": "none"}))
    rows = [{"id": "a", "x": 9, "@note": "two\nlines"}, {"id": "b", "x": 2, "@note": "+cmd"}]
    answer = http.post(
        f"/v1/kmeans/{name}/cluster", json={"data": rows, "keep": ["@note"]}, headers={"accept": "text/csv"}
    )
    assert read_csv(answer) == [
        {"id": "a", "'@note": "two\nlines", "cluster": "1", "distance": "1.0"},
        {"id": "b", "'@note": "'+cmd", "cluster": "0", "distance": "2.0"},
    ]
