"""What a blend learns from: the candidates of one held-out case, with their features and which were chosen."""

from dataclasses import dataclass

import numpy as np

from recserve.recommender.ranking.blend import BlendName
from recserve.recommender.ranking.candidates import score_candidates
from recserve.recommender.ranking.scorer import BlendScorer
from recserve.recommender.signals.base import Query

_BEST, _RANDOM = 104, 24


@dataclass(frozen=True)
class CandidateSet:
    """The candidates of one case."""

    values: np.ndarray
    """float32[candidates, features]."""
    chosen: np.ndarray
    """bool[candidates]: which were held out."""
    length: float
    absence: int
    weight: float
    """How much the case counts."""
    outside: tuple[float, int] = (-np.inf, 0)
    """An option beside the candidates, whose score is not learned: that score, and how many held-out items it has."""

    def design(self, bends: np.ndarray) -> np.ndarray:
        """float32[candidates, 2 * features]: the two parts of each feature's curve."""
        values = self.values.repeat(2, axis=1)
        return values / (np.abs(values) + bends.ravel())

    @property
    def teaches(self) -> bool:
        """Whether something was chosen over something else."""
        score, count = self.outside
        return bool(self.chosen.any() or count) and (score > -np.inf or not self.chosen.all())


def candidate_set(
    query: Query,
    blend: BlendName,
    pool: np.ndarray,
    excluded: np.ndarray,
    targets: np.ndarray,
    random: np.random.Generator,
    weight: float = 1.0,
) -> CandidateSet | None:
    """The best of `pool` by the query's blend, and a few random others, so that the learned one holds for those too."""
    size, features = query.state.size, query.features(blend)
    allowed = np.full(size, len(pool) == size)
    if len(pool) < size:
        allowed[pool] = True
    allowed[excluded] = False
    scorer = BlendScorer(query.terms(blend, features), query.history.length, size, True)
    best = score_candidates(scorer, allowed, _BEST).best(_BEST)[0]
    allowed[best] = False
    others = pool[sorted(set(random.integers(len(pool), size=_RANDOM).tolist()))]
    candidates = np.concatenate([best, others[allowed[others]]])
    if not len(candidates):
        return None
    keys = query.state.model.blends[blend].keys
    values = np.zeros((len(candidates), len(keys)), np.float32)
    for feature in features:
        if feature.key in keys:
            values[:, keys.index(feature.key)] = feature.at(candidates)
    return CandidateSet(values, _among(candidates, targets), query.history.length, query.absence, weight)


def _among(items: np.ndarray, targets: np.ndarray) -> np.ndarray:
    # `np.isin` takes many times longer on so few.
    return np.fromiter(map(set(targets.tolist()).__contains__, items.tolist()), bool, len(items))
