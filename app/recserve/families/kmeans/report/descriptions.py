"""What sets each cluster apart, and its most typical rows."""

from typing import TypedDict

import numpy as np
import polars as pl

from recserve.data.features.encoder import Encoder
from recserve.data.features.logarithms import take_logarithms, undo_logarithms
from recserve.data.text.readable import is_readable, visible_prose
from recserve.data.text.vectorizer import TextVectorizer
from recserve.data.vocabulary import Vocabulary
from recserve.families.kmeans.report.labels import label_clusters
from recserve.families.kmeans.solver import kernels
from recserve.families.kmeans.solver.solve import Solution
from recserve.families.kmeans.solver.text import Topics
from recserve.kernels.topk import top_k

_FEATURES, _TERMS, _TYPICAL_ROWS = 5, 10, 3
_LEAST_DEVIATIONS = 0.25
_SAMPLE_TEXTS = 2000


class Feature(TypedDict):
    """A feature's mean in a cluster and in all rows, and their difference in standard deviations."""

    feature: str
    value: float
    overall: float
    deviations: float


class Description(TypedDict):
    """What sets a cluster apart. `typical` has the ids of the rows nearest its centroid."""

    label: str
    features: list[Feature]
    terms: list[str]
    typical: list[str]


def readable_terms(vectorizer: TextVectorizer, terms: np.ndarray, texts: pl.Series) -> np.ndarray:
    """Which of the terms are words, and not numbers, codes or mostly pieces of addresses."""
    sample = texts.sample(_SAMPLE_TEXTS, seed=0) if len(texts) > _SAMPLE_TEXTS else texts
    anywhere, in_prose = (
        np.bincount(vectorizer.transform(each).indices, minlength=len(vectorizer.idf))[terms]
        for each in (sample, visible_prose(sample))
    )
    return (2 * in_prose >= anywhere) & np.array(list(map(is_readable, vectorizer.written.take(terms))), bool)


def distinctive_terms(topics: Topics, sizes: np.ndarray, readable: np.ndarray) -> list[np.ndarray]:
    """For each cluster, the places in `topics.terms` of the readable ones that most outweigh those of the others."""
    total = sizes @ topics.centroids
    leads = (
        own - (total - size * own) / max(sizes.sum() - size, 1)
        for own, size in zip(topics.centroids, sizes, strict=True)
    )
    return [top_k(np.where((lead > 0) & readable, lead, -np.inf), _TERMS)[0] for lead in leads]


def describe(
    encoder: Encoder, ids: Vocabulary, solution: Solution, centroids: np.ndarray, terms: list[list[str]]
) -> list[Description]:
    """A description of each cluster. `centroids` are in the data's own units."""
    mean, deviation, columns = encoder.statistics.mean, encoder.statistics.deviation, encoder.columns
    deviations = (take_logarithms(centroids.copy(), columns) - mean) / np.where(deviation > 0, deviation, np.inf)
    overall = undo_logarithms(mean, columns)
    kinds = [encoder.columns[owner].kind for owner in encoder.owners]
    # A category that a cluster lacks says less than the one that it has.
    strengths = np.where([kind == "category" for kind in kinds], deviations, np.abs(deviations))
    strengths[(strengths < _LEAST_DEVIATIONS) | (solution.sizes == 0)[:, None]] = -np.inf
    chosen = [top_k(row, _FEATURES)[0] for row in strengths]
    labels = label_clusters(encoder, centroids, deviations, chosen, terms, solution.sizes)
    return [
        {
            "label": labels[cluster],
            "features": [
                {
                    "feature": encoder.feature_names[at],
                    "value": centroids[cluster, at],
                    "overall": overall[at],
                    "deviations": deviations[cluster, at],
                }
                for at in chosen[cluster]
            ],
            "terms": terms[cluster],
            "typical": ids.take(rows),
        }
        for cluster, rows in enumerate(_typical_rows(solution))
    ]


def _typical_rows(solution: Solution) -> list[list[int]]:
    """For each cluster, the rows nearest its centroid."""
    k = len(solution.sizes)
    rows = np.empty((k, _TYPICAL_ROWS), np.int32)
    kernels.nearest_members(solution.labels, solution.errors, rows)
    return [rows[cluster, :size].tolist() for cluster, size in enumerate(solution.sizes)]
