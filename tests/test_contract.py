"""What holds for every family."""

import json
import re
import shutil
from xml.etree import ElementTree

import pandas as pd
import pytest

from tests import datasets, examples
from tests.servers import Server, ok, refused

FAMILIES = ("knn", "kmeans", "tfidf", "lfm", "recommender")
each_family = pytest.mark.parametrize("family", FAMILIES)
WRITES = ("/items", "/events", "/fit", "/tokens", "/users/merge", "/users/erase")


def example_routes(http, family):
    """The fit, and all the routes after it."""
    fit, *others = (each for each in examples.operations(http) if each["path"].startswith(datasets.path(family, "")))
    return fit, others


def is_write(route):
    return route["method"] in ("PUT", "DELETE") or (route["method"] == "POST" and route["path"].endswith(WRITES))


def repeatable(content):
    """Without the ids of lists, which are random."""
    return re.sub(rb'"recommendation_id": ?"[\w-]+"', b'"recommendation_id":null', content)


def example_answers(http, family, name):
    # The report counts the very lists that are compared here.
    queries = [each for each in example_routes(http, family)[1] if not is_write(each) and "report" not in each["path"]]
    answers = [examples.send(http, query, name=name) for query in queries]
    answers += [http.get(f"/v1/models/{name}/plot")]
    assert [(answer.url.path, answer.text) for answer in answers if answer.status_code != 200] == []
    return [repeatable(answer.content) for answer in answers]


def large_answers(http, family):
    path = datasets.path(family, family)
    answers = [ok(http.post(f"{path}/{route}", json=fields)) for route, fields in datasets.queries(family)]
    return json.loads(repeatable(json.dumps(answers).encode()))


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """A server with two threads that has fitted each family twice: on its example, and on a larger file."""
    tracing = ("env", "NUMBA_DEBUG_CACHE=1", "PYTHONUNBUFFERED=1")
    with Server(tmp_path_factory.mktemp("contract"), tracing, threads=2, warm=True) as server:
        # The child has warmed up too by the time that it refuses this.
        refused(server.http.put("/v1/knn/empty", json={"data": []}), 422)
        server.warm_log = server.log
        for family in FAMILIES:
            fit, others = example_routes(server.http, family)
            for route in (fit, *(each for each in others if is_write(each) and each["method"] != "DELETE")):
                ok(examples.send(server.http, route, name=f"example-{family}"))
            ok(datasets.upload(server.http, family, family))
        yield server


def everything(http):
    return [
        (
            example_answers(http, family, f"example-{family}"),
            large_answers(http, family),
            http.get(f"/v1/models/{family}").content,
        )
        for family in FAMILIES
    ]


def test_no_kernel_is_compiled_or_loaded_after_the_server_is_ready(fitted):
    everything(fitted.http)
    assert "[cache] data" in fitted.warm_log
    assert [line for line in fitted.log.removeprefix(fitted.warm_log).splitlines() if "[cache] data" in line] == []


def test_answers_are_the_same_bytes_after_a_restart_in_another_folder(fitted, tmp_path):
    before = everything(fitted.http)
    with Server(shutil.copytree(fitted.models, tmp_path / "moved here")) as moved:
        for now, then in zip(everything(moved.http), before, strict=True):
            for answer, earlier in zip([*now[0], *now[1:]], [*then[0], *then[1:]], strict=True):
                assert answer == earlier


def test_one_thread_fits_the_same_models_as_two(fitted, tmp_path):
    with Server(tmp_path, threads=1) as single:
        for family in FAMILIES:
            card, expected = (
                ok(datasets.upload(single.http, family, family)),
                ok(fitted.http.get(f"/v1/models/{family}")),
            )
            assert (card["params"], card["metrics"]) == (expected["params"], expected["metrics"])
            assert large_answers(single.http, family) == large_answers(fitted.http, family)


@each_family
def test_a_file_and_json_give_the_same_model(http, name, family):
    table = datasets.table(family, 300)
    by_file = ok(datasets.upload(http, family, name, 300))
    by_json = ok(http.put(datasets.path(family, name), json={"data": json.loads(table.to_json(orient="records"))}))
    assert (by_json["params"], by_json["metrics"]) == (by_file["params"], by_file["metrics"])


@each_family
def test_the_card_and_the_answers_have_the_shared_fields(fitted, family):
    card = ok(fitted.http.get(f"/v1/models/{family}"))
    assert (card["name"], card["family"], card["version"], card["live"]) == (family, family, 1, True)
    assert (card["data"]["rows"], card["params"]["seed"]) == (6000, 0)
    assert card["data"].keys() >= {"columns", "notes"}
    assert card["summary"].endswith(".")
    assert pd.Timestamp(card["created_at"]).tzname() == "UTC"
    assert {answer["version"] for answer in large_answers(fitted.http, family)} == {1}


@each_family
def test_the_plot_is_svg(fitted, family):
    plot = fitted.http.get(f"/v1/models/{family}/plot")
    assert plot.headers["content-type"] == "image/svg+xml"
    assert len(ElementTree.fromstring(plot.content).findall(".//{*}text")) > 3


@each_family
@pytest.mark.parametrize("change", [{"data": []}, {"data": "rows"}, {"data": [None]}, {"colour": 1}, {"seed": -1}])
def test_a_refused_fit_leaves_the_live_version(fitted, family, change):
    fields = examples.body(example_routes(fitted.http, family)[0]) | change
    refused(fitted.http.put(datasets.path(family, family), json=fields), 422)
    assert len(ok(fitted.http.get(f"/v1/models/{family}/versions"))["versions"]) == 1


@each_family
def test_a_name_belongs_to_one_family(fitted, family):
    other = FAMILIES[FAMILIES.index(family) - 1]
    fit, queries = example_routes(fitted.http, family)
    for operation in (fit, *queries):
        assert other in refused(examples.send(fitted.http, operation, name=other), 409)
    for query in queries:
        assert "nowhere" in refused(examples.send(fitted.http, query, name="nowhere"), 404)
