"""Small requests from 16 connections, beside a peer's model behind FastAPI where there is one."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from urllib.parse import quote

import httpx
import numpy as np
import polars as pl
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.harness import ACCURACY, COMPLETE, NDCG, Bench, Entrant, Race, Row, answer
from benchmarks.inputs import interactions, texts
from benchmarks.load import load
from benchmarks.parts.lfm import Shop
from benchmarks.peers.als_peers import CONFIDENCE, Peer, fit_implicit
from benchmarks.peers.peer_server import served
from benchmarks.report import figure

SIZES = (500_000,)
EVENTS_AN_ITEM, FACTORS = 25, 64


def ask(http: httpx.Client, request: str) -> dict:
    path, _, body = request.partition(" ")
    return answer(http.post(path, json=json.loads(body)) if body else http.get(path))


def entrant(port: int, requests: list[str], judge: Callable[[list[dict]], float]) -> Entrant:
    """Its time is that of one request, at the rate measured."""
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as http:
        # Asking once also waits for the server to start.
        quality = judge([ask(http, request) for request in requests])
    return Entrant(partial(load, port, requests, seconds=1), lambda _: quality, lambda each: 1 / each.per_second)


def rate(bench: Bench, work: str, requests: list[str]) -> Row:
    # Some indexes are built at their first use.
    ask(bench.http, requests[0])
    measured = load(bench.port, requests, seconds=1)
    return {"Query with no peer": work, "A second": figure(measured.per_second), "p50, p99, ms": measured.latency}


def recommend(bench: Bench) -> Iterator[Race]:
    pairs = interactions.generate(bench.rows, items=bench.rows // EVENTS_AN_ITEM).select("user", "item")
    shop = Shop(bench, pairs, judged=500)
    options = {"factors": FACTORS, "regularization": 50, "alpha": 1 + CONFIDENCE, "iterations": 15}
    peer = fit_implicit(Peer.of(shop.train), bench.threads, **options)
    peer.model.num_threads = 1
    users, items = (ids.cast(pl.String).to_list() for ids in (peer.users, peer.items))
    shape = f"{len(items):,} items"

    def judge(answers: list[dict]) -> float:
        lists = ([hit["item"] for hit in each["items"]] for each in answers)
        return interactions.ndcg(dict(zip(shop.relevant, lists, strict=True)), shop.relevant)

    def for_users(port: int, path: str) -> Entrant:
        return entrant(port, [f"{path}/recommend?user={user}" for user in shop.relevant], judge)

    def for_items(port: int, path: str) -> Entrant:
        requests = [f"{path}/similar?item={item}" for item in items[:200]]
        return entrant(port, requests, lambda answers: float(np.mean([len(each["items"]) / 10 for each in answers])))

    with served(bench.scratch, model=peer.model, matrix=peer.matrix, users=users, items=items) as port:
        name, path = "implicit behind FastAPI", shop.model.path
        peers = {name: for_users(port, "")}
        shop.model.call("fit", shop.file, factors=FACTORS)()
        yield Race(f"LFM `recommend`, {shape} × {FACTORS}", NDCG, for_users(bench.port, path), peers, count=1)
        similar = {name: for_items(port, "")}
        yield Race(f"LFM `similar`, {shape} × {FACTORS}", COMPLETE, for_items(bench.port, path), similar, count=1)


def predict(bench: Bench) -> Iterator[Race | Row]:
    points, queries = np.random.default_rng(0).normal(size=(2, 1000, 4)).round(3)
    labels, truth = ((rows[:, 0] > rows[:, 1]).astype(int) for rows in (points, queries))
    bench.send("PUT", "/v1/knn/points", data=points, labels=labels, k=5, metric="l2", weights="uniform", scale="none")

    def requests(path: str) -> list[str]:
        return [f"{path} {json.dumps({'data': [row]})}" for row in queries.tolist()]

    def accuracy(answers: list[dict]) -> float:
        return float(np.mean([each["predictions"][0] for each in answers] == truth))

    with served(bench.scratch, model=KNeighborsClassifier(5).fit(points, labels)) as port:
        peers = {"scikit-learn behind FastAPI": entrant(port, requests("/predict"), accuracy)}
        ours = entrant(bench.port, requests("/v1/knn/points/predict"), accuracy)
        yield Race("kNN `predict`, one row", ACCURACY, ours, peers, goal=4, count=1)
    bench.send("PUT", "/v1/kmeans/groups", data=points, k=8)
    yield rate(bench, "k-means `cluster`, one row", requests("/v1/kmeans/groups/cluster"))


def search(bench: Bench) -> Iterator[Row]:
    table = texts.generate(bench.rows // 25)
    bench.send("PUT", path := "/v1/tfidf/texts", data=table["text"].to_list())
    asked, shape = table.head(500), f"{len(table):,} texts"
    yield rate(bench, f"TF-IDF `search`, {shape}", [f"{path}/search?query={quote(each)}" for each in asked["query"]])
    yield rate(bench, f"TF-IDF `similar`, {shape}", [f"{path}/similar?id={id}" for id in asked["id"]])
    bodies = (json.dumps({"data": [text]}) for text in asked["text"])
    yield rate(bench, "TF-IDF `keywords`, one text", [f"{path}/keywords {body}" for body in bodies])


GROUPS = (predict, recommend, search)
