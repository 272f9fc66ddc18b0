"""Every family's fit on a cluster gives what it gives without one."""

import polars as pl
import pytest

from tests.distributed.lakes import events, told, upload
from tests.servers import ok, refused, wait_for
from tests.shop import FLOWERS, ITEMS, NOTES, RATINGS

FITS = {
    "knn": (FLOWERS, "predict", {"data": FLOWERS}),
    "kmeans": (FLOWERS, "cluster", {"data": FLOWERS}),
    "tfidf": (NOTES, "search", {"query": "boiled water"}),
    "lfm": (RATINGS, "recommend", {"user": "u1"}),
}


def performed(cluster):
    return sum(cluster.client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize("family", FITS)
@pytest.mark.parametrize("as_file", [False, True])
def test_a_family_fits_as_it_does_alone(remote, http, cluster, name, family, as_file):
    (rows, route, query), path, before = FITS[family], f"/v1/{family}/{name}", performed(cluster)
    cards = [
        ok(upload(each, path, pl.DataFrame(rows)) if as_file else each.put(path, json={"data": rows}))
        for each in (remote, http)
    ]
    assert performed(cluster) > before
    assert told(cards[0]) == told(cards[1])
    assert ok(remote.post(f"{path}/{route}", json=query)) == ok(http.post(f"{path}/{route}", json=query))


def test_a_recommender_fits_and_refits_as_it_does_alone(remote, http, cluster, name):
    path, found = f"/v1/recommenders/{name}", []
    for each in (http, remote):
        before = performed(cluster)
        ok(each.put(path, json={"data": RATINGS[:50], "refit": "manual"}))
        ok(each.post(f"{path}/items", json={"data": ITEMS}))
        ok(each.post(f"{path}/events", json={"data": RATINGS[50:]}))
        card = ok(each.post(f"{path}/fit", json={"force": True}))
        found.append((card["params"], card["metrics"], ok(each.get(f"{path}/recommend?user=u1"))["items"]))
        assert (performed(cluster) > before) == (each is remote)
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("status", "content", "fields"),
    [(422, b"a,b\n1,2\n", {"user_column": "x" * 20_000}), (415, b"%PDF-1.4", {}), (422, b"", {})],
    ids=["a long message", "unreadable", "empty"],
)
def test_a_refusal_on_a_worker_is_the_same_refusal(remote, http, name, status, content, fields):
    answers = [each.put(f"/v1/lfm/{name}", files={"data": ("t.csv", content)}, data=fields) for each in (remote, http)]
    assert refused(answers[0], status)
    assert answers[0].json() == answers[1].json()


def test_an_upload_leaves_nothing_on_the_cluster(remote, cluster, name):
    table = events().with_columns(user="secret-" + pl.col("user"))
    ok(remote.put(f"/v1/lfm/{name}", files={"data": ("t.csv", table.write_csv() * 20)}, data={"factors": 4}))
    wait_for(lambda: not cluster.tasks())
    wait_for(lambda: not any(cluster.client.run(lambda dask_worker: len(dask_worker.state.tasks)).values()))
    assert [file for file in cluster.folder.rglob("*") if file.is_file() and b"secret-" in file.read_bytes()] == []
