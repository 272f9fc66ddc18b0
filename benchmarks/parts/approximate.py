"""`index: approximate` beside usearch, faiss's HNSW and our exact search. A peer is set, for free, to our recall."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import faiss
import numpy as np
from usearch.index import Index

from benchmarks.harness import RECALL, Bench, Entrant, Race, Row
from benchmarks.inputs.points import blobs
from benchmarks.parts.knn import K, Searcher, Shape, recall
from benchmarks.report import figure

SIZES = (10**4, 10**6)
LINKS = 16
BREADTHS = (10, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 256, 384, 512, 1024)


class Graph(Searcher):
    breadth = BREADTHS[0]

    def reach(self, goal: float, queries: np.ndarray, true: np.ndarray) -> float:
        """Take the least breadth that reaches this recall, and return its own."""
        for self.breadth in BREADTHS:
            if RECALL.reaches(found := recall(true, self.nearest(queries)[1]), goal):
                break
        return found


class Hnsw(Graph):
    def build(self, points: np.ndarray, file: Path) -> None:
        self.index = faiss.IndexHNSWFlat(points.shape[1], LINKS)
        self.index.add(points)
        faiss.write_index(self.index, str(file))

    def nearest(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.index.search(queries, K, params=faiss.SearchParametersHNSW(efSearch=self.breadth))


class Usearch(Graph):
    def build(self, points: np.ndarray, file: Path) -> None:
        self.index = Index(ndim=points.shape[1], metric="l2sq", dtype="f16", connectivity=LINKS)
        self.index.add(np.arange(len(points)), points)
        self.index.save(file)

    def nearest(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.index.expansion_search = self.breadth
        matches = self.index.search(queries, K)
        return matches.distances, matches.keys


def graphs(bench: Bench) -> Iterator[Race]:
    shape, peers = Shape(bench, max(bench.rows // 10, 2000), 64, 2000), {"usearch": Usearch("l2"), "faiss": Hnsw("l2")}
    judged = shape.queries[:500]
    true, search, ours = faiss.knn(judged, shape.points, K)[1], shape.model.call("neighbors", shape.asked), []

    def our_recall(answer: dict) -> float:
        ours.append(recall(true, answer["neighbors"]))
        return ours[-1]

    def fitted(peer: Graph) -> Entrant:
        return Entrant(partial(peer.fit, shape.file), lambda _: peer.reach(ours[0], judged, true))

    fit = shape.model.call("fit", shape.file, k=K, metric="l2", scale="none", index="approximate")
    entrants = {name: fitted(peer) for name, peer in peers.items()}
    yield Race(
        f"Approximate fit, {len(shape.points):,} × 64", RECALL, Entrant(fit, lambda _: our_recall(search())), entrants
    )
    # A graph that threads build differs from one fit to the next.
    for peer in peers.values():
        peer.reach(ours[0], judged, true)
    entrants = {name: Entrant(partial(peer.search, shape.asked), partial(recall, true)) for name, peer in peers.items()}
    yield Race(f"Approximate `neighbors`, {shape.name}", RECALL, Entrant(search, our_recall), entrants)


def single_queries(bench: Bench) -> Iterator[Row]:
    """Wide, clustered rows asked about one at a time, which is what the approximate index is for."""
    points, queries = np.split(blobs(bench.rows + 200, 768, 1000, 1), [bench.rows])
    np.save(file := bench.scratch / "wide.npy", points)
    del points
    found: dict[str, list] = {"exact": [], "approximate": []}
    for index, neighbours in found.items():
        bench.upload("PUT", "/v1/knn/wide", file, k=K, metric="l2", scale="none", index=index)
        seconds = []
        for query in queries[:100]:
            start = time.perf_counter()
            neighbours += bench.send("POST", "/v1/knn/wide/neighbors", data=query[None])["neighbors"]
            seconds.append(time.perf_counter() - start)
        yield {
            f"One query at a time, {bench.rows:,} × 768": index,
            "Median, ms": figure(1000 * float(np.median(seconds))),
            "Recall": f"{recall(np.array(found['exact'], int), neighbours):.2f}",
        }
        bench.forget("wide")


GROUPS = (graphs, single_queries)
