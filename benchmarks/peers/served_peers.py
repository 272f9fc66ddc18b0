"""The peers as a service would call them: `fit` makes a model of an uploaded file, and `query` answers a request."""

from dataclasses import dataclass
from typing import Any

import bm25s
import faiss
import numpy as np
import orjson
import polars as pl
import Stemmer
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors

from benchmarks.inputs.points import read
from benchmarks.peers import als_peers
from benchmarks.peers.als_peers import N, Peer

_STEMMER = Stemmer.Stemmer("english")


@dataclass(frozen=True)
class Als:
    threads: int
    library: str
    factors: int
    penalty: float
    passes: int

    def fit(self, body: bytes) -> Peer:
        fitters = als_peers.fitters(self.factors, self.penalty, self.threads, self.passes)
        return fitters[self.library](Peer.of(pl.read_csv(body)))

    def query(self, model: Peer, body: bytes) -> dict[str, Any]:
        users = orjson.loads(body)["users"]
        row_of = {user: row for row, user in enumerate(model.users.cast(pl.String))}
        items, scores = model.top(np.array([row_of[user] for user in users]), self.threads)
        ids = model.items.cast(pl.String).to_numpy()[items].tolist()
        lists = (_entries("item", *each) for each in zip(ids, scores.tolist(), strict=True))
        return {"results": [{"user": user, "items": each} for user, each in zip(users, lists, strict=True)]}


@dataclass(frozen=True)
class FaissNeighbours:
    threads: int

    def fit(self, body: bytes) -> np.ndarray:
        return read(body)

    def query(self, model: np.ndarray, body: bytes) -> dict[str, Any]:
        squared, rows = faiss.knn(read(body), model, N)
        return {"neighbors": rows, "distances": np.sqrt(squared)}


@dataclass(frozen=True)
class ScikitLearnNeighbours:
    threads: int

    def fit(self, body: bytes) -> NearestNeighbors:
        points = read(body)
        return NearestNeighbors(n_neighbors=N, algorithm="kd_tree" if points.shape[1] <= 8 else "brute").fit(points)

    def query(self, model: NearestNeighbors, body: bytes) -> dict[str, Any]:
        distances, rows = model.kneighbors(read(body))
        return {"neighbors": rows, "distances": distances}


@dataclass(frozen=True)
class Lloyd:
    """k-means from given centroids. Like recserve, it stores each row's cluster beside them."""

    threads: int
    library: str
    start: np.ndarray
    passes: int

    def fit(self, body: bytes) -> tuple[np.ndarray, np.ndarray]:
        points, (k, columns) = read(body), self.start.shape
        if self.library == "scikit-learn":
            model = KMeans(k, init=self.start, n_init=1, max_iter=self.passes, tol=0, copy_x=False).fit(points)
            return model.cluster_centers_, model.labels_
        model = faiss.Kmeans(columns, k, niter=self.passes, min_points_per_centroid=1)
        model.train(points, init_centroids=self.start)
        return model.centroids, model.assign(points)[1]

    def query(self, model: tuple[np.ndarray, np.ndarray], body: bytes) -> dict[str, Any]:
        squared, clusters = faiss.knn(read(body), model[0], 1)
        return {"clusters": clusters.ravel(), "distances": np.sqrt(squared).ravel()}


@dataclass(frozen=True)
class Bm25:
    threads: int

    def fit(self, body: bytes) -> tuple[bm25s.BM25, np.ndarray]:
        table, model = pl.read_csv(body, infer_schema=False), bm25s.BM25(backend="numba", csc_backend="scipy")
        model.index(bm25s.tokenize(table["text"].to_list(), stemmer=_STEMMER, show_progress=False), show_progress=False)
        return model, table["id"].to_numpy()

    def query(self, model: tuple[bm25s.BM25, np.ndarray], body: bytes) -> dict[str, Any]:
        (index, ids), queries = model, orjson.loads(body)["queries"]
        tokens = bm25s.tokenize(queries, stemmer=_STEMMER, return_ids=False, show_progress=False)
        rows, scores = index.retrieve(tokens, k=N, n_threads=self.threads, show_progress=False)
        return {"results": [_entries("id", *each) for each in zip(ids[rows].tolist(), scores.tolist(), strict=True)]}


def _entries(key: str, ids: list[str], scores: list[float]) -> list[dict[str, Any]]:
    return [{key: id, "score": score} for id, score in zip(ids, scores, strict=True)]
