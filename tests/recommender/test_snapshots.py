"""An engine's answers never change, whatever is written after it."""

import threading
from dataclasses import replace

import numpy as np
import pytest

from recserve.recommender.engine import Engine
from recserve.recommender.state.counts.replacement import Replacement
from recserve.recommender.state.counts.timeline import Timeline
from recserve.recommender.state.counts.vote_window import shares_near
from recserve.recommender.state.events import Events
from tests.recommender.logs import DAY, START, all_scores, film_catalogue, film_events, fitted_films, with_item
from tests.recommender.test_engine import answers


def scores(engine):
    return np.concatenate([all_scores(scorer) for scorer in answers(engine)])


def edited(engine, events, moves, into, erased):
    """The engine and the events after those of one mask went to the user `into`, and those of another were erased."""
    user = np.where(moves, np.int32(into), events.user)
    timeline = engine.state.timeline.with_merged_users(events.user[moves], events.item[moves], user[moves])
    timeline, left = timeline.without(user[erased], events.item[erased]), replace(events, user=user)[~erased]
    return engine.with_log(timeline, len(left), lambda: left), left


@pytest.mark.parametrize("fitted", [True, False])
def test_an_engine_keeps_its_answers_after_every_kind_of_write(fitted):
    model, events, catalogue = fitted_films().model if fitted else None, film_events(), film_catalogue()
    old, new = Engine(model, events, catalogue), len(catalogue)
    later = old.with_events(replace(events[:300], time=events.time[:300] + 200 * DAY))
    later, _ = edited(later, events, np.isin(events.user, [4, 8]), 0, events.user == 5)
    changed = with_item(with_item(film_catalogue(), 3, {"genre": "horror"}), new, {"genre": "western"})
    later = later.with_items(changed, np.int32([3, new])).with_events(Events.of([new], time=START))
    assert not np.allclose(all_scores(later.popular(30))[:new], all_scores(old.popular(30)))
    assert np.array_equal(scores(old), scores(Engine(model, events, catalogue)))


def test_two_engines_made_from_one_each_have_only_their_own_events():
    model, events, catalogue = fitted_films().model, film_events(), film_catalogue()
    old = Engine(model, events, catalogue)
    writes = [replace(part, time=part.time + 200 * DAY) for part in (events[:50], events[30:90])]
    for engine, written in zip([old.with_events(each) for each in writes], writes, strict=True):
        afresh = Engine(model, Events.joined([events, written]), catalogue)
        assert scores(engine) == pytest.approx(scores(afresh), abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_every_snapshot_of_a_timeline_counts_the_votes_that_it_had(seed, monkeypatch):
    monkeypatch.setattr("recserve.recommender.state.counts.timeline._TAIL", 16)
    random, size = np.random.default_rng(seed), 900
    time = START + DAY * (np.arange(size) / 30 - 20 * (random.random(size) < 0.05))
    user, item = random.integers(40, size=size, dtype=np.int32), random.integers(12, size=size, dtype=np.int32)
    columns = time, 2 * user, item, random.choice(np.float32([0.1, 1, 4]), size)
    ends, snapshots = np.unique(random.integers(1, size, 200)), [Timeline(12)]
    for rows in np.split(np.arange(size), ends):
        snapshots.append(snapshots[-1].with_votes(*(column[rows] for column in columns)))
    for end, timeline in zip(ends, snapshots[1:], strict=False):
        inside, strongest = np.flatnonzero(time[:end] >= time[:end].max() - 9 * DAY), np.zeros((40, 12))
        np.maximum.at(strongest, (user[inside], item[inside]), columns[3][inside])
        assert timeline.counts_within(9) == pytest.approx(strongest.sum(axis=0), abs=0.01)
        afresh = Timeline(12).with_votes(*(column[:end] for column in columns))
        assert timeline.counts == pytest.approx(afresh.counts)
        assert np.array_equal(*(shares_near(each, time[end // 2], each.reach).at(item) for each in (timeline, afresh)))


@pytest.mark.parametrize("held_for", [0, 10, 1000])
def test_writes_go_on_while_a_timeline_is_rebuilt_and_none_is_lost(held_for, monkeypatch):
    """Each rebuild is held back for so many writes, or until the table is full."""
    released, waits = threading.Event(), []

    class Held(Replacement):
        def __init__(self, build):
            released.clear()
            waits.append(0)
            super().__init__(lambda: released.wait(60) and build())

        def done(self):
            waits[-1] += 1
            return waits[-1] > held_for

        def result(self):
            released.set()
            return super().result()

    monkeypatch.setattr("recserve.recommender.state.counts.timeline.Replacement", Held)
    monkeypatch.setattr("recserve.recommender.state.counts.timeline._QUICK_TO_REBUILD", 50)
    random, timeline, strongest, kept = np.random.default_rng(0), Timeline(1), np.zeros((60, 200)), []
    for step in range(600):
        items = 1 + step // 4
        user, item = random.integers(60, size=4, dtype=np.int32), random.integers(items, size=4, dtype=np.int32)
        strength = random.choice(np.float32([0.25, 1, 4]), 4)
        timeline = timeline.with_items(items).with_votes(START + step + random.random(4), 2 * user, item, strength)
        np.maximum.at(strongest, (user, item), strength)
        if step % 5 == 0 and user[0] != user[1]:
            own = np.flatnonzero(strongest[user[0]]).astype(np.int32)
            if step % 10:
                timeline = timeline.with_merged_users(user[:1].repeat(len(own)), own, user[1:2].repeat(len(own)))
                strongest[user[1]] = strongest[user[:2]].max(axis=0)
            else:
                timeline = timeline.without(user[:1].repeat(len(own)), own)
            strongest[user[0]] = 0
        kept.append((timeline, strongest.sum(axis=0)[:items]))
    released.set()
    assert len(waits) > 2
    for timeline, expected in kept:
        assert np.array_equal(timeline.counts, expected)
        assert timeline.counts_within(9) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("fitted", [True, False])
def test_erasing_and_merging_leave_the_answers_of_an_engine_built_afresh(fitted):
    model, events, catalogue = fitted_films().model if fitted else None, film_events(), film_catalogue()
    events = Events.joined(
        [events, replace(events[:200], time=events.time[:200] + 200 * DAY, strength=events.rating[:200])]
    )
    engine, left = edited(Engine(model, events, catalogue), events, np.isin(events.user, [4, 8]), 12, events.user < 3)
    assert scores(engine) == pytest.approx(scores(Engine(model, left, catalogue)), abs=1e-5)


def test_a_vote_in_a_large_catalogue_does_not_copy_the_counts():
    random, items, one = np.random.default_rng(0), 50_000, np.ones(1, np.float32)
    voted, snapshots = random.integers(100, size=500, dtype=np.int32) ** 2 * 4, [Timeline(items)]
    voted[250:] += random.integers(9, size=250, dtype=np.int32)
    for at in range(len(voted)):
        snapshots.append(snapshots[-1].with_votes(np.array([START + at]), np.int32([at]), voted[at : at + 1], one))
    assert 1 < len({id(timeline.votes.base) for timeline in snapshots}) < 5
    for end in range(0, len(voted), 37):
        expected = np.bincount(voted[:end], minlength=items)
        assert np.array_equal(snapshots[end].counts, expected)
        assert np.array_equal(snapshots[end].votes.at(voted), expected[voted])
