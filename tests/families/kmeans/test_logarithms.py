"""Heavy-tailed columns, and the rows of one cluster."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from tests.servers import ok, refused


def _customers(currency=1):
    """Three groups that differ by factors of spend and of orders."""
    rng = np.random.default_rng(0)
    groups = rng.choice(3, 600, p=[0.6, 0.3, 0.1])
    spend = 20.0**groups * rng.lognormal(3, 0.4, len(groups)) * currency
    orders = np.ceil(6.0**groups * rng.lognormal(1, 0.3, len(groups)))
    return groups, [{"spend": each, "orders": count} for each, count in zip(spend, orders, strict=True)]


def test_heavy_tails_are_clustered_by_their_logarithm(http, name):
    url, (groups, rows) = f"/v1/kmeans/{name}", _customers()
    card = ok(http.put(url, json={"data": rows, "k": 3}))
    assert card["params"]["log_columns"] == ["spend", "orders"]
    clusters = np.array(ok(http.get(f"{url}/assignments"))["clusters"])
    assert adjusted_rand_score(groups, clusters) == 1
    assert ok(http.post(f"{url}/cluster", json={"data": rows}))["clusters"] == clusters.tolist()
    centroids = ok(http.get(f"{url}/centroids"))["centroids"]
    assert sorted(spend for spend, _ in centroids) == pytest.approx(np.exp(3) * 20.0 ** np.arange(3), rel=0.15)

    ok(http.put(url, json={"data": rows, "init": centroids, "log_columns": ["Spend", "orders"]}))
    assert np.array(ok(http.get(f"{url}/centroids"))["centroids"]) == pytest.approx(np.array(centroids))
    in_thousands = ok(http.put(url, json={"data": _customers(0.001)[1], "k": 3}))
    assert in_thousands["metrics"]["inertia"] == pytest.approx(card["metrics"]["inertia"])

    page = ok(http.get(f"{url}/assignments", params={"cluster": 1, "offset": 2, "limit": 3}))
    members = np.flatnonzero(clusters == 1)
    assert page == page | {"ids": list(map(str, members[2:5])), "clusters": [1, 1, 1], "total": len(members)}
    assert "0 to 2" in refused(http.get(f"{url}/assignments", params={"cluster": 3}), 422)


@pytest.mark.parametrize("given", [{"scale": "standard"}, {"log_columns": []}, {"init": [[1, 1], [9, 9], [99, 99]]}])
def test_a_given_scale_or_start_leaves_the_columns_as_they_are(http, name, given):
    card = ok(http.put(f"/v1/kmeans/{name}", json={"data": _customers()[1], "k": 3, **given}))
    assert card["params"]["log_columns"] == []


def test_a_small_distant_group_is_no_heavy_tail(http, name):
    rng = np.random.default_rng(0)
    rows = [{"x": x, "kind": "ab"[at % 2]} for at, x in enumerate(rng.normal(np.repeat([10, 100], [380, 20]), 1))]
    assert ok(http.put(f"/v1/kmeans/{name}", json={"data": rows, "k": 2}))["params"]["log_columns"] == []
    assert "'kind'" in refused(http.put(f"/v1/kmeans/{name}", json={"data": rows, "log_columns": ["kind"]}), 422)
