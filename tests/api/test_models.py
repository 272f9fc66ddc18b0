"""Versions, rollback and deletion."""

from xml.etree import ElementTree

import pytest

from tests.fits import answering, ask, fit, leftovers, marked, versions
from tests.servers import Server, ok, refused, wait_for


@pytest.fixture
def server(any_server):
    return any_server


def test_a_refit_goes_live_and_activate_rolls_it_back(http, name):
    assert [fit(http, name, mark).status_code for mark in (10, 20)] == [201, 200]
    assert answering(http, name) == (2, 20)
    assert ok(http.post(f"/v1/models/{name}/activate", json={"version": 1})) == ok(http.get(f"/v1/models/{name}"))
    assert answering(http, name) == (1, 10)
    cards = ok(http.get(f"/v1/models/{name}/versions"))["versions"]
    assert [(card["version"], card["live"]) for card in cards] == [(2, False), (1, True)]
    assert cards[1] in ok(http.get("/v1/models"))["models"]


def test_the_live_version_and_five_others_are_kept(http, name):
    for mark in range(1, 9):
        ok(fit(http, name, mark))
    assert list(versions(http, name)) == [8, 7, 6, 5, 4, 3]
    assert "8, 7, 6, 5, 4, 3" in refused(http.post(f"/v1/models/{name}/activate", json={"version": 2}), 404)


def test_a_deleted_versions_number_is_not_used_again(http, name):
    ok(fit(http, name, 1))
    ok(fit(http, name, 2))
    refused(http.delete(f"/v1/models/{name}/versions/2"), 409)
    ok(http.post(f"/v1/models/{name}/activate", json={"version": 1}))
    assert http.delete(f"/v1/models/{name}/versions/2").status_code == 204
    for gone in ("2", "two", "9" * 30):
        refused(http.delete(f"/v1/models/{name}/versions/{gone}"), 404)
    assert ok(fit(http, name, 3))["version"] == 3


def test_delete_frees_the_name_for_any_family(http, name):
    ok(fit(http, name, 1))
    assert http.delete(f"/v1/models/{name}").status_code == 204
    for gone in (ask(http, name), http.get(f"/v1/models/{name}"), http.delete(f"/v1/models/{name}")):
        refused(gone, 404)
    assert http.put(f"/v1/tfidf/{name}", json={"data": ["red fox", "blue fox"]}).status_code == 201


@pytest.mark.parametrize("bad", ["Upper", "-dash", "%2E%2E", "a%00b", "a%0A", "caf%C3%A9", "a" * 65, "a%5Cb"])
def test_a_bad_name_is_refused(http, bad):
    assert "lower-case" in refused(fit(http, bad, 1), 422)
    refused(http.get(f"/v1/models/{bad}"), 404)


def test_a_name_cannot_hold_a_path(http):
    refused(fit(http, "..%2F..%2Foutside", 1), 404)


def test_models_past_the_memory_allowed_are_evicted_and_load_again(tmp_path):
    with Server(tmp_path, max_loaded_bytes=200_000) as server:
        for mark in range(8):
            ok(fit(server.http, f"m{mark}", mark))
        assert [answering(server.http, f"m{mark}") for mark in range(8)] == [(1, mark) for mark in range(8)]
        assert "recserve_loaded_models 2.0" in server.http.get("/metrics").text
        wait_for(lambda: leftovers(server) == 0)


def test_labels_stay_text_in_the_plot(http, name):
    labels = ["<script>alert(1)</script>", "$x^2$ \x00 猫"]
    ok(http.put(f"/v1/knn/{name}", json={"data": marked(1, 60)["data"], "labels": labels * 30}))
    plot = ElementTree.fromstring(http.get(f"/v1/models/{name}/plot").content)
    assert plot.findall(".//{*}script") == []
    shown = [text.text for text in plot.findall(".//{*}text")]
    assert "$x^2$   猫" in shown
    assert any(text.startswith("<script>") for text in shown)
