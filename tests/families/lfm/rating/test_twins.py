"""Each solver beside a plain NumPy twin, or beside the exact posterior."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from recserve.families.lfm.rating import Options, Ratings, fit
from recserve.families.lfm.rating.descent import Sgd
from recserve.families.lfm.rating.gibbs import Chain
from recserve.families.lfm.rating.inputs import Scale
from recserve.families.lfm.rating.sides import group_both_ways
from recserve.families.lfm.rating.validation import BASELINE_DAMPING, damped_means
from recserve.kernels.progress import SILENT
from tests.families.lfm.rating.samples import TEXTBOOK, generate, ratings_of

TEXTBOOK_OPTIONS = Options("sgd", 5, 5000, learning_rate=0.0002, regularization=0.004, biases=False)


def textbook_cost(p, q, ratings, penalty):
    p, q = p[ratings.user], q[ratings.item]
    return np.sum(((p * q).sum(axis=1) - ratings.rating) ** 2) + penalty * (np.sum(p**2) + np.sum(q**2))


def test_textbook_sgd_follows_its_twin():
    ratings, rate, penalty = ratings_of(TEXTBOOK), 0.01, 0.05
    options = replace(TEXTBOOK_OPTIONS, max_iter=40, learning_rate=rate, regularization=penalty)
    start = fit(ratings, replace(options, max_iter=1, learning_rate=1e-20)).model
    p, q = start.factors("users"), start.factors("items")
    assert 0 <= min(p.min(), q.min()) < 0.2
    assert 0.8 < max(p.max(), q.max()) < 1
    for _ in range(40):
        for u, i, r in zip(ratings.user, ratings.item, ratings.rating, strict=True):
            e = p[u] @ q[i] - r
            p[u] -= rate * (2 * e * q[i] + 2 * penalty * p[u])
            q[i] -= rate * (2 * e * p[u] + 2 * penalty * q[i])
    fitted = fit(ratings, options)
    np.testing.assert_allclose(fitted.model.factors("users"), p, atol=1e-4)
    np.testing.assert_allclose(fitted.model.matrix(), p @ q.T, atol=1e-4)
    assert fitted.metrics["cost"] == pytest.approx(textbook_cost(p, q, ratings, penalty), rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_textbook_case_ends_in_its_range(seed):
    ratings = ratings_of(TEXTBOOK)
    fitted = fit(ratings, replace(TEXTBOOK_OPTIONS, seed=seed))
    assert 0.52 <= fitted.metrics["cost"] <= 1.33
    assert np.abs(fitted.model.predict(ratings.user, ratings.item) - ratings.rating).max() <= 0.64


def test_textbook_sgd_stops_at_the_first_cost_under_tolerance():
    options = replace(TEXTBOOK_OPTIONS, tolerance=20.0)
    stopped = fit(ratings_of(TEXTBOOK), options).metrics
    earlier = fit(ratings_of(TEXTBOOK), replace(options, max_iter=stopped["iterations"] - 1)).metrics
    assert stopped["cost"] < 20 <= earlier["cost"]


def test_striped_sgd_equals_one_serial_pass_over_every_rating():
    ratings, _ = generate(density=0.7)
    scale = Scale.of(ratings.rating, centred=True)
    params = {"factors": 3, "biases": True, "learning_rate": 0.01, "regularization": 0.1}
    solver = Sgd(ratings, params, scale, np.random.default_rng(0))
    x, y, stripes = solver.users.astype(float), solver.items.astype(float), solver.stripes
    assert stripes > 1
    assert sorted(zip(solver.user, solver.item, strict=True)) == sorted(zip(ratings.user, ratings.item, strict=True))
    for shift, stripe in np.ndindex(stripes, stripes):
        cell = stripe * stripes + (stripe + shift) % stripes
        for at in range(*solver.starts[cell : cell + 2]):
            p, q = x[solver.user[at]], y[solver.item[at]]
            e = p[0] + q[0] + p[1:] @ q[1:] - solver.target[at]
            p -= 0.02 * (e * np.array([1, *q[1:]]) + 0.1 * p)
            q -= 0.02 * (e * np.array([1, *p[1:]]) + 0.1 * q)
    solver.step(SILENT)
    np.testing.assert_allclose(solver.users, x, atol=1e-4)
    np.testing.assert_allclose(solver.items, y, atol=1e-4)


def test_als_ends_where_each_side_solves_its_ridge_regression():
    ratings, _ = generate(users=60, items=30, density=0.6)
    fitted = fit(ratings, Options("als", 3, 400, regularization=5.0, tolerance=0.0))
    model, penalty = fitted.model, np.diag([3.0, 5, 5, 5])
    target = (ratings.rating - ratings.rating.mean()) / ratings.rating.std()
    sides = [(model.vectors[:-1], ratings.user), (model.items.vectors[:-1], ratings.item)]
    for (own, key), (others, other) in sides, sides[::-1]:
        for row, vector in enumerate(own):
            rated = others[other[key == row]]
            design = np.column_stack([np.ones(len(rated)), rated[:, 1:]])
            exact = np.linalg.solve(design.T @ design + penalty, design.T @ (target[key == row] - rated[:, 0]))
            np.testing.assert_allclose(vector, exact, atol=1e-3)
    mine = ratings.user == 7
    np.testing.assert_allclose(model.fold_in(ratings.item[mine], ratings.rating[mine]), model.vectors[7], atol=1e-3)
    p, q = sides[0][0][ratings.user], sides[1][0][ratings.item]
    squares = np.sum((p[:, 0] + q[:, 0] + (p * q)[:, 1:].sum(axis=1) - target) ** 2)
    sizes = sum(np.sum(own**2 @ penalty) for own, _ in sides)
    assert fitted.metrics["cost"] == pytest.approx(squares + sizes, rel=1e-4)


@pytest.fixture
def chain():
    ratings = ratings_of(TEXTBOOK)
    groups = group_both_ways(replace(ratings, rating=np.float32(ratings.rating - 3)))
    chain = Chain(groups, 2, True, np.random.default_rng(0))
    for _ in range(5):
        chain.sweep(SILENT)
    return chain


def assert_drawn_from(draws, precision, pull):
    """Whitened by the exact normal distribution, the draws are standard."""
    white = (np.array(draws) - np.linalg.solve(precision, pull)) @ np.linalg.cholesky(precision)
    np.testing.assert_allclose(white.mean(axis=0), 0, atol=0.08)
    np.testing.assert_allclose(np.cov(white.T), np.eye(len(pull)), atol=0.12)


def test_vectors_are_drawn_from_their_exact_posterior(chain):
    users, items, rated = chain.users, chain.items, np.flatnonzero(TEXTBOOK[5])
    users.weights[5] = 20
    draws = []
    for _ in range(4000):
        users.draw_vectors(items, SILENT)
        draws.append(users.vectors[5].copy())
    design = np.column_stack([np.ones(len(rated)), items.vectors[rated, 1:]])
    weighted = design.T * items.weights[rated] * 20
    target = np.array(TEXTBOOK[5])[rated] - 3 - items.vectors[rated, 0]
    precision = weighted @ design + np.diag(users.precision)
    assert_drawn_from(draws, precision, weighted @ target + users.precision * users.expected[5])


def test_hints_and_centre_are_drawn_from_their_exact_posterior(chain):
    users, draws = chain.users, []
    users.vectors[:] = np.random.default_rng(1).normal(size=users.vectors.shape)
    for _ in range(6000):
        users.precision[:], users.hint_precision[:] = 2, 3
        users.draw_prior(chain.items.groups, SILENT)
        draws.append([users.centre[1], *users.hints[:, 1]])
    rated = np.pad(np.array(TEXTBOOK) > 0, (0, 1))
    design = np.column_stack([np.ones(7), rated / np.sqrt(np.maximum(rated.sum(axis=1, keepdims=True), 1))])
    assert_drawn_from(draws, 2 * design.T @ design + np.diag([1] + [3] * 6), 2 * design.T @ users.vectors[:, 1])
    np.testing.assert_allclose(users.expected[:, 1], design @ draws[-1], atol=1e-3)


@pytest.fixture(scope="module")
def many():
    """Enough ratings for several blocks, in no order."""
    random = np.random.default_rng(0)
    user, item = np.divmod(random.choice(2000 * 300, 150_000, replace=False).astype(np.int32), 300)
    return Ratings(user, item, random.integers(1, 4, len(user)) + user % 2 + item % 3 / 2, 2000, 300)


def test_the_baseline_is_the_damped_means_of_items_and_then_users(many):
    left, expected = pd.Series(many.rating - many.rating.mean()), many.rating.mean()
    for key in many.item, many.user:
        offsets = left.groupby(key).transform("sum") / (left.groupby(key).transform("size") + BASELINE_DAMPING)
        left, expected = left - offsets, expected + offsets
    np.testing.assert_allclose(damped_means(many, many), expected)


@pytest.mark.parametrize("by_user", [False, True])
def test_a_chain_expects_the_sum_of_the_hints_of_the_ratings_it_loads(many, by_user):
    ratings = replace(many, rating=np.float32(many.rating))[np.argsort(many.user) if by_user else slice(None)]
    chain = Chain(group_both_ways(ratings[:1000]), 2, True, np.random.default_rng(0))
    chain.sweep(SILENT)
    chain.load(lambda: group_both_ways(ratings))
    rated = np.zeros((many.users + 1, many.items + 1))
    rated[many.user, many.item] = 1
    for side, own in (chain.users, rated), (chain.items, rated.T):
        shares = np.maximum(own.sum(axis=1, keepdims=True), 1) ** -0.5
        np.testing.assert_allclose(side.expected, side.centre + shares * (own @ side.hints), atol=1e-4)
