"""Each limit refuses with its own name, and stores nothing."""

import gzip
import socket

import pytest

from tests.fits import fit, leftovers, marked
from tests.servers import Server, ok, refused, wait_for

LIMITS = {
    "max_upload_bytes": "3MB",
    "max_json_bytes": "2MB",
    "max_expanded_bytes": "5MB",
    "max_rows": 5000,
    "max_columns": 50,
    "max_n": 20,
    "max_k": 30,
    "max_factors": 500,
    "max_answer_values": 1000,
    "max_concurrent_requests": 3,
}
PAIRS = [{"user": user, "item": item} for user in range(40) for item in range(user, user + 3)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("limits"), **LIMITS) as running:
        ok(fit(running.http, "near", 1, rows=40))
        ok(running.http.put("/v1/lfm/shop", json={"data": PAIRS}))
        yield running


def without_length(body):
    yield from (body[start : start + 65536] for start in range(0, len(body), 65536))


def long_form():
    return b'--b\r\nContent-Disposition: form-data; name="data"\r\n\r\n' + b"1,2\n" * 800_000 + b"\r\n--b--\r\n"


FORM, JSON = {"content-type": "multipart/form-data; boundary=b"}, {"content-type": "application/json"}
PAST = [
    ("UPLOAD_BYTES", 413, "PUT /v1/kmeans/a", lambda: {"content": long_form(), "headers": FORM}),
    ("UPLOAD_BYTES", 413, "PUT /v1/kmeans/a", lambda: {"content": without_length(long_form()), "headers": FORM}),
    ("JSON_BYTES", 413, "PUT /v1/kmeans/a", lambda: {"content": without_length(b" " * 2_100_000), "headers": JSON}),
    ("JSON_BYTES", 413, "POST /v1/knn/near/predict", lambda: {"json": {"data": [[0.5] * 4] * 200_000}}),
    ("EXPANDED_BYTES", 413, "PUT /v1/tfidf/a", lambda: {"files": {"data": gzip.compress(b"a" * 6_000_000)}}),
    ("JSON_DEPTH", 413, "PUT /v1/kmeans/a", lambda: {"content": b"[" * 100_000, "headers": JSON}),
    ("ROWS", 413, "PUT /v1/kmeans/a", lambda: {"files": {"data": b"1,2\n" * 5001}}),
    ("ROWS", 413, "PUT /v1/kmeans/a", lambda: {"json": {"data": [[1]] * 5001}}),
    ("COLUMNS", 413, "POST /v1/tables/inspect", lambda: {"json": {"data": [[1] * 51]}}),
    ("N", 422, "GET /v1/lfm/shop/recommend?user=1&n=21", dict),
    ("K", 422, "PUT /v1/knn/a", lambda: {"json": marked(1, 40) | {"k": 31}}),
    ("K", 422, "POST /v1/knn/near/evaluate", lambda: {"json": {"data": [[1] * 4], "labels": ["far"], "k": [1, 31]}}),
    ("FACTORS", 422, "PUT /v1/lfm/a", lambda: {"json": {"data": PAIRS, "factors": 501}}),
    ("ANSWER_VALUES", 413, "POST /v1/knn/near/neighbors", lambda: {"json": {"data": [[1] * 4] * 40, "k": 30}}),
    ("ANSWER_VALUES", 413, "POST /v1/lfm/shop/recommend/batch", lambda: {"json": {"users": ["1"] * 101}}),
]


@pytest.mark.parametrize(("limit", "status", "route", "request_of"), PAST)
def test_past_a_limit(server, http, limit, status, route, request_of):
    assert f"RECSERVE_MAX_{limit}" in refused(http.request(*route.split(), **request_of()), status)
    refused(http.get("/v1/models/a"), 404)
    wait_for(lambda: leftovers(server) == 0)


def test_requests_in_progress_are_limited_but_probes_are_not(http):
    stalled = []

    def stall_one_more():
        stalled.append(socket.create_connection(("127.0.0.1", http.base_url.port)))
        stalled[-1].sendall(b"PUT /v1/knn/a HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n")
        return "RECSERVE_MAX_CONCURRENT_REQUESTS" in http.get("/v1/models").text

    wait_for(stall_one_more, 10)
    assert len(stalled) >= 3
    assert http.get("/health").status_code == 200
    for connection in stalled:
        connection.close()
    wait_for(lambda: http.get("/v1/models").status_code == 200)


def test_each_key_has_its_own_rate(tmp_path):
    with Server(tmp_path, api_keys="one two", max_requests_per_second=0.001) as server:
        answers = [
            server.http.get("/v1/models", headers={"authorization": f"Bearer {key}"}) for key in ("one", "one", "two")
        ]
    assert [answer.status_code for answer in answers] == [200, 429, 200]
    assert "RECSERVE_MAX_REQUESTS_PER_SECOND" in refused(answers[1], 429)
    assert answers[1].headers["retry-after"]


def test_a_fit_is_refused_by_the_memory_that_it_would_need(tmp_path):
    pairs = "user,item\n" + "".join(f"u{row},i{row}\n" for row in range(200_000))
    with Server(tmp_path, max_fit_memory="400MiB") as server:
        refusal = server.http.put("/v1/lfm/a", files={"data": pairs}, data={"factors": 1000})
        assert "needs about" in refused(refusal, 413)
        assert "RECSERVE_MAX_FIT_MEMORY" in refusal.text


def test_the_columns_to_keep_count_towards_the_size_of_an_answer(http, name):
    row = {f"x{at}": at for at in range(40)}
    ok(http.put(f"/v1/knn/{name}", json={"data": [{"x0": at} for at in range(30)], "task": "search"}))
    asked = {"data": [row], "k": 30}
    ok(http.post(f"/v1/knn/{name}/neighbors", json=asked | {"keep": ["x1"] * 40}))
    assert "ANSWER_VALUES" in refused(http.post(f"/v1/knn/{name}/neighbors", json=asked | {"keep": list(row)}), 413)
