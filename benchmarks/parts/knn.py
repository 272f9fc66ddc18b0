"""kNN beside faiss and scikit-learn."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import faiss
import joblib
import numpy as np
import orjson
import polars as pl
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from benchmarks.calls import Call, Model
from benchmarks.choosing import cost_of_choosing
from benchmarks.harness import ACCURACY, RECALL, Bench, Entrant, Race, kernel_alone
from benchmarks.inputs.points import blobs, read, written
from recserve.families.knn.exact.index import build_index
from recserve.families.knn.space import Points, Space

SIZES = (10**4, 10**6)
K, JUDGED = 10, 50
# The size above which a peer is left out, on shapes where it is many times slower than another.
SLOW, QUICK = 10**5, float("inf")


class Searcher:
    """A peer that stores an index, and writes the neighbours of a file's rows."""

    def __init__(self, metric: str, most_rows: float = QUICK) -> None:
        self.metric, self.most_rows = metric, most_rows

    def fit(self, file: Path) -> None:
        self.build(self.prepared(read(file)), file.with_suffix(".index"))

    def search(self, file: Path) -> np.ndarray:
        queries = self.prepared(read(file))
        with kernel_alone:
            distances, rows = self.nearest(queries)
        answer = {"neighbors": rows, "distances": distances}
        file.with_suffix(".json").write_bytes(orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY))
        return rows

    def fit_and_search(self, file: Path, asked: Path) -> np.ndarray:
        self.fit(file)
        return self.search(asked)

    def prepared(self, points: np.ndarray) -> np.ndarray:
        """On rows of length 1, the quicker L2 search gives cosine's neighbours."""
        if self.metric == "cosine":
            faiss.normalize_L2(points)
        return points

    def build(self, points: np.ndarray, file: Path) -> None:
        raise NotImplementedError

    def nearest(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError


class Faiss(Searcher):
    def build(self, points: np.ndarray, file: Path) -> None:
        kinds = {"l1": faiss.METRIC_L1, "l2": faiss.METRIC_L2, "cosine": faiss.METRIC_INNER_PRODUCT}
        self.index = faiss.IndexFlat(points.shape[1], kinds[self.metric])
        self.index.add(points)
        faiss.write_index(self.index, str(file))

    def nearest(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.index.search(queries, K)


class ScikitLearn(Searcher):
    def build(self, points: np.ndarray, file: Path) -> None:
        algorithm = "kd_tree" if points.shape[1] <= 8 else "brute"
        self.model = NearestNeighbors(n_neighbors=K, p=1 if self.metric == "l1" else 2, algorithm=algorithm, n_jobs=-1)
        joblib.dump(self.model.fit(points), file)

    def nearest(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.model.kneighbors(queries)


def recall(true: np.ndarray, found: Any) -> float:
    """Over as many queries as have true neighbours."""
    return float(np.mean([np.isin(np.array(got, int), own) for got, own in zip(found, true, strict=False)]))


class Shape:
    """Points and queries, in memory and in files."""

    def __init__(self, bench: Bench, rows: int, columns: int, asked: int) -> None:
        self.points, self.queries = np.split(blobs(rows + asked, columns, 50, 1), [rows])
        self.file = written(self.points, bench.scratch / "points.parquet")
        self.asked = written(self.queries, bench.scratch / "asked.parquet")
        self.model, self.name = Model(bench, "knn", "points"), f"{rows:,} × {columns}, {asked:,} queries"

    def true_neighbours(self, metric: str) -> np.ndarray:
        name = {"l1": "cityblock", "l2": "euclidean"}.get(metric, metric)
        parts = np.split(self.queries[:JUDGED], JUDGED // 10)
        return np.vstack([np.argpartition(cdist(part, self.points, name), K)[:, :K].copy() for part in parts])

    def races(self, metric: str, with_fit: bool, faiss_rows: float, scikit_learn_rows: float) -> Iterator[Race]:
        peers = {"faiss": Faiss(metric, faiss_rows), "scikit-learn": ScikitLearn(metric, scikit_learn_rows)}
        judge = partial(recall, self.true_neighbours(metric))

        def race(work: str, call: Call, run: Callable[[Searcher], Any], kernel: Callable | None = None) -> Race:
            theirs = {
                name: Entrant(partial(run, peer), judge, most_rows=peer.most_rows) for name, peer in peers.items()
            }
            ours = Entrant(call, lambda answer: judge(answer["neighbors"]))
            return Race(f"kNN {work}, {metric}, {self.name}", RECALL, ours, theirs, kernel=kernel)

        search = self.model.call("neighbors", self.asked)
        # Our index is built by the first query, so a fit is timed with one.
        both = search.after(self.model.call("fit", self.file, k=K, scale="none", metric=metric))
        if with_fit:
            yield race("fit and `neighbors`", both, lambda peer: peer.fit_and_search(self.file, self.asked))
        else:
            both()
            for peer in peers.values():
                if self.model.bench.rows <= peer.most_rows:
                    peer.fit(self.file)
        columns, queries = self.points.shape[1], Points(self.queries.astype(np.float64))
        index = cache(lambda: build_index(Points(self.points), Space(np.zeros(columns), np.ones(columns)), metric))
        yield race("`neighbors`", search, lambda peer: peer.search(self.asked), lambda: index().search(queries, K))


def narrow(bench: Bench) -> Iterator[Race]:
    shape = Shape(bench, bench.rows, 4, min(bench.rows // 10, 20_000))
    yield from shape.races("l2", True, SLOW, QUICK)
    yield from shape.races("l1", False, SLOW, QUICK)


def middle(bench: Bench) -> Iterator[Race]:
    shape = Shape(bench, bench.rows // 10, 64, 2000)
    yield from shape.races("l2", True, QUICK, 10**6)
    yield from shape.races("cosine", False, QUICK, 10**6)
    yield from shape.races("l1", False, QUICK, SLOW)


def wide(bench: Bench) -> Iterator[Race]:
    yield from Shape(bench, max(bench.rows // 40, 1000), 768, 1000).races("cosine", True, QUICK, 10**6)


def labelled(bench: Bench) -> Iterator[Race]:
    """Half of the columns decide the label, and the others are noise."""
    rows, asked = max(bench.rows // 10, 1000), 2000
    points, random = blobs(rows + asked, 16, 50, 1), np.random.default_rng(2)
    scores = points[:, :8] @ random.standard_normal((8, 5)) + random.standard_normal((len(points), 5))
    labels, truth = np.split(scores.argmax(axis=1), [rows])
    file = written(points[:rows], bench.scratch / "points.parquet", label=labels)
    queries = written(points[rows:], bench.scratch / "asked.parquet")
    model, peer = Model(bench, "knn", "points"), Faiss("l2")
    predict, work = model.call("predict", queries), f"{rows:,} × 16"

    def accuracy(found: Any) -> float:
        return float(np.mean(np.array(found, int) == truth))

    def fitted(**settings: Any) -> KNeighborsClassifier:
        table = pl.read_parquet(file)
        fit = KNeighborsClassifier(algorithm="brute", n_jobs=-1, **settings)
        joblib.dump(fit.fit(table.drop("label").to_numpy(), table["label"].to_numpy()), file.with_suffix(".joblib"))
        return fit

    def grid() -> Iterator[np.ndarray]:
        for p, k in itertools.product((2, 1), (5, 15, 41, 101)):
            yield fitted(n_neighbors=k, p=p, weights="distance").predict(read(queries))

    def vote() -> np.ndarray:
        votes = labels[peer.nearest(read(queries))[1]]
        return np.array([(votes == label).sum(axis=1) for label in range(5)]).argmax(axis=0)

    fit = model.call("fit", file)
    yield Race(
        f"kNN fit, parameters chosen, {work}",
        ACCURACY,
        Entrant(fit, lambda card: accuracy(predict()["predictions"])),
        {"scikit-learn over a grid": Entrant(grid, accuracy, searches=True)},
        afterwards=partial(cost_of_choosing, f"kNN fit, {work}", fit),
    )
    model.call("fit", file, k=K, metric="l2", weights="uniform", scale="none")()
    peer.build(points[:rows], file.with_suffix(".index"))
    classifier = fitted(n_neighbors=K)
    peers = {"faiss": vote, "scikit-learn": lambda: classifier.predict(read(queries))}
    yield Race(
        f"kNN `predict`, {work}, {asked:,} queries",
        # The sides break tied votes differently.
        replace(ACCURACY, tolerance=0.03),
        Entrant(predict, lambda answer: accuracy(answer["predictions"])),
        {name: Entrant(run, accuracy) for name, run in peers.items()},
    )
    evaluate = model.call("evaluate", written(points[rows:], bench.scratch / "test.parquet", label=truth), k=[K, 5, 1])
    ours = Entrant(evaluate, lambda answer: answer["results"][0]["accuracy"])
    yield Race(f"kNN `evaluate`, 3 values of k, {work}, {asked:,} queries", ACCURACY, ours)


GROUPS = (narrow, middle, wide, labelled)
