"""k-means on rows that hold text. The TF-IDF matrix stays sparse.

The squared distance is that of the other features plus 2 - 2 cos(text, centroid), so a centroid's terms are kept at
length 1. Plain means would be short where a cluster is vague, and that cluster would then take most texts.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from recserve.families.kmeans.solver import kernels
from recserve.families.kmeans.solver.lloyd import Lloyd
from recserve.families.kmeans.solver.pca import principal_axes
from recserve.families.kmeans.solver.points import Points, as_rows, squared_lengths
from recserve.families.kmeans.solver.seeding import sample_rows
from recserve.families.kmeans.solver.solve import Solution, solve
from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import SILENT, Progress

_MOST_TERMS = 20_000
_MOST_TOPICS = 48
_SKETCH_AXES, _SKETCH_ROWS = 64, 20_000
_BLOCK_SCORES = 1 << 16


def _unit(rows: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(squared_lengths(rows))
    return rows / np.where(lengths > 0, lengths, 1)[:, None]


@dataclass(frozen=True, eq=False)
class Topics:
    """The text part of the centroids."""

    terms: np.ndarray
    """The vectorizer's columns that count."""
    centroids: np.ndarray
    """float32 (k, terms), with rows of length 1."""
    initial_centroids: np.ndarray

    def nearest(self, values: np.ndarray, text: csr_array, centroids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest centroid and its distance. `values` and `centroids` are the other features."""
        labels, errors = _nearest(values, text[:, self.terms], centroids, self._by_term)
        return labels, np.sqrt(errors)

    @cached_property
    def _by_term(self) -> np.ndarray:
        return np.ascontiguousarray(self.centroids.T)


def _nearest(
    values: np.ndarray, text: csr_array, centroids: np.ndarray, by_term: np.ndarray, progress: Progress = SILENT
) -> tuple[np.ndarray, np.ndarray]:
    centroids = as_rows(centroids)

    def work(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        errors = np.maximum(2 - 2 * (text[start:stop] @ by_term).astype(np.float64), 0)
        kernels.add_errors(values[start:stop], centroids, errors)
        return errors.argmin(axis=1).astype(np.int32), errors.min(axis=1)

    labels, errors = zip(*map_blocks(work, len(values), _BLOCK_SCORES // len(centroids) + 1, progress), strict=True)
    return np.concatenate(labels), np.concatenate(errors)


class TextLloyd(Lloyd):
    """A centroid is the other features followed by the terms. It starts from a labelling of the rows."""

    def __init__(self, points: Points, text: csr_array, labels: np.ndarray, k: int, progress: Progress) -> None:
        super().__init__(np.zeros((k, points.values.shape[1] + text.shape[1])))
        self.points, self.text, self.weights, self.labels = points, text, points.weights, labels
        self.centroids = self.means()
        self._reassign(None, progress)

    def means(self) -> np.ndarray:
        k, width, rows = len(self.centroids), self.points.values.shape[1], len(self.points)
        members = csr_array((np.ones(rows, np.float32), (self.labels, np.arange(rows, dtype=np.int32))), (k, rows))
        terms = _unit((members @ self.text).toarray())
        means = np.hstack([self.points.means(self.labels, self.centroids[:, :width])[0], terms])
        return np.where(np.diff(members.indptr)[:, None] > 0, means, self.centroids)

    def _reassign(self, shifts: np.ndarray | None, progress: Progress) -> int:
        features, terms = np.hsplit(self.centroids, [self.points.values.shape[1]])
        before, by_term = self.labels, np.ascontiguousarray(terms.T, np.float32)
        self.labels, self._found_errors = _nearest(self.points.values, self.text, features, by_term, progress)
        self.sizes = np.bincount(self.labels, minlength=len(features))
        return int(np.count_nonzero(self.labels != before))

    def _errors(self) -> np.ndarray:
        return self._found_errors


@dataclass(frozen=True)
class TextSolution:
    """The result of k-means on rows with text."""

    solution: Solution
    """Its centroids hold the other features only."""
    topics: Topics
    sketch: np.ndarray
    """The rows in a few dense columns, for scoring and drawing."""
    sketched_start: np.ndarray
    """The seeds, in the space of the sketch."""
    one_cluster_inertia: float
    wordless: int
    """How many texts have none of the terms."""


def solve_text(
    values: np.ndarray,
    text: csr_array,
    k: int | None,
    seed: int,
    progress: Progress,
    init: str,
    max_iter: int,
    tolerance: float | None,
) -> TextSolution:
    """Find the clusters in a sketch of the texts (latent semantic analysis), then iterate on the terms themselves."""
    terms = _commonest_terms(text)
    progress.need(8 * len(values) * (2 * _SKETCH_AXES + values.shape[1]), "a sketch of the texts")
    progress.need(48 * (k or _MOST_TOPICS) * len(terms), "the terms of each centroid")
    text, points = text[:, terms], Points.of(values)
    sketch = np.hstack([values, _sketch(text, seed, progress.part(0, 0.3, "sketching the texts"))])
    # Rows with no terms and no other features would form a cluster, which no centroid of length 1 can keep.
    informative = np.flatnonzero(np.diff(text.indptr) + values.shape[1])
    passes = max_iter if init == "breathing" else 0
    rough = solve(sketch[informative], k, seed, progress.part(0.3, 0.6), _MOST_TOPICS, init, passes)
    labels = np.zeros(len(values), np.int32)
    labels[informative] = rough.labels
    lloyd = TextLloyd(points, text, labels, len(rough.centroids), progress.part(0.6, 0.65, "iterating"))
    first_features, first_terms = np.hsplit(lloyd.centroids, [values.shape[1]])
    lloyd.run(max_iter, tolerance, progress.part(0.65, 0.98, "iterating"))
    features, weights = np.hsplit(lloyd.centroids, [values.shape[1]])
    return TextSolution(
        replace(Solution.of(lloyd, first_features.copy(), rough.curve), centroids=features.copy()),
        Topics(terms, weights.astype(np.float32, "C"), first_terms.astype(np.float32, "C")),
        sketch,
        rough.initial_centroids,
        TextLloyd(points, text, np.zeros_like(labels), 1, progress.part(0.98, 1)).inertia,
        int(np.count_nonzero(np.diff(text.indptr) == 0)),
    )


def _commonest_terms(text: csr_array) -> np.ndarray:
    documents = np.bincount(text.indices, minlength=text.shape[1])
    return np.sort(np.argsort(-documents, kind="stable")[:_MOST_TERMS]).astype(np.int32)


def _sketch(text: csr_array, seed: int, progress: Progress) -> np.ndarray:
    random, filled = np.random.default_rng(seed), np.flatnonzero(np.diff(text.indptr))
    if not len(filled):
        return np.empty((text.shape[0], 0))
    sample = text[filled[sample_rows(len(filled), _SKETCH_ROWS, random)]]
    axes = principal_axes(sample, _SKETCH_AXES, random, progress.part(0, 0.8))
    blocks = map_blocks(lambda start, stop: _unit(text[start:stop] @ axes), text.shape[0], 4096, progress.part(0.8, 1))
    return np.concatenate(blocks)
