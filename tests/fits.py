"""Fits for testing the service itself: one that says which it is, and one that takes as long as it is left to."""

from contextlib import ExitStack, contextmanager

import numpy as np

from recserve.schemas.models import Card
from tests.servers import ok, wait_for

ASYNC = {"prefer": "respond-async"}


def marked(mark, rows=4):
    """A kNN fit whose card (as its seed) and every prediction carry `mark`."""
    data = [*np.random.default_rng(mark).random((rows - 1, 4)).round(6).tolist(), [9, 9, 9, 9]]
    given = {"k": 1, "metric": "l2", "weights": "uniform", "scale": "none"}
    return {"data": data, "labels": [f"mark {mark}"] * (rows - 1) + ["far"], "seed": mark} | given


def fit(http, name, mark, rows=4, **options):
    return http.put(f"/v1/knn/{name}", json=marked(mark, rows), **options)


def ask(http, name):
    return http.post(f"/v1/knn/{name}/predict", json={"data": [[0, 0, 0, 0]]})


def answering(http, name):
    """The version that answers, and its mark."""
    answer = ok(ask(http, name))
    return answer["version"], int(answer["predictions"][0].removeprefix("mark "))


def versions(http, name):
    """Each stored version's mark."""
    return {card["version"]: card["params"]["seed"] for card in ok(http.get(f"/v1/models/{name}/versions"))["versions"]}


def ratings(passes):
    """An LFM fit that makes this many passes, at about 10,000 a second."""
    matrix = np.random.default_rng(0).integers(1, 6, (60, 60)).tolist()
    given = {"solver": "sgd", "biases": False, "factors": 32, "learning_rate": 1e-5, "regularization": 0.01}
    return {"matrix": matrix, "max_iter": passes, "tolerance": 0} | given


def start_endless(http, name):
    """Start a fit that outlasts any test, and return its job's path once it is under way."""
    path = http.put(f"/v1/lfm/{name}", json=ratings(1_000_000), headers=ASYNC).headers["location"]
    wait_for(lambda: ok(http.get(path))["progress"] > 0.05, 300)
    return path


@contextmanager
def fits_held(server):
    """The processes that fit are stopped, so a fit sent in the block is unfinished at its end."""
    with ExitStack() as stack:
        for child in server.fitters():
            child.suspend()
            stack.callback(child.resume)
        yield


def ended(http, path):
    return wait_for(lambda: (job := ok(http.get(path)))["state"] not in ("queued", "running") and job, 300)


def leftovers(server):
    """Files that no version and no job owns."""
    cards = ok(server.http.get("/v1/models"))["models"]
    stored = sum(len(ok(server.http.get(f"/v1/models/{card['name']}/versions"))["versions"]) for card in cards)
    return len(server.files()) - stored


def blank_card(name, family, live):
    empty = {"created_at": "", "fit_seconds": 0, "summary": "", "params": {}, "data": {}, "metrics": {}}
    return Card(name=name, family=family, version=0, live=live, **empty)
