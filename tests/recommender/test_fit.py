"""Fits: their cards, their comparison with the live version, and degenerate logs."""

import json
import subprocess
import sys
from dataclasses import replace

import joblib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recserve.kernels import pool
from recserve.recommender.engine import Engine
from recserve.recommender.model import RecommenderModel
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.events import Events
from recserve.recommender.training.card import summarize
from recserve.recommender.training.fit import fit
from recserve.recommender.training.holdout import split_log
from recserve.recommender.training.log import TrainingLog
from recserve.store.files.serialization import from_state, to_state
from tests.recommender.logs import (
    EACH,
    all_scores,
    best,
    film_catalogue,
    film_engine,
    film_events,
    fitted_films,
    fitted_shop,
    shop_events,
)


def untimed(events):
    return replace(events, time=np.zeros(len(events)), timed=np.zeros(len(events), bool))


def test_the_card_compares_with_plain_baselines():
    films, shop = fitted_films().metrics, fitted_shop().metrics
    assert films["ndcg"] > 0.7 > 5 * films["popular_ndcg"]
    assert "repeat_ndcg" not in films
    assert shop["repeat_ndcg"] > shop["repeat_frequent_ndcg"]
    assert shop["together_ndcg"] > 2 * shop["together_popular_ndcg"]
    assert f"{films['ndcg']:.3f}" in fitted_films().summary
    # What came next is all that there is to these films, so a counter does about as well, and the card says so.
    assert films["replayed"]
    assert films["counters_ndcg"] > 0.7
    assert "better than a live count" in fitted_films().summary.split(". ")[0]


def test_the_plot_shows_the_learned_weights():
    short, long, _ = fitted_films().model.plot()
    assert dict(zip(long.labels, long.values, strict=True)) == pytest.approx(
        fitted_films().params["blend"]["long"], abs=1e-3
    )
    assert short.values != long.values
    assert short.values[short.labels.index("next")] > short.values[short.labels.index("popular")]


def test_a_log_without_times_learns_tastes_and_no_order():
    fitted = fit(untimed(film_events()), film_catalogue())
    assert not {"next", "trend"} & fitted.params["blend"]["long"].keys()
    assert fitted.metrics["ndcg"] > 4 * fitted.metrics["popular_ndcg"]


def test_a_log_of_noise_is_said_to_teach_nothing():
    random = np.random.default_rng(0)
    events = Events.of(random.integers(100, size=2000), user=random.integers(200, size=2000))
    fitted = fit(events, Catalogue.of(map(str, range(100))))
    assert "not clearly better" in fitted.summary


def test_withheld_items_are_ranked_for_their_audience():
    events, cold = film_events(), np.arange(0, 4 * EACH, 10)
    warm = events[~np.isin(events.item, cold)]
    engine = Engine(fit(warm, film_catalogue()).model, warm, film_catalogue())
    for user in range(8):
        scores = all_scores(engine.recommend(warm[warm.user == user]))[cold]
        assert set(cold[np.argsort(-scores)[:3]] // EACH) == {user % 4}


@pytest.mark.parametrize("events", [film_events(), untimed(film_events()), shop_events(), untimed(shop_events())])
def test_held_out_events_are_neither_trained_on_nor_in_their_own_history(events):
    log = TrainingLog.of(events, 4 * EACH, 0)
    split = split_log(log, 500, 0, 0)
    assert len(split.cases) > 100
    assert len(split.past.events) + len(split.future) == len(events)
    assert (split.past.events.time < split.cut).all()
    assert any(case.moment for case in split.cases) == log.ordered
    for case in split.cases:
        assert set(log.row[case.held]).isdisjoint(split.past.row)
        assert set(case.held).isdisjoint(case.before)
        assert len({*log.events.user[case.before], *log.events.user[case.held]}) == 1
        if log.ordered:
            assert log.events.time[case.before].max(initial=0) < log.events.time[case.held].min()
        if log.has_baskets:
            assert set(log.events.basket[case.before]).isdisjoint(log.events.basket[case.held])


def test_a_candidate_is_compared_on_new_events_only():
    old, live = film_events(), fitted_films().model
    assert "live_ndcg" not in fit(old, film_catalogue(), live, len(old)).metrics
    new = film_events(100, 1, 200)
    backwards = replace(new, item=new.item // EACH * EACH + (-7 * new.item) % EACH)
    metrics = fit(Events.joined([old, backwards]), film_catalogue(), live, len(old)).metrics
    assert metrics["candidate_ndcg"] > metrics["live_ndcg"] + 0.1
    assert metrics["better_or_equal"]


def test_a_candidate_that_a_bad_import_spoiled_is_refused():
    random, good = np.random.default_rng(0), film_events(60, 1, 200)
    spoiled = film_events(900, 2, 1000)
    spoiled = replace(spoiled, item=random.permutation(4 * EACH).astype(np.int32)[spoiled.item])
    fitted = fit(Events.joined([spoiled, good]), film_catalogue(), fitted_films().model, len(spoiled))
    assert not fitted.metrics["better_or_equal"]
    assert "so it is worse" in fitted.summary


def test_user_numbers_and_threads_change_nothing():
    events, threads = film_events(), pool.thread_count()
    pool.use_threads(1 if threads > 1 else 2)
    try:
        other = fit(replace(events, user=events.user * 1000 + 7), film_catalogue())
    finally:
        pool.use_threads(threads)
    assert joblib.hash(to_state(other.model)) == joblib.hash(to_state(fitted_films().model))


def test_a_stored_model_answers_the_same(tmp_path):
    joblib.dump(to_state(fitted_films().model), tmp_path / "model")
    model = from_state(RecommenderModel, joblib.load(tmp_path / "model", mmap_mode="r"))
    history, stored = film_events()[:5], Engine(model, film_events(), film_catalogue())
    assert (all_scores(stored.recommend(history)) == all_scores(film_engine().recommend(history))).all()
    assert best(stored.similar(3)) == best(film_engine().similar(3))


EVENT = st.tuples(
    st.integers(0, 5),
    st.integers(0, 3),
    st.sampled_from([0, 1.5e9, 1.5e9 + 60, 1.6e9, 9e9]),
    st.booleans(),
    st.sampled_from([1, 1, 0, -1, 1e30, 1e-30]),
    st.sampled_from([np.nan, 0, 2, -1, 3e38]),
    st.sampled_from([np.nan, np.nan, 0, 5, -3e38]),
    st.sampled_from([-1, -1, 0, 7]),
)
ATTRIBUTES = st.dictionaries(st.sampled_from("xy"), st.sampled_from(["red tea", "the", "", 0.0, -2.5, True, ["tea"]]))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(EVENT, max_size=12), st.lists(ATTRIBUTES, max_size=6))
def test_any_tiny_log_fits_and_answers(rows, attributes):
    names = ("item", "user", "time", "timed", "strength", "weight", "rating", "basket")
    events = Events.of(**dict(zip(names, zip(*rows, strict=True), strict=False)))
    size = max(int(events.item.max(initial=-1)) + 1, len(attributes))
    catalogue = Catalogue.of({str(at): attributes[at] if at < len(attributes) else {} for at in range(size)})
    fitted, items = fit(events, catalogue), np.arange(size, dtype=np.int32)
    json.dumps([fitted.params, fitted.data, fitted.metrics], allow_nan=False)
    for model in None, from_state(RecommenderModel, to_state(fitted.model)):
        engine = Engine(model, events, catalogue)
        lists = [engine.recommend(events), engine.popular(1), engine.together(items[:1], events)]
        for scorer in [*lists, *map(engine.similar, range(size))]:
            assert all_scores(scorer).shape == (size,)
            explained = [sum(reason[2] for reason in scorer.because(item)) for item in range(size)]
            assert explained == pytest.approx(all_scores(scorer).tolist(), abs=1e-4)
        assert np.isfinite(engine.likeness(items)).all()
        assert engine.segment(events) in (None, *range(len(engine.segments())))
        ratings = engine.ratings(events, items)
        assert ratings is None or np.isfinite(ratings).all()


def test_nothing_compiles_after_warming():
    script = """
import sys
from recserve.recommender.warm import warm
from tests.recommender import logs, test_engine, test_retrieval

def signatures():
    modules = [vars(module) for name, module in sys.modules.items() if name.startswith("recserve.recommender")]
    return {name: each.signatures for module in modules for name, each in module.items() if hasattr(each, "py_func")}

def new(before):
    return {name: now for name, now in signatures().items() if now != before[name]}

warm()
before = signatures()
for engine in logs.film_engine(), logs.shop_engine(), test_engine.films(False):
    for scorer in test_engine.answers(engine.with_events(logs.film_events()[:1])):
        scorer.because(6)
test_retrieval.page(test_retrieval.engine().recommend(test_retrieval.history(0)))
assert not new(before), new(before)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("metrics", "opening"),
    [
        ({"ndcg": 0.104, "popular_ndcg": 0.1, "beats_popular": True}, "4% better than a list of popular items"),
        ({"ndcg": 0.1, "popular_ndcg": 0.0, "beats_popular": True}, "far better than"),
        ({"repeat_ndcg": 0.6, "repeat_frequent_ndcg": 0.4, "repeat_beats_frequent": True}, "choose again 50% better"),
        ({"better_or_equal": False}, "worse than the live version"),
    ],
)
def test_the_summary_opens_in_plain_words(metrics, opening):
    assert opening in summarize({"blend_cases": 99, "better_or_equal": True} | metrics, True).split(". ")[0]
