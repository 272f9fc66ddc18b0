"""Learning a Mahalanobis distance, which can follow directions that no one column does.

This is the neighbourhood components analysis of `column_weights.py` with the L2 distance and a full matrix. That has
many more numbers to learn, so it takes few steps from the identity, and each step shrinks it towards a multiple of the
identity.
"""

from dataclasses import replace

import numpy as np

from recserve.families.knn.space import Space
from recserve.families.knn.tuning.column_weights import Adam, SoftVote
from recserve.families.knn.tuning.labelled_rows import LabelledRows
from recserve.kernels.progress import Progress

MOST_FEATURES = 100
_STEPS, _LEARNING_RATE, _SHRINKAGE = 25, 0.1, 0.25
_NEIGHBOURS, _FIRST_CONTRAST = 48, 3.0


def learn_mixing(examples: LabelledRows, start: Space, rng: np.random.Generator, progress: Progress) -> np.ndarray:
    """float64[features, features], for `start.mixing`."""
    points, width = examples.points.dense, len(start.weights)
    mixing, adam = np.eye(width), Adam(_STEPS)
    vote = SoftVote(examples, "l2", _NEIGHBOURS, _FIRST_CONTRAST, rng)
    for step in range(_STEPS):
        progress.advance(step / _STEPS)
        rows, found, by_distance = vote.gradients(replace(start, mixing=mixing))
        differences = ((points[found.rows] - points[rows, None]) * start.weights).reshape(-1, width)
        # The gradient of |d @ mixing| in the matrix is outer(d, d) @ mixing / |d @ mixing|.
        factors = np.divide(by_distance, found.distances, out=np.zeros_like(by_distance), where=found.distances > 0)
        gradient = (differences * factors.reshape(-1, 1)).T @ differences @ mixing
        from_identity = mixing - np.eye(width) * np.trace(mixing) / width
        direction = adam.direction(gradient, np.sum(gradient**2) / width)
        mixing = mixing - adam.schedule * (_LEARNING_RATE * direction + _SHRINKAGE * from_identity)
    return mixing
