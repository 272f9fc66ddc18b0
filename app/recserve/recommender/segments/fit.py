"""Segments of users, by the k-means family, each with the items and keywords that set it apart."""

import numpy as np
from scipy.sparse import csr_array

from recserve.families.kmeans.solver.points import Centroids
from recserve.families.kmeans.solver.solve import solve
from recserve.families.lfm.ranking.als import ItemFactors
from recserve.kernels.progress import Progress
from recserve.recommender.model import Segments
from recserve.recommender.segments.keywords import best, distinctiveness, segment_keywords, vote_shares
from recserve.recommender.state.catalogue import Catalogue

_MOST_SEGMENTS, _USERS_A_SEGMENT = 8, 5
_MOST_USERS = 5000
_CLEAR_SILHOUETTE = 0.25
_ITEMS = 10
# Keywords come from the attributes of so many items, the most liked.
_MOST_DESCRIBED = 20_000


def find_segments(
    likings: csr_array, factors: ItemFactors, catalogue: Catalogue, seed: int, progress: Progress
) -> Segments:
    likings = likings[np.flatnonzero(np.diff(likings.indptr))]
    points = factors.fold_in_many(likings)
    points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-20)
    sample = points[np.random.default_rng(seed).permutation(len(points))[:_MOST_USERS]].astype(np.float64)
    most = min(len(points) // _USERS_A_SEGMENT, _MOST_SEGMENTS)
    found = solve(sample, None if most > 1 else 1, seed, progress.part(0, 0.7), most)
    # Where tastes shade into each other, the best count is two, which tells nobody anything.
    if found.curve is not None and np.nanmax(found.curve.silhouette) < _CLEAR_SILHOUETTE:
        found = solve(sample, int(found.curve.k.max()), seed, progress.part(0.7, 1))
    centroids = found.centroids
    labels = Centroids(centroids).nearest(points)[0]

    # Each user has one vote to divide among their items. One with few items has less, or their only item would lead.
    totals = likings.sum(axis=1)
    weights = 1 / np.maximum(totals, np.median(totals))
    votes = csr_array((weights, (labels, np.arange(len(labels)))), (len(centroids), len(labels)))
    by_item = (votes @ likings).toarray()
    described = np.flatnonzero(by_item.any(axis=0) & catalogue.available)
    described = described[np.argsort(-by_item.sum(axis=0)[described], kind="stable")[:_MOST_DESCRIBED]]
    return Segments(
        centroids,
        np.bincount(labels, minlength=len(centroids)).tolist(),
        segment_keywords(by_item[:, described], catalogue.terms(described), catalogue.schema.title),
        [best(row, _ITEMS) for row in distinctiveness(*vote_shares(by_item))],
    )
