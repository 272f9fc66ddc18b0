"""The plots of a latent-factor model: its learning curve and a map of its items."""

import numpy as np

from recserve.families.panels import Lines, Scatter

_ITEMS_SHOWN = 1000
_LABELS = 15
_LABEL_CANDIDATES = 200
# How far apart labels must be across and down, as shares of the map.
_LABEL_SPACING = np.array([0.3, 0.07])


def learning_curve(losses: list[float]) -> Lines:
    passes = range(1, len(losses) + 1)
    return Lines("Learning curve of the ranking", "pass", "share of the loss left", {"training": (passes, losses)})


def most_popular(popularity: np.ndarray) -> np.ndarray:
    return np.argsort(-popularity, kind="stable")[:_ITEMS_SHOWN]


def item_map(directions: np.ndarray, ids: list[str]) -> Scatter:
    """The first two principal components of items that come most popular first."""
    centred = directions - directions.mean(axis=0)
    axes = np.linalg.svd(centred, full_matrices=False).Vh[:2]
    points = np.zeros((len(centred), 2))
    points[:, : len(axes)] = centred @ axes.T
    labelled = _labelled_points(points)
    order = labelled + [at for at in range(len(points)) if at not in labelled]
    title = f"The {len(ids):,} most popular items" if len(ids) == _ITEMS_SHOWN else "Items"
    return Scatter(title, "first component", "second component", points[order], labels=[ids[at] for at in labelled])


def _labelled_points(points: np.ndarray) -> list[int]:
    """The first points whose labels would not cover each other."""
    spacing, chosen = np.ptp(points, axis=0) * _LABEL_SPACING, list[int]()
    for at, point in enumerate(points[:_LABEL_CANDIDATES]):
        if len(chosen) < _LABELS and (abs(points[chosen] - point) > spacing).any(axis=1).all():
            chosen.append(at)
    return chosen
