"""Lists that leave the factors' terms out where they cannot matter, against a scan of every item."""

from functools import cache

import numpy as np
import pytest

from recserve.families.lfm.ranking.als import ItemFactors
from recserve.recommender.engine import Engine
from recserve.recommender.model import RecommenderModel
from recserve.recommender.ranking.blend import Blend, Prior
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.events import Events

FITTED, ITEMS = 9_000, 9_011
ALLOWED = {
    "all": lambda random: np.ones(ITEMS, bool),
    "half": lambda random: random.random(ITEMS) < 0.5,
    "every 32nd": lambda random: np.arange(ITEMS) % 32 == 5,
    "fewer than asked for": lambda random: np.isin(np.arange(ITEMS), [3, 700, ITEMS - 1]),
    "none": lambda random: np.zeros(ITEMS, bool),
}


@cache
def engine(popularity):
    """The last few items came after the fit."""
    random = np.random.default_rng(0)
    vectors = (random.normal(size=(FITTED, 7)) * random.lognormal(0, 0.5, (FITTED, 1))).astype(np.float32)
    factors = ItemFactors(vectors, (vectors**2).sum(axis=0), 1.0, 50.0, 0.0, 1.0)
    priors = {"factors": Prior(0.3, 0.5), "factors.angle": Prior(0.7, 1), "popular": Prior(0.1, popularity)}
    fans = random.integers(1, 50, FITTED).astype(np.float32)
    model = RecommenderModel(fans=fans, factors=factors, discovery=Blend.assumed(priors), repeat_odds=(3.0, 3.0))
    events = Events.of(random.permutation(ITEMS)[random.zipf(1.3, 40_000) % ITEMS], user=np.arange(40_000))
    return Engine(model, events, Catalogue.of(map(str, range(ITEMS))))


def both_ways(engine, random, allowed, seen, count):
    history, boosts = Events.of(random.integers(ITEMS, size=8)), 2 * (random.random(ITEMS) < 0.01)
    whole, deferred = (engine.recommend(history, seen, defer=defer) for defer in (False, True))
    for scored in whole, deferred:
        scored.scores += boosts
        scored.scores[~allowed] = -np.inf
        if seen == "exclude":
            scored.scores[history.item] = -np.inf
    deferred.complete(deferred.scores, count)
    return whole, deferred


@pytest.mark.parametrize("popularity", [0, 5])
@pytest.mark.parametrize("seen", ["exclude", "include"])
@pytest.mark.parametrize("allowed", ALLOWED)
def test_the_best_are_those_of_a_whole_scan(popularity, seen, allowed):
    random = np.random.default_rng(1)
    for count in [1, 11, 33, 500] * 5:
        whole, deferred = both_ways(engine(popularity), random, ALLOWED[allowed](random), seen, count)
        best = np.argsort(-deferred.scores, kind="stable")[:count]
        assert deferred.scores[best] == pytest.approx(whole.scores[best], abs=1e-5)
        assert deferred.scores[best] == pytest.approx(np.sort(whole.scores)[::-1][:count], abs=1e-5)


def test_most_items_are_left_out_and_the_best_is_explained():
    whole, deferred = both_ways(engine(5), np.random.default_rng(2), np.ones(ITEMS, bool), "exclude", 11)
    assert np.isclose(whole.scores, deferred.scores, atol=1e-5).mean() < 0.2
    best = int(deferred.scores.argmax())
    assert deferred.because(best) == whole.because(best)
    assert "factors" in {reason[0] for reason in deferred.because(best)}
