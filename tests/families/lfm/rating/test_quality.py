"""What the solvers learn from generated ratings, and what they say of it."""

import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from recserve.evaluation.holdout import hold_out
from recserve.families.lfm.rating import ItemSide, Options, RatingModel, fit
from recserve.kernels.pool import thread_count, use_threads
from recserve.store.files.serialization import from_state, to_state
from tests.families.lfm.rating.samples import NOISE, error, generate, model_error, ratings_of, unclipped

SOLVERS = ("bayes", "als", "sgd")
TRAIN, TEST = generate()
NEWCOMERS = 60
each_solver = pytest.mark.parametrize("solver", SOLVERS)


@cache
def fitted(solver):
    return fit(TRAIN, Options(solver))


@each_solver
def test_error_nears_the_noise_and_the_card_is_honest(solver):
    result = fitted(solver)
    actual = model_error(result.model, TEST)
    assert actual < 1.2 * NOISE
    assert result.metrics["rmse"] == pytest.approx(actual, rel=0.08)
    assert result.metrics["rmse"] < result.metrics["baseline_rmse"] < result.metrics["mean_rmse"]
    assert "no better" not in result.summary
    assert ("chosen on those ratings" in result.summary) == (solver != "bayes")


@each_solver
def test_without_biases_a_rating_is_the_product_of_factors(solver):
    model = fit(TRAIN, Options(solver, biases=False)).model
    assert model.biases("users") is None
    assert model_error(model, TEST) < 1.4 * NOISE
    product = model.factors("users") @ model.factors("items").T
    np.testing.assert_allclose(unclipped(model.items, model.vectors[3]), product[3], rtol=1e-4)
    assert model.predict(np.array([-1]), np.array([-1])) == pytest.approx(10, abs=0.3)


@each_solver
def test_factors_and_biases_are_in_the_ratings_units(solver):
    model = fitted(solver).model
    total = model.factors("users") @ model.factors("items").T
    total += model.items.mean + model.biases("users")[:, None] + model.biases("items")
    np.testing.assert_allclose(model.matrix(), total.clip(TRAIN.rating.min(), TRAIN.rating.max()), atol=1e-4)
    np.testing.assert_allclose(unclipped(model.items, model.vectors[3]), total[3], atol=1e-4)


def test_says_when_averages_do_as_well():
    assert "no better than plain averages" in fit(generate(signal=0)[0], Options(max_iter=60)).summary


def test_validation_is_on_each_users_latest_ratings():
    train = replace(TRAIN, time=np.random.default_rng(0).random(len(TRAIN)))
    held = hold_out(train.user, train.time, 0, 0.1)
    result = fit(train, Options("als", factors=3, regularization=2.0))
    alone = fit(train[~held], Options("als", 3, result.params["max_iter"], regularization=2.0))
    assert result.metrics["rmse"] == pytest.approx(model_error(alone.model, train[held]), rel=2e-3)
    assert result.metrics["mean_rmse"] == pytest.approx(error(train.rating[~held].mean(), train[held]))


def test_bayes_never_sees_the_ratings_that_it_is_validated_on():
    held = hold_out(TRAIN.user, None, 0, 0.1)
    mirrored = replace(TRAIN, rating=np.where(held, 20 - TRAIN.rating, TRAIN.rating))
    honest = fitted("bayes").model.predict(TRAIN.user[held], TRAIN.item[held])
    assert fit(mirrored, Options(max_iter=60)).metrics["rmse"] == pytest.approx(error(honest, mirrored[held]), rel=0.04)


@pytest.mark.parametrize("timed", [False, True])
def test_intervals_cover_nine_in_ten_and_widen_for_erratic_users(timed):
    rng = np.random.default_rng(0)
    train, test = (
        replace(part, rating=np.rint(2 * part.rating + (part.user % 4 == 0) * rng.laplace(0, 2, len(part))))
        for part in generate(users=1200)
    )
    model = fit(replace(train, time=rng.random(len(train)) if timed else None), Options(max_iter=120)).model
    low, high = model.interval(test.user, test.item)
    assert 0.88 <= np.mean((low <= test.rating) & (test.rating <= high)) <= 0.92
    assert (high - low)[test.user % 4 == 0].mean() > 1.5 * (high - low)[test.user % 4 > 0].mean()
    low, high = model.interval(np.array([1, -1]), np.array([0, 0]))
    assert high[1] - low[1] > high[0] - low[0]


def test_bayes_learns_from_who_rated_what():
    rng = np.random.default_rng(0)
    generous, first_half = np.arange(600)[:, None] % 2 == 0, np.arange(40) < 20
    rated = rng.random((600, 40)) < np.where(generous == first_half, 0.3, 0.02)
    items = fit(ratings_of(rated * rng.normal(8 + 2 * generous, 1, rated.shape)), Options(max_iter=90)).model.items
    unrated = np.full(6, np.nan)
    high, low = (unclipped(items, items.fold_in(np.arange(at, at + 6), unrated)).mean() for at in (0, 20))
    assert high - low > 1


@each_solver
def test_the_stored_item_side_folds_new_users_in_about_as_well_as_a_refit(solver):
    model = fit(TRAIN[TRAIN.user >= NEWCOMERS], Options(solver)).model
    items, test = from_state(ItemSide, to_state(model.items)), TEST[TEST.user < NEWCOMERS]
    predicted = np.empty(len(test))
    for user in range(NEWCOMERS):
        history, asked = TRAIN[TRAIN.user == user], test.user == user
        predicted[asked] = items.predict(items.fold_in(history.item, history.rating), test.item[asked])
    assert error(predicted, test) < 1.05 * model_error(fitted(solver).model, test)


@each_solver
def test_a_history_adds_to_what_is_known_of_a_user(solver):
    model, item = fitted(solver).model, np.array([5])
    np.testing.assert_array_equal(model.fold_in(np.array([-1]), np.array([3.0]), user=0), model.vectors[0])
    before = model.predict(np.array([0]), item)
    moved = model.items.predict(model.fold_in(item, before + 2, user=0), item) - before
    assert 0.02 < moved < 1


@each_solver
def test_a_stored_model_is_small_and_answers_the_same(solver):
    model = fit(TRAIN, Options(solver, factors=16, max_iter=9)).model
    stored = pickle.dumps(to_state(model))
    assert len(stored) < 5 * 4 * 16 * (TRAIN.users + TRAIN.items)
    loaded = from_state(RatingModel, pickle.loads(stored))
    np.testing.assert_array_equal(loaded.matrix(), model.matrix())
    np.testing.assert_array_equal(loaded.interval(TEST.user, TEST.item), model.interval(TEST.user, TEST.item))
    assert len(loaded.curve.series["training"][0]) > 3


@each_solver
def test_the_seed_changes_the_model_and_the_thread_count_does_not(solver):
    ratings, threads, stored = generate(users=3000, items=300)[0], thread_count(), []
    try:
        for count, seed in (1, 0), (3, 0), (3, 1):
            use_threads(count)
            penalty = None if solver == "bayes" else 0.1
            model = fit(ratings, Options(solver, 4, 4, regularization=penalty, seed=seed)).model
            stored.append(pickle.dumps(to_state(model)))
    finally:
        use_threads(threads)
    assert stored[0] == stored[1] != stored[2]
