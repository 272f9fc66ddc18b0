"""One blend's curves, learned from sets of candidates."""

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from recserve.kernels.progress import Progress
from recserve.recommender.ranking.blend import BENDS, Blend, Prior, absence_shares
from recserve.recommender.training.blends.candidate_sets import CandidateSet
from recserve.recommender.training.blends.conditional_logit import Choices, learn_weights, refine_weights

FEWEST_CASES = 30
_NEGLIGIBLE = 0.4
# See `Prior.high`. The leading items of a logarithmic feature lie far above the other candidates.
_LOGARITHMIC_SCALE = 3
# How firmly the weights are held near the prior, those of different contexts near each other, and a dropped one at 0.
_TO_THE_PRIOR, _TO_EACH_OTHER, _TO_ZERO = 0.4, 1.2, 1e6
# How firmly the two weights of a logarithmic curve are held equal, which makes it a logarithm between its bends.
_TO_EQUAL = 1e3


def learn_blend(
    assumed: Mapping[str, Prior],
    found: Sequence[CandidateSet | None],
    absences: int,
    progress: Progress,
    refines: bool = False,
) -> Blend:
    """With too few sets, it is that of the priors. `refines` adds a round on each set's leading candidates."""
    start = Blend.assumed(assumed)
    sets = [each for each in found if each is not None and each.teaches]
    if len(sets) < FEWEST_CASES:
        return start
    sizes = [np.abs(each.values) for each in sets[:1000]]
    bends = _bends(list(assumed.values()), sizes)

    shape = len(sets), max(len(each.chosen) for each in sets) + 1
    features, contexts = np.zeros((*shape, bends.size), "f4"), contexts_of(sets, absences)
    choices = Choices(features, np.full(shape, -np.inf, "f4"), np.zeros(shape, "f4"), contexts)
    for at, each in enumerate(sets):
        filled = at, slice(len(each.chosen))
        choices.features[filled], choices.offsets[filled] = each.design(bends), 0
        choices.chosen[filled] = each.chosen
        choices.offsets[at, -1], choices.chosen[at, -1] = each.outside
        # A case with many choices says more than one with a single choice, but not in proportion.
        choices.chosen[at] *= each.weight / np.sqrt(choices.chosen[at].sum())
    prior = start.weights.repeat(absences, axis=0)
    lowest = np.broadcast_to(np.array([each.least for each in assumed.values()]).T[:, :, None], prior.shape)
    penalty = _penalty(assumed, 2 * absences)
    weights = learn_weights(choices, prior.ravel(), lowest.ravel(), penalty, progress)
    # Dropping a feature would shift all candidates against the outside option.
    is_kept = _are_kept(weights, lowest) | np.isfinite(choices.offsets[:, -1]).any()
    if refines:
        penalty += np.diag(_TO_ZERO * ~is_kept)
        weights = refine_weights(choices, weights * is_kept, lowest.ravel(), penalty)
    weights = (weights * is_kept).astype(np.float32).reshape(prior.shape)
    is_idle = ~np.any([each.any(axis=0) for each in sizes], axis=0)
    return Blend(start.keys, bends, weights, list(compress(assumed, is_idle)))


def _bends(assumed: list[Prior], sizes: list[np.ndarray]) -> np.ndarray:
    """float32[features, 2], from some cases' absolute values, each float32[candidates, features]."""
    highs = [
        np.quantile(row[row > 0], 0.9) if row.any() else prior.high
        for row, prior in zip(np.concatenate(sizes).T, assumed, strict=True)
    ]
    scales = np.where([prior.logarithmic for prior in assumed], _LOGARITHMIC_SCALE, 1)
    return np.maximum(scales * highs, 1e-9).astype(np.float32)[:, None] * BENDS


def _are_kept(weights: np.ndarray, lowest: np.ndarray) -> np.ndarray:
    """One bool a weight. A feature that adds little after some absence is not worth computing for those requests."""
    heights = np.abs(weights).reshape(lowest.shape).sum(axis=3, keepdims=True).max(axis=1, keepdims=True)
    return np.broadcast_to((heights >= _NEGLIGIBLE) | (lowest > 0).any((0, 1, 3), keepdims=True), lowest.shape).ravel()


def contexts_of(sets: Sequence[CandidateSet], absences: int) -> np.ndarray:
    """float32[sets, 2 * absences]: how much each of a blend's weights counts in each case."""
    lengths = np.array([(1 - each.length, each.length) for each in sets])
    shares = absence_shares(np.array([each.absence for each in sets]), absences)
    return (shares[:, :, None] * lengths[:, None, :]).reshape(len(sets), -1).astype(np.float32)


def _penalty(assumed: Mapping[str, Prior], contexts: int) -> np.ndarray:
    """The matrix of the quadratic penalty on the flattened weights."""
    across = _TO_THE_PRIOR / contexts * np.eye(contexts) + _TO_EACH_OTHER * (np.eye(contexts) - 1 / contexts)
    equal = np.diag([_TO_EQUAL * prior.logarithmic for prior in assumed.values()] * contexts)
    return np.kron(across, np.eye(2 * len(assumed))) + np.kron(equal, [[1, -1], [-1, 1]])
