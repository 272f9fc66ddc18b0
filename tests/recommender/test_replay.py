"""Learning and judging by replay, and the counts that follow every event."""

from collections import Counter
from functools import cache

import numpy as np
import pytest

from recserve.kernels.progress import SILENT
from recserve.recommender.engine import Engine
from recserve.recommender.ranking.blend import ABSENCE_LEVELS, ABSENCES, Blend, Prior, absence_level
from recserve.recommender.signals import priors
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.counts.tally import Tally
from recserve.recommender.state.events import Events
from recserve.recommender.training.blends import learn
from recserve.recommender.training.blends.candidate_sets import CandidateSet
from recserve.recommender.training.blends.weights import learn_blend
from recserve.recommender.training.fit import fit
from recserve.recommender.training.holdout import split_log
from recserve.recommender.training.log import TrainingLog
from recserve.recommender.training.replay import replay
from tests.recommender.logs import DAY, START, all_scores, best

ITEMS, DAYS, A_DAY = 260, 100, 90
CATALOGUE = Catalogue.of(map(str, range(ITEMS)))


@cache
def news():
    """Two stories appear each day and are read for a few days. The first story is of lasting but slight interest."""
    random, day = np.random.default_rng(0), np.arange(DAYS * A_DAY) / A_DAY
    story = np.maximum(2 * day - random.exponential(5, len(day)), 0).astype(int) * (random.random(len(day)) > 0.02)
    return Events.of(story, user=random.integers(3000, size=len(day)), time=START + DAY * day)


@cache
def fitted_news():
    return fit(news(), CATALOGUE, effort=0)


def test_a_replayed_case_knows_all_that_came_before_it_and_nothing_else():
    log = TrainingLog.of(news(), ITEMS, 0)
    split = split_log(log, 450, 0, 0)
    engine = Engine(None, split.past.with_guests(), CATALOGUE)
    known = replay(engine, split.future, split.cases, lambda engine, at: engine.state.timeline.counts, SILENT)
    assert sum(case.moment is not None for case in split.cases) > 300
    for case, counts in zip(split.cases, known, strict=True):
        before = split.past.events if case.moment is None else news()[news().time < case.moment]
        assert np.array_equal(counts, np.bincount(np.unique(before.user * ITEMS + before.item) % ITEMS, None, ITEMS))


def test_the_replay_is_of_what_the_live_version_never_saw(monkeypatch):
    monkeypatch.setattr("recserve.recommender.training.holdout._ENOUGH_VISITS", 100)
    log, time = TrainingLog.of(news(), ITEMS, 0), news().time
    assert [split_log(log, 300, seen, 0).cut for seen in (0, 4000, 8800, 8990)] == time[
        [8100, 8100, 8800, 8100]
    ].tolist()


def test_a_live_version_that_saw_the_replayed_events_is_not_compared_on_them():
    assert "live_ndcg" not in fit(news()[:2500], CATALOGUE, fitted_news().model, 2450, effort=0).metrics


def test_the_card_is_scored_beside_counters_that_are_hard_to_beat():
    metrics = fitted_news().metrics
    assert metrics["replayed"]
    assert min(metrics["ndcg"], metrics["counters_ndcg"]) > 4 * metrics["popular_ndcg"]
    assert f"{metrics['counters_ndcg']:.3f} for the best live counter" in fitted_news().summary


@pytest.mark.parametrize("history", [Events.of(), Events.of([190], time=START + DAY * 96)], ids=["new", "returning"])
def test_a_story_that_broke_after_the_fit_reaches_the_list(history):
    engine, breaking = Engine(fitted_news().model, news(), CATALOGUE), ITEMS - 1
    assert min(best(engine.recommend(history), 5, history.item)) > 180
    for reader in range(40):
        engine = engine.with_events(Events.of([breaking], user=5000 + reader, time=START + DAY * DAYS + reader))
    scorer = engine.recommend(history)
    assert breaking in best(scorer, 3, history.item)
    assert best(engine.popular(), 1) == [0]
    assert sum(reason.contribution for reason in scorer.because(breaking)) == pytest.approx(
        all_scores(scorer)[breaking], abs=1e-4
    )


def trend_of(engine):
    (trend,) = [feature for feature in engine.query(news()[-1:]).features("recommend") if feature.key == "trend"]
    return trend.at(np.arange(ITEMS, dtype=np.int32))


def test_the_trend_is_the_mean_of_three_speeds_and_one_voter_adds_little():
    events = Events.of(news().item[:6000], user=np.arange(6000), time=news().time[:6000])
    expected = np.zeros(ITEMS)
    for reach, weight, most_of_one in (32, 0.1, 0), (125, 0.35, 0), (1000, 0.55, 0.1):
        latest = events.item[::-1][:reach]
        counts = np.bincount(latest, (1 - np.arange(reach) / reach) ** 2, ITEMS)
        shares = 100 * counts / counts.sum()
        expected += weight * np.where(np.bincount(latest, minlength=ITEMS) > 1, shares, np.minimum(shares, most_of_one))
    assert trend_of(Engine(fitted_news().model, events, CATALOGUE)) == pytest.approx(expected, rel=1e-4)


def test_each_doubling_of_a_trend_adds_about_the_same_even_for_a_hit():
    """The hit has four times the share of today's leading story."""
    model = fitted_news().model
    bends, *weights = model.blends["recommend"].curves()["trend"]
    values = trend_of(Engine(model, news(), CATALOGUE)).max() * np.array([[1], [2], [4]])
    for own in weights:
        gains = np.diff(values / (values + bends) @ own)
        assert own[0] == pytest.approx(own[1], abs=0.05)
        assert gains[1] > 0.8 * gains[0] > 0


def test_guests_without_a_basket_count_as_different_voters_in_a_trend():
    guests = Events.of([ITEMS - 1] * 2, user=-1, time=news().time.max())
    assert trend_of(Engine(fitted_news().model, Events.joined([news(), guests]), CATALOGUE))[-1] > 1


def test_a_logarithmic_curve_bends_at_three_times_the_values_of_a_plain_one():
    values = np.linspace(1, 11, 11, dtype=np.float32)[:, None].repeat(2, axis=1)
    sets = [CandidateSet(values, np.arange(11) == 9, 0.0, 0, 1.0)] * 30
    blend = learn_blend({"plain": Prior(1, 1), "logarithmic": Prior(1, 1, logarithmic=True)}, sets, 1, SILENT)
    np.testing.assert_allclose(blend.bends, [[3, 50], [9, 150]], rtol=1e-5)


def test_a_pilot_blend_chooses_the_candidates_of_most_cases_and_drops_no_feature(monkeypatch):
    asked, real = [], learn.candidate_set

    def recording(query, blend, *others):
        if blend == "recommend":
            asked.append(query.curves[blend])
        return real(query, blend, *others)

    monkeypatch.setattr(learn, "candidate_set", recording)
    fit(news(), CATALOGUE, effort=0)
    assumed = Blend.assumed(priors("recommend", True)).curves(0)
    piloted = [not np.allclose(curves["trend"][1:], assumed["trend"][1:]) for curves in asked]
    assert 0.7 < np.mean(piloted) < 0.9
    assert all(curves.keys() >= assumed.keys() for curves in asked)


def test_single_events_leave_a_long_log_as_an_engine_built_afresh_has_it():
    events, model = news(), fitted_news().model
    engine, history = Engine(model, events[:8700], CATALOGUE), events[8600:8603]
    for end in range(8701, 8900):
        engine = engine.with_events(events[end - 1 : end])
        if end % 33 == 0:
            afresh = Engine(model, events[:end], CATALOGUE)
            assert all_scores(engine.recommend(history)) == pytest.approx(all_scores(afresh.recommend(history)))


def test_what_came_next_is_counted_for_each_voter():
    random = np.random.default_rng(0)
    user, item = np.divmod(random.permutation(np.flatnonzero(random.random((40, 12)).argsort() < 4))[:150], 12)
    engine = Engine(None, Events.of(item, user=user, time=START + np.arange(150)), CATALOGUE)
    expected = Counter()
    for own in (item[user == each].tolist() for each in range(40)):
        for steps, later in enumerate(own[own.index(3) + 1 :][:4] if 3 in own else ()):
            expected[later] += 0.4**steps / (np.count_nonzero(item == 3) + 3)
    places, items, weights = engine.state.window.followers(np.int32([2, 3]), np.float32([0, 1]))
    assert set(places) == {1}
    assert np.bincount(items, weights, 12) == pytest.approx([expected[each] for each in range(12)])


def test_a_large_basket_counts_as_the_square_root_of_its_size_in_a_trend():
    user = np.array([0, 0, 0, 0, 1, -1, -1, -1])
    window = Engine(None, Events.of(np.arange(8), user=user, time=START + np.arange(8)), CATALOGUE).state.window
    for shares, reach in (window.shares, 50), (window.slow_shares, 200):
        expected = np.where(user == 0, 0.5, 1) * (1 - np.arange(8)[::-1] / reach) ** 2
        # Each item has one voter, and so at most an eighth.
        expected = np.minimum(100 * expected / expected.sum(), 100 / 8)
        assert shares.at(np.arange(8, dtype=np.int32)) == pytest.approx(expected, rel=1e-5)


def test_whether_repeats_lead_is_learned_for_each_absence():
    """Users go back to an item within a visit, and never in a later one."""
    random, visits = np.random.default_rng(0), 3000
    user, item = np.divmod(random.choice(400 * ITEMS, visits, replace=False), ITEMS)
    time = START + DAY * (np.sort(random.uniform(0, 100, visits))[:, None] + [0, 1e-4])
    events = Events.of(item.repeat(2), user=user.repeat(2), time=time.ravel())
    engine = Engine(fit(events, CATALOGUE, effort=0).model, events, CATALOGUE)
    for days_away, leads in (0, True), (20, False):
        history = Events.of([3, 7], time=time.max() - DAY * np.array([days_away + 12, days_away]))
        assert (7 in best(engine.recommend(history, "include"))) == leads


def test_whether_a_repeat_leads_a_new_item_is_learned_from_the_history():
    """Whoever has had their one item twice has it again. Most of those who have had it once go on to a nearby one."""
    random, users = np.random.default_rng(0), 6000
    first, is_loyal = random.integers(ITEMS, size=(users, 1)), random.random((users, 1)) < 0.1
    item = (first + ~is_loyal * random.integers(1, 4, (users, 3)).cumsum(axis=1)) % ITEMS
    events = Events.of(item.ravel(), user=np.arange(users).repeat(3), time=START + 30.0 * np.arange(3 * users))
    engine, now = Engine(fit(events, CATALOGUE, effort=0).model, events, CATALOGUE), events.time.max()
    for history, leads in ([7], False), ([7, 7], True):
        asked = Events.of(history, time=now + 30.0 * np.arange(len(history)))
        assert (best(engine.recommend(asked, "include"), 1) == [7]) == leads


@pytest.mark.parametrize("size", [50, 10**6])
def test_a_tally_adds_up_each_items_weights(size):
    random = np.random.default_rng(0)
    items, weights = random.integers(size, size=3000, dtype=np.int32), random.random(3000, np.float32)
    found = Tally.of(items, weights, size).at(np.arange(size, dtype=np.int32))
    assert np.allclose(found, np.bincount(items, weights, size))


def test_weights_are_interpolated_between_absences():
    weights = np.arange(1, 5, dtype=np.float32).reshape(4, 1, 1, 1) * np.ones((2, 1, 2), np.float32)
    blend = Blend(["trend"], np.ones((1, 2), np.float32), weights)
    seconds = [-5, *ABSENCES, 1e12, ABSENCES[1] ** (2 / 3) * ABSENCES[2] ** (1 / 3)]
    assert [blend.curves(absence_level(each))["trend"][1, 0] for each in seconds] == pytest.approx(
        [1, 1, 2, 3, 4, 4, 7 / 3]
    )
    assert absence_level(1e12) == ABSENCE_LEVELS - 1


def test_repeats_keep_the_factors_where_new_items_do_without():
    query = Engine(fitted_news().model, news(), CATALOGUE).query(news()[:3])
    query.curves = {**query.curves, "recommend": {}}
    assert "factors.angle" not in {feature.key for feature in query.features("recommend")}
    assert "factors.angle" in {feature.key for feature, _ in query.terms("repeats")}
