"""No single user can move everyone's lists."""

from functools import cache

import numpy as np
import pytest

from recserve.recommender.engine import Engine
from recserve.recommender.state.baskets import basket_shares
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.counts.timeline import Timeline
from recserve.recommender.state.counts.vote_window import shares_near
from recserve.recommender.state.events import Events
from recserve.recommender.training.fit import fit
from recserve.recommender.training.log import TrainingLog
from tests.recommender.logs import AISLES, BRANDS, DAY, START, all_scores, best, shop_events

SPAM, BOT, NOW = BRANDS * len(AISLES), 5000, START + 78 * DAY
CATALOGUE = Catalogue.of(map(str, range(SPAM + 2000)))
STEPS = np.arange(2000)
FLOODS = {
    "one item": Events.of([SPAM] * 2000, user=BOT, time=NOW + STEPS),
    "one item without times": Events.of([SPAM] * 2000, user=BOT, time=NOW, timed=False),
    "one item for weeks": Events.of([SPAM] * 2000, user=BOT, time=NOW - 3000 * STEPS),
    "baskets of a pair": Events.of([0, SPAM] * 1000, user=BOT, time=NOW + STEPS // 2, basket=STEPS // 2),
    "visits with a pair": Events.of([0, SPAM] * 1000, user=BOT, time=NOW - 3600 * (STEPS // 2) + STEPS % 2),
    "a guest's basket": Events.of([0, SPAM] * 1000, user=-1, time=NOW + STEPS, basket=99),
    "a purchase": Events.of([SPAM], user=BOT, time=NOW, strength=4),
    "a purchase and then views": Events.of([SPAM] * 3, user=BOT, time=NOW + STEPS[:3], strength=[4, 1, 1]),
    "a crawler": Events.of(SPAM + STEPS, user=BOT, time=NOW + STEPS),
}


@cache
def honest_model():
    return fit(shop_events(60), CATALOGUE).model


@pytest.mark.parametrize("when", ["no fit", "after a fit", pytest.param("before a fit", marks=pytest.mark.system)])
@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_reaches_nobodys_list(flood, when):
    events = Events.joined([shop_events(60), FLOODS[flood]])
    model = None if when == "no fit" else honest_model() if when == "after a fit" else fit(events, CATALOGUE).model
    engine, visit = Engine(model, events, CATALOGUE), Events.of([0], time=NOW)
    for scorer in engine.popular(), engine.popular(30), engine.recommend(Events.of()):
        assert max(best(scorer, 20)) < SPAM
    for scorer in engine.recommend(visit), engine.together(np.int32([0])), engine.similar(0):
        assert max(best(scorer, 3, [0])) < SPAM
    assert (shares := engine.state.window.shares).values[shares.items >= SPAM].sum() < 20
    if model:
        assert (model.has_baskets, model.scale) == (True, honest_model().scale)
        assert "next" in model.signals


def test_a_flood_counts_as_one_liking_in_a_small_shop():
    events = Events.joined([shop_events(30), FLOODS["baskets of a pair"]])
    assert TrainingLog.of(events, len(CATALOGUE), 0).likings[-1, SPAM] == pytest.approx(1)
    engine = Engine(fit(events, CATALOGUE).model, events, CATALOGUE)
    assert SPAM not in best(engine.recommend(Events.of([0], time=NOW)), 3, [0])


def test_single_events_cannot_push_the_others_out_before_a_fit(monkeypatch):
    monkeypatch.setattr("recserve.recommender.state.counts.recent_cooccurrence._KEPT", 1500)
    monkeypatch.setattr("recserve.recommender.state.counts.recent_cooccurrence._KEPT_OF_A_USER", 40)
    honest, flood = shop_events(60), FLOODS["baskets of a pair"][:900]
    engine = Engine(None, honest, CATALOGUE)
    for at in range(len(flood)):
        engine = engine.with_events(flood[at : at + 1])
    scorer, afresh = (
        each.together(np.int32([0])) for each in (engine, Engine(None, Events.joined([honest, flood]), CATALOGUE))
    )
    assert {AISLES[item // BRANDS] for item in best(scorer, 3, [0])} == {"sauce"}
    assert all_scores(scorer) == pytest.approx(all_scores(afresh))


def test_repeats_count_as_far_as_other_users_bear_them_out():
    times = {(0, 0): 5, (1, 0): 6, (2, 0): 10, (3, 0): 2, (BOT, 0): 900, (0, 1): 7, (BOT, 1): 900}
    user, item = np.repeat(list(times), list(times.values()), axis=0).T
    shares = basket_shares(Events.of(item, user=user), np.arange(len(item)), 2).sum(axis=1)
    counted = [shares[(user == pair[0]) & (item == pair[1])].sum() for pair in times]
    assert counted == pytest.approx([5, 6, 3.6, 2, 1, 1, 1], rel=1e-4)


def timeline_of(columns, parts):
    timeline = Timeline(12)
    for rows in parts:
        timeline = timeline.with_votes(*(column[rows] for column in columns))
    return timeline


@pytest.mark.parametrize("seed", range(3))
def test_the_votes_of_the_last_days_follow_every_kind_of_change(seed):
    random, timeline, log = np.random.default_rng(seed), Timeline(0), np.empty((0, 4))
    timeline.counts_within(5)
    for step in range(150):
        user, item, items = *random.integers([20, 1 + step // 10]), 1 + step // 10
        timeline, own = timeline.with_items(items), log[:, 1] == user
        pairs = log[own, 1].astype(np.int32), log[own, 2].astype(np.int32)
        if step % 17 == 16:
            timeline, log = timeline.without(*pairs), log[~own]
        elif step % 11 == 10:
            timeline = timeline.with_merged_users(*pairs, np.full(own.sum(), 20, np.int32))
            log[own, 1] = 20
        else:
            time, strength = START + DAY * (step / 8 - 7 * (random.random() < 0.2)), random.choice([0.25, 1, 4])
            log = np.vstack([log, [time, user, item, strength]])
            new = np.array([time]), np.int32([2 * user]), np.int32([item]), np.float32([strength])
            timeline = timeline.with_votes(*new)
        inside, strongest = log[log[:, 0] >= log[:, 0].max() - 5 * DAY], np.zeros((21, items))
        np.maximum.at(strongest, tuple(inside[:, 1:3].T.astype(int)), inside[:, 3])
        ties = np.log1p(timeline.counts) / 1000
        assert timeline.counts_within(5) == pytest.approx(strongest.sum(axis=0) + ties, abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_a_voter_counts_with_their_strongest_vote_in_any_window_also_after_merges(seed):
    random, size = np.random.default_rng(seed), 1500
    time, strength = START + DAY * random.integers(40, size=size), random.choice(np.float32([-1, 0.1, 1, 4]), size)
    user, item = random.integers(30, size=size, dtype=np.int32), random.integers(12, size=size, dtype=np.int32)
    columns = time, 2 * user, item, strength
    timeline = timeline_of(columns, np.split(np.arange(1000), np.sort(random.integers(1000, size=300))))
    into = np.int32([0, 0, 1, 40, *range(4, 30)])[user[:1000]]
    moved = np.flatnonzero(into != user[:1000])
    timeline = timeline.with_merged_users(user[moved], item[moved], into[moved])
    user[:1000] = into
    columns = time, 2 * user, item, strength
    timeline = timeline.with_votes(*(column[1000:] for column in columns))
    for days in None, 20, 3:
        inside, strongest = time >= time.max() - DAY * (days or 99), np.zeros((41, 12))
        np.maximum.at(strongest, (user[inside], item[inside]), strength[inside])
        assert (timeline.counts_within(days) if days else timeline.counts) == pytest.approx(
            strongest.sum(axis=0), abs=0.01
        )
    afresh = timeline_of(columns, [np.arange(size)])
    for moment in START + 30 * DAY, np.inf:
        assert np.array_equal(*(shares_near(each, moment, each.reach).at(item) for each in (timeline, afresh)))
