"""The intervals, by simulation: shops that look at their experiment every day."""

import numpy as np
import pytest

from recserve.service.live.analytics.lift import ERROR_RATE, Lift, Side, lift
from recserve.service.live.analytics.verdicts import Comparison, verdict
from recserve.store.events.served import BUCKETS


def daily_sides(random, users, days, gain, skew):
    """For each day, one variant's rate and value so far. Users return, and differ widely in all that they do."""
    arrival, bucket = random.integers(days, size=users), random.integers(BUCKETS, size=users)
    visits = 1 + random.poisson(random.lognormal(0.5, 1, users))
    user = np.repeat(np.arange(users), visits)
    day = random.integers(arrival[user], days)
    day[np.cumsum(visits) - visits] = arrival
    acted = random.random(len(user)) < random.beta(0.6, 5, users)[user] * gain / 1.5
    value = acted * random.lognormal(3, skew, users)[user] * random.lognormal(0, 0.5, len(user))

    def so_far(days_of, buckets, weights=None):
        return np.bincount(days_of * BUCKETS + buckets, weights, days * BUCKETS).reshape(days, -1).cumsum(axis=0)

    lists, actions, money = (so_far(day, bucket[user], weights) for weights in (None, acted, value))
    return zip(map(Side, actions, lists), map(Side, money, so_far(arrival, bucket)), strict=True)


def daily_comparisons(random, users, controls, days, gain=1, skew=1):
    both = zip(daily_sides(random, users, days, gain, skew), daily_sides(random, controls, days, 1, skew), strict=True)
    return [
        Comparison("new", *(lift(ours, theirs, ERROR_RATE / 2) for ours, theirs in zip(*sides, strict=True)))
        for sides in both
    ]


@pytest.mark.parametrize(("users", "controls", "skew"), [(2000, 2000, 1), (300, 4000, 2.5), (150, 150, 2)])
def test_daily_looks_at_no_lift_claim_one_in_at_most_5_of_100_runs(users, controls, skew):
    random = np.random.default_rng(0)
    runs = [daily_comparisons(random, users, controls, 45, skew=skew) for _ in range(200)]
    assert np.mean([any(day.signs for day in run) for run in runs]) <= 0.05
    assert np.mean([run[-1].rate.low is not None for run in runs]) > 0.95


def test_a_known_lift_is_recovered_and_stays_in_every_days_interval():
    random = np.random.default_rng(0)
    runs = [daily_comparisons(random, 12_000, 12_000, 14, gain=1.3, skew=0.5) for _ in range(60)]
    for lifts in ([[day.rate for day in run] for run in runs], [[day.value for day in run] for run in runs]):
        assert np.mean([all(day.low <= 0.3 <= day.high for day in run) for run in lifts]) >= 0.95
        assert np.median([run[-1].lift for run in lifts]) == pytest.approx(0.3, abs=0.03)
    assert np.mean([verdict("old", [run[-1]]).winner == "new" for run in runs]) >= 0.95


def test_one_huge_order_decides_nothing():
    users, orders = np.full(BUCKETS, 40), np.random.default_rng(0).gamma(4, 25, BUCKETS)
    huge = lift(Side(orders + 1e6 * (np.arange(BUCKETS) == 0), users), Side(orders, users))
    assert (huge.lift > 10, huge.sign) == (True, 0)


def test_a_side_on_which_nobody_acts_loses():
    lists = np.full(BUCKETS, 10)
    some, none = Side(np.arange(BUCKETS) % 3, lists), Side(np.zeros(BUCKETS), lists)
    assert (lift(none, some).lift, lift(none, some).sign, lift(none, none)) == (-1, -1, Lift())
    unbounded = lift(some, none)
    assert (unbounded.lift, unbounded.high, unbounded.sign) == (None, None, 1)
    assert "higher (by at least" in verdict("old", [Comparison("new", unbounded, Lift())]).text


UP, DOWN, UNSURE, FLAT = Lift(0.2, 0.1, 0.3), Lift(-0.2, -0.3, -0.1), Lift(0.05, -0.1, 0.2), Lift(0, -0.01, 0.01)


@pytest.mark.parametrize(
    ("variants", "status", "winner"),
    [
        ({"b": (Lift(), Lift())}, "too_early", None),
        ({"b": (UNSURE, UNSURE)}, "undecided", None),
        ({"b": (FLAT, UNSURE)}, "undecided", None),
        ({"b": (FLAT, Lift())}, "no_difference", None),
        ({"b": (UP, DOWN)}, "mixed", None),
        ({"b": (DOWN, UNSURE)}, "winner", "a"),
        ({"b": (DOWN, DOWN), "c": (UNSURE, UNSURE)}, "undecided", None),
        ({"b": (UP, UNSURE), "c": (UNSURE, UP)}, "winner", "c"),
    ],
)
def test_verdicts(variants, status, winner):
    found = verdict("a", [Comparison(name, *lifts) for name, lifts in variants.items()])
    assert (found.status, found.winner) == (status, winner)
