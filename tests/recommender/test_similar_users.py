"""What users with the same items are choosing now."""

import numpy as np
import pytest

from recserve.recommender.engine import Engine
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.events import Events
from recserve.recommender.training.fit import fit
from tests.recommender.logs import DAY, START, all_scores

ITEMS = 500
CATALOGUE = Catalogue.of(map(str, range(ITEMS)))
EVERY = np.arange(ITEMS, dtype=np.int32)


def voters_of(events):
    return Engine(None, events, CATALOGUE).state.window.voters


@pytest.mark.parametrize("seed", range(3))
def test_lifts_and_links_follow_their_definition(seed):
    random = np.random.default_rng(seed)
    user, item = np.divmod(random.permutation(np.flatnonzero(random.random((40, 30)).argsort() < 4))[:150], 30)
    voters = voters_of(Events.of(item, user=user, time=START + np.arange(150)))
    votes = np.zeros((40, ITEMS))
    votes[user, item] = (1 - np.arange(150)[::-1] / 200) ** 2
    votes = votes[votes.any(axis=1)]
    idfs = (votes > 0) * np.log1p(len(votes) / np.maximum((votes > 0).sum(axis=0), 1))
    idfs /= np.sqrt(idfs.sum(axis=1, keepdims=True))
    history, weights = np.int32([2, 9, 17, 400]), random.random(4, np.float32)

    likeness = idfs[:, history] @ weights
    likeness /= np.average(likeness, weights=votes.sum(axis=1))
    found = voters.lifts(voters.likeness(history, weights), EVERY)
    assert found == pytest.approx((likeness - 1) @ votes / (votes.sum(axis=0) + 3), abs=1e-5)
    assert voters.links(history, 5) == pytest.approx(votes[:, 5] @ idfs[:, history], abs=1e-5)


@pytest.mark.parametrize("user", [[], [-1, -1]], ids=["no events", "guests without baskets"])
def test_nobody_is_alike_without_voters(user):
    voters = voters_of(Events.of(np.arange(len(user)), user=user, time=START + np.arange(len(user))))
    assert voters.likeness(EVERY[:2], np.ones(2, np.float32)) is None


def test_a_story_that_broke_after_the_fit_goes_to_those_who_are_like_its_readers():
    """Even users read the even stories, and odd ones the odd. Each story is read for a few days."""
    random, day = np.random.default_rng(0), np.arange(12_000) / 120
    user = random.integers(1200, size=len(day))
    story = 2 * np.maximum(2 * day - random.exponential(5, len(day)), 0).astype(int) + user % 2
    events = Events.of(story, user=user, time=START + DAY * day)
    engine, breaking = Engine(fit(events, CATALOGUE, effort=0).model, events, CATALOGUE), [ITEMS - 2, ITEMS - 1]
    readers = np.arange(60)
    engine = engine.with_events(Events.of(ITEMS - 2 + readers % 2, user=readers, time=START + DAY * 100 + readers))

    # The blend knows most about users who return after some hours.
    returning = np.setdiff1d(user[-60:-40], [*readers, *user[-40:]])
    assert len(returning) > 10
    for reader in returning:
        history = events[user == reader]
        scorer, own, other = engine.recommend(history), breaking[reader % 2], breaking[1 - reader % 2]
        scores = all_scores(scorer)
        assert scores[own] > scores[other]
        (lift,) = [feature for feature, _ in scorer.terms if feature.key == "similar_users"]
        for item in breaking:
            assert lift.attribution(item)[1].sum() == pytest.approx(max(lift.at(EVERY)[item], 0), rel=1e-4)
