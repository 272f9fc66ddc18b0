"""Small inputs, beside peers that also pay for a request: behind FastAPI, with each model synced to a joblib file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import httpx
import numpy as np
import orjson

from benchmarks.calls import Call, Model
from benchmarks.harness import NDCG, RECALL, Bench, Entrant, Quality, Race, answer
from benchmarks.inputs import texts
from benchmarks.inputs.points import blobs, written
from benchmarks.parts import kmeans, knn, lfm, tfidf
from benchmarks.peers import served_peers
from benchmarks.peers.als_peers import CONFIDENCE
from benchmarks.peers.peer_server import served

SIZES = (10**4,)


@dataclass(frozen=True)
class Task:
    """A fit, and a query of its model by which both are judged."""

    fit: Call
    query: Call
    quality: Quality
    judge: Callable[[dict[str, Any]], float]
    is_fit_lazy: bool = False
    """Whether the first query does a part of our fit's work, so that a fit is timed with one."""


def _send(http: httpx.Client, name: str, call: Call) -> dict[str, Any]:
    """The peer gets the same file as we do, or else the same fields."""
    body = call.data.read_bytes() if call.data else orjson.dumps(call.fields)
    return answer(http.request("PUT" if call.action == "fit" else "POST", f"/{name}", content=body))


@contextmanager
def _serving(bench: Bench, makers: dict[str, Callable[[int], object]]) -> Iterator[dict[str, Callable[[Call], Any]]]:
    """For each peer, a function that sends it a call. On small inputs one thread may be its best setting."""
    peers = {
        f"{name} on {threads} thread{'s' * (threads > 1)}": make(threads)
        for name, make in makers.items()
        for threads in sorted({1, bench.threads})
    }
    with (
        served(bench.scratch, peers=peers) as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600) as http,
    ):
        yield {name: partial(_send, http, name) for name in peers}


def _races(fit_work: str, query_work: str, task: Task, makers: dict[str, Callable[[int], object]]) -> Iterator[Race]:
    def fitting(send: Callable[[Call], Any]) -> Entrant:
        if task.is_fit_lazy:
            return Entrant(lambda: [send(task.fit), send(task.query)][-1], task.judge)
        return Entrant(partial(send, task.fit), lambda _: task.judge(send(task.query)))

    def querying(send: Callable[[Call], Any]) -> Entrant:
        return Entrant(partial(send, task.query), task.judge)

    with _serving(task.fit.model.bench, makers) as senders:
        # A peer's first calls load and compile code, and would keep it out of the later turns.
        for send in senders.values():
            send(task.fit), send(task.query)
        for work, entrant in (fit_work, fitting), (query_work, querying):
            peers = {name: entrant(send) for name, send in senders.items()}
            yield Race(work, task.quality, entrant(Call.__call__), peers, goal=1)


def als(bench: Bench) -> Iterator[Race]:
    shop, factors = lfm.Shop.generated(bench), 64
    given = {"factors": factors, "regularization": shop.penalty, "confidence": CONFIDENCE, "max_iter": lfm.PASSES}
    settings = {"factors": factors, "penalty": shop.penalty, "passes": lfm.PASSES}
    yield from _races(
        f"ALS, {factors} factors, {lfm.PASSES} passes, {bench.rows:,} pairs",
        f"Top 10 for {len(shop.relevant):,} users",
        Task(shop.model.call("fit", shop.file, **given), shop.batch, NDCG, shop.score),
        {library: partial(served_peers.Als, library=library, **settings) for library in ("implicit", "irspack")},
    )


def _neighbours(shape: knn.Shape) -> Iterator[Race]:
    fit, true = shape.model.call("fit", shape.file, k=knn.K, scale="none", metric="l2"), shape.true_neighbours("l2")
    query = shape.model.call("neighbors", shape.asked)
    task = Task(fit, query, RECALL, lambda got: knn.recall(true, got["neighbors"]), is_fit_lazy=True)
    makers = {"faiss": served_peers.FaissNeighbours, "scikit-learn": served_peers.ScikitLearnNeighbours}
    yield from _races(f"kNN fit and `neighbors`, {shape.name}", f"kNN `neighbors`, {shape.name}", task, makers)


def neighbours(bench: Bench) -> Iterator[Race]:
    yield from _neighbours(knn.Shape(bench, bench.rows, 4, bench.rows // 10))
    yield from _neighbours(knn.Shape(bench, bench.rows // 10, 64, 2000))


def clusters(bench: Bench) -> Iterator[Race]:
    points, k, model = blobs(bench.rows, 32, 64, 1), 64, Model(bench, "kmeans", "points")
    file, start, queries = written(points, bench.scratch / "points.parquet"), points[:k].copy(), points[::10]
    fit = model.call("fit", file, init=start.tolist(), scale="none", max_iter=kmeans.PASSES, tolerance=0)
    cluster = model.call("cluster", written(queries, bench.scratch / "asked.parquet"))
    lloyd = partial(served_peers.Lloyd, start=start, passes=kmeans.PASSES)
    yield from _races(
        f"k-means, {kmeans.PASSES} passes from given centroids, {bench.rows:,} × 32, k = {k}",
        f"k-means `cluster`, {len(queries):,} × 32",
        Task(fit, cluster, kmeans.INERTIA, lambda got: float(np.mean(np.square(got["distances"])))),
        {library: partial(lloyd, library=library) for library in ("faiss", "scikit-learn")},
    )


def search(bench: Bench) -> Iterator[Race]:
    corpus = tfidf.Corpus(bench, texts.generate(bench.rows // 20), "texts")
    fit = corpus.model.call("fit", corpus.file, language="english", weighting="bm25", phrases=False)
    query = corpus.model.call("search_batch", queries=corpus.queries, feedback=False)
    yield from _races(
        f"TF-IDF fit, {corpus.name}",
        f"{len(corpus.queries):,} searches without feedback",
        Task(fit, query, NDCG, lambda got: corpus.score(tfidf.hits(got))),
        {"bm25s": served_peers.Bm25},
    )


GROUPS = (als, neighbours, clusters, search)
