"""The clusters that k-means finds in real points and texts."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import normalized_mutual_info_score
from sklearn.preprocessing import normalize

from benchmarks.harness import Bench, Score

MODEL = "/v1/kmeans/bench-kmeans"


def missed(centroids: np.ndarray, true: np.ndarray) -> int:
    """The centroid index: true clusters that got no centroid, or centroids that got no true cluster."""
    distances = cdist(centroids, true)
    return len(true) - min(len(np.unique(distances.argmin(axis=axis))) for axis in (0, 1))


def point_score(bench: Bench, stem: Path) -> Score:
    points, labels = np.loadtxt(f"{stem}.data.gz"), np.loadtxt(f"{stem}.labels0.gz")
    true = np.array([points[labels == label].mean(axis=0) for label in np.unique(labels)])
    ours, untuned, tuned, seconds = [], [], [], []
    for seed in range(5):
        seconds.append(bench.send("PUT", MODEL, data=points, k=len(true), seed=seed)["fit_seconds"])
        ours.append(missed(np.array(bench.get(f"{MODEL}/centroids")["centroids"]), true))
        for found, starts in ((untuned, 1), (tuned, 10)):
            found.append(missed(KMeans(len(true), n_init=starts, random_state=seed).fit(points).cluster_centers_, true))
    return Score(
        "k-means",
        stem.name,
        "true clusters missed (lower is better)",
        float(np.mean(ours)),
        float(np.mean(seconds)),
        ("scikit-learn", float(np.mean(untuned))),
        ("scikit-learn, best of 10 starts", float(np.mean(tuned))),
    )


def topic_score(bench: Bench, file: Path) -> Score:
    posts = pl.read_ndjson(file)
    texts, k = posts["text"].to_list(), posts["label"].n_unique()
    card = bench.send("PUT", MODEL, data=[{"text": text} for text in texts], text_columns=["text"], k=k)
    ours = bench.get(f"{MODEL}/assignments", limit=len(texts))["clusters"]
    untuned = KMeans(k, random_state=0).fit_predict(TfidfVectorizer(stop_words="english").fit_transform(texts))
    weighted = TfidfVectorizer(stop_words="english", sublinear_tf=True, min_df=5, max_df=0.5).fit_transform(texts)
    reduced = normalize(TruncatedSVD(100, random_state=0).fit_transform(weighted))
    tuned = KMeans(k, n_init=10, random_state=0).fit_predict(reduced)
    score = partial(normalized_mutual_info_score, posts["label"].to_numpy())
    return Score(
        "k-means on text",
        file.parent.name,
        "NMI with the true groups",
        score(ours),
        card["fit_seconds"],
        ("scikit-learn on TF-IDF", score(untuned)),
        ("scikit-learn on 100 LSA axes, best of 10 starts", score(tuned)),
    )


def scores(bench: Bench) -> Iterator[Score]:
    for file in sorted(bench.data.glob("sipu-clustering/*.data.gz")):
        yield point_score(bench, file.with_name(file.name.removesuffix(".data.gz")))
    if (posts := bench.data / "20newsgroups/docs.jsonl.gz").exists():
        yield topic_score(bench, posts)
