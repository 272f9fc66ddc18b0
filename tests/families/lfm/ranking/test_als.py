from dataclasses import replace

import numpy as np
import pytest

from recserve.errors import TooLarge
from recserve.families.lfm.ranking.als import AlsSettings, Problem
from recserve.kernels import pool
from recserve.kernels.progress import Progress
from tests.families.lfm.shops import purchases

SETTINGS = AlsSettings(factors=6, regularization=3, confidence=5, emphasis=0.5, max_iter=150)


@pytest.fixture(scope="module")
def strengths():
    matrix = purchases(90, 60)
    matrix.data = np.random.default_rng(0).choice([0, 0.5, 1, 3], matrix.nnz).astype(np.float32)
    return matrix


class Twin:
    """The same loss on dense arrays, with exact solves."""

    def __init__(self, strengths, settings):
        stored = np.zeros(strengths.shape)
        stored[strengths.tocoo().coords] = 1
        by_user = np.maximum(stored.sum(1), 1) ** -settings.activity_damping
        by_item = np.maximum(stored.sum(0), 1) ** settings.frequency_scaling
        self.weights = 1 + settings.confidence * stored * by_user[:, None] / (by_user @ stored.sum(1) / stored.sum())
        self.targets = strengths.toarray().astype(float) ** settings.emphasis
        self.user_ridge = np.full(len(stored), settings.regularization)
        self.item_ridge = settings.regularization * by_item / (by_item @ stored.sum(0) / stored.sum())

    def users(self, y):
        return self._solve(self.weights, self.targets, self.user_ridge, y)

    def items(self, x):
        return self._solve(self.weights.T, self.targets.T, self.item_ridge, x)

    def loss(self, x, y):
        penalty = self.user_ridge @ (x * x).sum(1) + self.item_ridge @ (y * y).sum(1)
        return ((self.weights * (x @ y.T - self.targets) ** 2).sum() + penalty) / (self.weights * self.targets**2).sum()

    @staticmethod
    def _solve(weights, targets, ridges, fixed):
        systems = (fixed.T * weights[:, None]) @ fixed + ridges[:, None, None] * np.eye(fixed.shape[1])
        return np.linalg.solve(systems, ((weights * targets) @ fixed)[..., None])[..., 0]


@pytest.mark.parametrize("factors", [6, 64, 70])
def test_the_fit_ends_where_exact_solves_would_stay(strengths, factors):
    settings = replace(SETTINGS, factors=factors)
    fitted, twin = Problem(strengths).fit(settings, 0), Twin(strengths, settings)
    x, y = fitted.users, fitted.items.vectors
    assert x.shape == (90, factors)
    assert abs(x).max() > 0.3
    assert x == pytest.approx(twin.users(y), abs=2e-3)
    assert y == pytest.approx(twin.items(x), abs=5e-3)
    assert fitted.losses[-1] == pytest.approx(twin.loss(x, y), rel=1e-4)
    assert np.all(np.diff(fitted.losses) < 1e-4)


def test_fold_in_is_the_exact_solve_alone_and_in_bulk(strengths):
    side = Problem(strengths).fit(replace(SETTINGS, factors=20, max_iter=3), 0).items
    many = side.fold_in_many(strengths)
    assert many == pytest.approx(Twin(strengths, SETTINGS).users(side.vectors), abs=1e-4)
    row = strengths[[7]]
    assert np.array_equal(side.fold_in(row.indices, row.data), many[7])
    shares = side.shares(row.indices, row.data, np.arange(60))
    assert shares.sum(axis=1) == pytest.approx(side.vectors @ many[7], abs=1e-4)
    assert not side.fold_in(np.empty(0, np.int32)).any()


def test_tolerance_stops_the_fit_early(strengths):
    assert 2 < len(Problem(strengths).fit(replace(SETTINGS, tolerance=0.01), 0).losses) < 20


@pytest.mark.parametrize("regularization", [0, 1e9])
@pytest.mark.parametrize("confidence", [0, 1e6])
@pytest.mark.parametrize("factors", [1, 100])
def test_extreme_settings_give_finite_factors(strengths, regularization, confidence, factors):
    fitted = Problem(strengths).fit(AlsSettings(factors, regularization, confidence, 4, 2, 2, max_iter=40), 0)
    arrays = fitted.users, fitted.items.vectors, fitted.losses, fitted.items.fold_in_many(strengths)
    assert all(np.isfinite(array).all() for array in arrays)


def test_threads_change_no_bit():
    problem, fits = Problem(purchases(12_000, 3000)), []
    try:
        for threads in 1, 3:
            pool.use_threads(threads)
            fits.append(problem.fit(AlsSettings(max_iter=2), 0))
    finally:
        pool.use_threads()
    assert np.array_equal(fits[0].users, fits[1].users)
    assert np.array_equal(fits[0].items.vectors, fits[1].items.vectors)


def test_factors_that_would_not_fit_in_memory_are_refused(strengths):
    with pytest.raises(TooLarge, match="factors"):
        Problem(strengths).fit(AlsSettings(factors=1024), 0, Progress(memory=100_000))
