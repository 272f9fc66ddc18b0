"""k-means beside scikit-learn and faiss."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import faiss
import joblib
import numpy as np
import polars as pl
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin_min, silhouette_score

from benchmarks import unraced
from benchmarks.calls import Call, Model
from benchmarks.choosing import cost_of_choosing
from benchmarks.harness import Bench, Entrant, Quality, Race, kernel_alone
from benchmarks.inputs.points import blobs, centres, read, written
from recserve.families.kmeans.solver.points import Centroids
from recserve.families.kmeans.solver.solve import solve

SIZES = (10**4, 10**6)
PASSES = 30
INERTIA = Quality("inertia a row", 0.005, lower_is_better=True)
# faiss's own default.
SAMPLE_A_CLUSTER = 256
PLUS_PLUS = {"init_method": faiss.ClusteringInitMethod_KMEANS_PLUS_PLUS}


def by_faiss(points: np.ndarray, k: int, start: np.ndarray | None = None, **settings: object) -> np.ndarray:
    model = faiss.Kmeans(points.shape[1], k, min_points_per_centroid=1, **settings)
    model.train(points, init_centroids=start)
    return model.centroids


def faiss_from_seed(points: np.ndarray, k: int, seed: int) -> np.ndarray:
    """It starts on a sample, which is much quicker, and then makes passes over all that it is given."""
    start = by_faiss(points, k, seed=seed, **PLUS_PLUS)
    is_all = len(points) <= SAMPLE_A_CLUSTER * k
    return start if is_all else by_faiss(points, k, start, niter=10, max_points_per_centroid=len(points))


def scikit_learn_from_seed(points: np.ndarray, k: int, seed: int) -> np.ndarray:
    return KMeans(k, n_init=1, random_state=seed, copy_x=False).fit(points).cluster_centers_


def stored(file: Path, train: Callable[[np.ndarray], np.ndarray], points: np.ndarray | None = None) -> np.ndarray:
    """Like recserve, a peer stores each row's cluster beside the centroids."""
    points = read(file) if points is None else points
    with kernel_alone:
        centroids = train(points)
        clusters = faiss.knn(points, centroids, 1)[1]
    np.savez(file.with_suffix(".npz"), centroids=centroids, clusters=clusters)
    return centroids


def restarts(file: Path, k: int, train: Callable[..., np.ndarray], on_a_sample: bool) -> Iterator[np.ndarray]:
    """Reading and storing are paid for once."""
    points, random = read(file), np.random.default_rng(0)

    def start(seed: int, points: np.ndarray) -> np.ndarray:
        size = min(SAMPLE_A_CLUSTER * k, len(points))
        return train(points[random.choice(len(points), size, replace=False)] if on_a_sample else points, k, seed)

    yield stored(file, partial(start, 0), points)
    yield from (start(seed, points) for seed in itertools.count(1))


def inertia(points: np.ndarray, centroids: np.ndarray) -> float:
    return float(faiss.knn(points, centroids.astype(np.float32), 1)[0].mean(dtype=np.float64))


def our_centroids(model: Model) -> np.ndarray:
    return np.array(model.call("centroids")()["centroids"], np.float32)


def our_fit(fit: Call, judge: Callable[[np.ndarray], float]) -> Entrant:
    return Entrant(fit, lambda card: judge(our_centroids(fit.model)))


def fit_race(model: Model, points: np.ndarray, k: int) -> Race:
    file, judge = written(points, model.bench.scratch / "points.parquet"), partial(inertia, points)
    peers = {"faiss, one start on a sample": Entrant(partial(stored, file, partial(by_faiss, k=k, **PLUS_PLUS)), judge)}
    for name, train in ("faiss", faiss_from_seed), ("scikit-learn", scikit_learn_from_seed):
        for rows, on_a_sample, most in ("samples", True, float("inf")), ("all rows", False, 10**6):
            tries = partial(restarts, file, k, train, on_a_sample)
            peers[f"{name}, restarts on {rows}"] = Entrant(tries, judge, searches=True, most_rows=most)
    ours = our_fit(model.call("fit", file, k=k, scale="none"), judge)
    work = f"k-means fit, {len(points):,} × {points.shape[1]}, k = {k}"
    return Race(work, INERTIA, ours, peers, kernel=partial(solve, points, k))


def narrow(bench: Bench) -> Iterator[Race]:
    yield fit_race(Model(bench, "kmeans", "points"), blobs(bench.rows, 4, 100, 6), 100)


def middle(bench: Bench) -> Iterator[Race]:
    model, points = Model(bench, "kmeans", "points"), blobs(bench.rows, 32, 64, 1)
    yield fit_race(model, points, 64)
    yield cluster_race(model, points[: bench.rows // 10])
    yield unraced.listing("k-means `centroids`", model.call("centroids"), "centroids", 64)
    yield unraced.export("assignments", model.call("assignments"), bench.rows)


def wide(bench: Bench) -> Iterator[Race]:
    yield fit_race(Model(bench, "kmeans", "points"), blobs(max(bench.rows // 40, 1000), 768, 32, 0.3), 32)


def passes(bench: Bench) -> Iterator[Race]:
    points, k = blobs(bench.rows, 32, 64, 1), 64
    file, start, judge = written(points, bench.scratch / "points.parquet"), points[:k].copy(), partial(inertia, points)

    def by_scikit_learn() -> np.ndarray:
        model, rows = KMeans(k, init=start, n_init=1, max_iter=PASSES, tol=0, copy_x=False), read(file)
        with kernel_alone:
            model.fit(rows)
        joblib.dump(model, file.with_suffix(".joblib"))
        return model.cluster_centers_

    train = partial(by_faiss, k=k, start=start, niter=PASSES, max_points_per_centroid=bench.rows)
    given = {"max_iter": PASSES, "tolerance": 0}
    yield Race(
        f"k-means, {PASSES} passes from given centroids, {bench.rows:,} × 32, k = {k}",
        INERTIA,
        our_fit(Model(bench, "kmeans", "points").call("fit", file, init=start.tolist(), scale="none", **given), judge),
        {"scikit-learn": Entrant(by_scikit_learn, judge), "faiss": Entrant(partial(stored, file, train), judge)},
        kernel=partial(solve, points, k, init=start.astype(np.float64), **given),
    )


def cluster_race(model: Model, queries: np.ndarray) -> Race:
    file, centroids = written(queries, model.bench.scratch / "asked.parquet"), our_centroids(model)

    def answered(nearest: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        rows = read(file)
        with kernel_alone:
            clusters, distances = nearest(rows)
        pl.DataFrame({"cluster": clusters, "distance": distances}).write_csv(file.with_suffix(".csv"))
        return clusters

    def nearest_by_faiss(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        squared, clusters = faiss.knn(rows, centroids, 1)
        return clusters.ravel(), np.sqrt(squared).ravel()

    def judge(clusters: np.ndarray) -> float:
        return float(np.mean(np.square(queries - centroids[clusters], dtype=np.float64).sum(axis=1)))

    peers = {"scikit-learn": partial(pairwise_distances_argmin_min, Y=centroids), "faiss": nearest_by_faiss}
    return Race(
        f"k-means `cluster`, {len(queries):,} × {queries.shape[1]}",
        INERTIA,
        Entrant(model.call("cluster", file), lambda answer: judge(answer["clusters"])),
        {name: Entrant(partial(answered, nearest), judge) for name, nearest in peers.items()},
        kernel=partial(Centroids(centroids.astype(np.float64)).nearest, queries),
    )


def chosen(bench: Bench) -> Iterator[Race]:
    points = blobs(bench.rows, 16, 12, 2)
    file, sample = written(points, bench.scratch / "points.parquet"), points[:2000]

    def clusters(centroids: np.ndarray) -> np.ndarray:
        return faiss.knn(sample, centroids, 1)[1].ravel()

    def by_silhouette(rows: np.ndarray) -> np.ndarray:
        fits = (by_faiss(rows, k, nredo=3, **PLUS_PLUS) for k in (2, 3, 4, 6, 8, 10, 12, 16, 24, 32))
        return max(fits, key=lambda centroids: silhouette_score(sample, clusters(centroids)))

    def judge(centroids: np.ndarray) -> float:
        return adjusted_rand_score(clusters(centres(16, 12, 2)), clusters(centroids))

    fit, work = Model(bench, "kmeans", "points").call("fit", file, scale="none"), f"k-means fit, {bench.rows:,} × 16"
    yield Race(
        f"{work}, k chosen",
        Quality("adjusted Rand index", 0.01),
        our_fit(fit, judge),
        {"faiss, the best silhouette of 10 values": Entrant(partial(stored, file, by_silhouette), judge)},
        afterwards=partial(cost_of_choosing, work, fit),
    )


GROUPS = (narrow, middle, wide, passes, chosen)
