"""The Gibbs sampler of the `bayes` solver: Bayesian matrix factorization (Salakhutdinov and Mnih 2008).

    rating  ~ N(b_u + b_i + p_u·q_i,  1 / (w_u w_i))
    (b, p)_u ~ N(centre + Σ hints[j] / √n  over the n items j that u rated,  1 / precision)

A hint is a vector of implicit feedback: what rating item j at all says about a user. Items have the same prior, with
a hint for each user who rated them. Weights, hints, centres and precisions are all sampled too.
"""

from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from recserve.families.lfm.rating import kernels
from recserve.families.lfm.rating.sides import Groups, Side, on_both_sides, random_vectors
from recserve.kernels.progress import Progress

RELAXATION = 1.6
"""Over-relaxation: stepping past each conditional mean, with less noise, keeps the distribution and mixes faster."""
VARIANCE = 0.05
"""Where the variances of biases, hints and 16 factors start. It also counts as two observations in their priors."""
USER_FREEDOM, ITEM_FREEDOM = 10.0, 30.0
"""Degrees of freedom: with this many ratings, a row's own errors decide half of its weight."""


@cache
def _noise_table() -> np.ndarray:
    """Normal numbers with exactly the mean and variance that `RELAXATION` needs.

    Picking one by 16 random bits is several times quicker than drawing it.
    """
    half = np.random.default_rng(0).standard_normal(2**15)
    half *= np.sqrt(RELAXATION * (2 - RELAXATION) / np.mean(half**2))
    return np.concatenate([half, -half]).astype(np.float32)


class SampledSide(Side):
    """A side with its learned prior."""

    def __init__(
        self, groups: Groups, others: int, factors: int, biases: bool, freedom: float, rng: np.random.Generator
    ) -> None:
        rows, width = len(groups.counts), 1 + factors
        # More factors each start smaller, so that the variance of p·q does not depend on their number.
        self.usual_variance = np.full(width, VARIANCE * (16 / factors) ** 0.5, np.float32)
        self.usual_variance[0] = VARIANCE
        vectors = random_vectors(rng, rows, factors, self.usual_variance[1] ** 0.5)
        precision = 1 / self.usual_variance
        super().__init__(groups, vectors, np.zeros_like(vectors), precision, np.ones(rows, np.float32), int(not biases))
        self.rng, self.freedom = rng, freedom
        self.centre = np.zeros(width, np.float32)
        self.hints = np.zeros((others, width), np.float32)
        self.hint_precision = 1 / self.usual_variance
        self.level = 1.0
        self.load(groups)

    def load(self, groups: Groups) -> None:
        """Continue from the current sample with other ratings."""
        self.groups = groups
        self.share = (np.maximum(groups.counts, 1) ** -0.5).astype(np.float32)
        self.streams = self.rng.spawn(len(groups.edges) - 1)
        if self.hints.any():
            sums = np.concatenate([self._sum_hints(start, stop) for start, stop in pairwise(groups.edges)])
            self.expected = self.centre + self.share[:, None] * sums

    def _sum_hints(self, start: int, stop: int) -> np.ndarray:
        """For each of these rows, the sum of the hints of the other side's rows with which it shares a rating."""
        starts = self.groups.starts[start : stop + 1]
        others = self.groups.other[starts[0] : starts[-1]]
        entries = np.ones(len(others), np.float32), others, starts - starts[0]
        return csr_array(entries, shape=(stop - start, len(self.hints))) @ self.hints

    def draw_vectors(self, other: Side, progress: Progress) -> np.ndarray:
        return self.update(other, progress, lambda block, rows: self._noise(self.streams[block], rows), RELAXATION)

    def draw_weights(self, squares: np.ndarray, learn_level: bool) -> None:
        """Weight r is `level` times a Gamma(freedom / 2, freedom / 2) variable."""
        shape = ((self.freedom + self.groups.counts) / 2).astype(np.float32)
        relative = self.rng.standard_gamma(shape, dtype=np.float32) * 2 / (self.freedom + self.level * squares)
        if learn_level:
            self.level = self.rng.gamma(1 + len(self.groups.other) / 2) / (0.5 + float(relative @ squares) / 2)
        self.weights = relative * np.float32(self.level)

    def draw_prior(self, other: Groups, progress: Progress) -> None:
        deviation = self.vectors - self.expected
        # The blocks share `deviation`, so they run one after another. They exist so that the fit can be cancelled.
        for start, stop in pairwise(other.edges):
            progress.advance(0)
            kernels.update_hints(
                other.starts[start : stop + 1],
                other.other,
                self.share,
                deviation,
                self.precision,
                self.hints[start:stop],
                self.hint_precision,
                self._noise(self.rng, stop - start),
                RELAXATION,
            )
        rows = len(deviation)
        # The centre has a standard normal prior.
        certainty = rows * self.precision + 1
        shift = (self.precision * (np.ones(rows, np.float32) @ deviation) - self.centre) / certainty
        shift += self.rng.standard_normal(len(shift), np.float32) / np.sqrt(certainty)
        shift[: self.first] = 0
        self.centre += shift
        deviation -= shift
        np.subtract(self.vectors, deviation, out=self.expected)
        self.precision = self._draw_precision(deviation)
        self.hint_precision = self._draw_precision(self.hints)

    def _draw_precision(self, values: np.ndarray) -> np.ndarray:
        rate = self.usual_variance + np.einsum("rk,rk->k", values, values) / 2
        return (self.rng.gamma(1 + len(values) / 2, size=len(rate)) / rate).astype(np.float32)

    def _noise(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        size = rows * len(self.centre)
        picks = rng.bit_generator.random_raw(size // 4 + 1).view(np.uint16)[:size]
        noise = _noise_table().take(picks, mode="wrap").reshape(rows, -1)
        noise[:, : self.first] = 0
        return noise


class Chain:
    """The current sample of both sides. A `sweep` draws every variable once."""

    def __init__(self, groups: list[Groups], factors: int, biases: bool, rng: np.random.Generator) -> None:
        by_user, by_item = groups
        user_rng, item_rng = rng.spawn(2)
        self.users = SampledSide(by_user, len(by_item.counts), factors, biases, USER_FREEDOM, user_rng)
        self.items = SampledSide(by_item, len(by_user.counts), factors, biases, ITEM_FREEDOM, item_rng)

    def load(self, regroup: Callable[[], list[Groups]]) -> None:
        """Continue with other ratings, which are grouped only after the current ones are freed."""
        del self.users.groups, self.items.groups
        for side, groups in zip((self.users, self.items), regroup(), strict=True):
            side.load(groups)

    def sweep(self, progress: Progress) -> None:
        users, items = self.users, self.items
        users.draw_weights(users.draw_vectors(items, progress.part(0, 0.4)), learn_level=True)
        items.draw_weights(items.draw_vectors(users, progress.part(0.4, 0.8)), learn_level=False)
        pairs, rest = ((users, items.groups), (items, users.groups)), progress.part(0.8, 1)
        on_both_sides(lambda side: SampledSide.draw_prior(*pairs[side], rest), len(users.groups.other))
