"""The solvers that minimize a penalized squared error: stochastic gradient descent and alternating least squares."""

from typing import Any, ClassVar

import numpy as np

from recserve.families.lfm.rating import kernels
from recserve.families.lfm.rating.inputs import Ratings, Scale
from recserve.families.lfm.rating.model import ItemSide, Prior, RatingModel, information
from recserve.families.lfm.rating.sides import Side, group_both_ways, random_vectors
from recserve.families.lfm.rating.validation import learning_curve
from recserve.kernels.pool import map_blocks
from recserve.kernels.progress import Progress

START_DEVIATION = 0.05
CELL_RATINGS = 8192
MOST_STRIPES = 32
MOST_BIAS_PENALTY = 3.0
"""Biases are worth learning from a few ratings even where factors are not."""
LEAST_PENALTY = 1e-6
"""Keeps a row with fewer ratings than factors determined when `regularization` is 0."""
COST_BLOCK = 100_000


class Descent:
    """A fit in progress. `params` has every parameter of the solver."""

    patience: ClassVar[int]
    """How many iterations without a better validation score end a trial."""
    users: np.ndarray
    items: np.ndarray

    def __init__(self, ratings: Ratings, params: dict[str, Any], scale: Scale) -> None:
        self.params, self.scale = params, scale
        self.user_counts = np.bincount(ratings.user, minlength=ratings.users + 1)
        self.item_counts = np.bincount(ratings.item, minlength=ratings.items + 1)
        self.squares = np.inf

    def step(self, progress: Progress) -> None:
        """Make one pass over the ratings, and set `squares` to their sum of squared errors."""
        raise NotImplementedError

    def cost(self) -> float:
        raise NotImplementedError

    def converged(self) -> bool:
        raise NotImplementedError

    def prior(self) -> Prior:
        """The prior of a new user's vector, if a rating's error has variance 1."""
        raise NotImplementedError

    def fill_unrated(self) -> None:
        """Give the rows without ratings, which nothing trains, the vector of an average row."""
        for vectors, counts in (self.users, self.user_counts), (self.items, self.item_counts):
            vectors[counts == 0] = (counts > 0).astype(np.float32) @ vectors / np.count_nonzero(counts)

    def model(self) -> RatingModel:
        self.fill_unrated()
        weights = np.ones(len(self.items), np.float32)
        return RatingModel(
            items=ItemSide(self.scale, self.items, weights, self.prior()),
            vectors=self.users,
            evidence=self.user_counts.astype(np.float32),
            information=information(self.items, weights, self.item_counts),
            biased=self.params["biases"],
            curve=learning_curve({}),
        )


class Sgd(Descent):
    """Minimizes the sum over ratings of  e² + regularization (|p|² + |q|²).

    With biases, it is stratified SGD (Gemulla et al. 2011): users and items are cut into stripes. The cells on a
    diagonal of that grid share no user and no item, so they run in parallel with the result that one thread would
    give. Without biases, it is the textbook algorithm.
    """

    patience = 8

    def __init__(self, ratings: Ratings, params: dict[str, Any], scale: Scale, rng: np.random.Generator) -> None:
        super().__init__(ratings, params, scale)
        sizes, factors = (ratings.users + 1, ratings.items + 1), params["factors"]
        self.user, self.item, self.target = ratings.user, ratings.item, scale.standardize(ratings.rating)
        self.stripes, self.starts = 1, np.array([0, len(ratings)])
        if params["biases"]:
            self.users, self.items = (random_vectors(rng, rows, factors, START_DEVIATION) for rows in sizes)
            self._shuffle_into_cells(rng)
        else:
            self.users, self.items = (rng.random((rows, 1 + factors), np.float32) for rows in sizes)
            self.users[:, 0] = self.items[:, 0] = 0

    def _shuffle_into_cells(self, rng: np.random.Generator) -> None:
        total = len(self.target)
        # A power of two divides evenly among the usual numbers of cores.
        self.stripes = stripes = min(2 ** int(np.log2(max(total / CELL_RATINGS, 1)) / 2), MOST_STRIPES)
        user_stripe, item_stripe = (
            ((np.cumsum(counts) - counts) * stripes // total).astype(np.int32)
            for counts in (self.user_counts, self.item_counts)
        )
        cells = user_stripe[self.user] * stripes + item_stripe[self.item]
        self.starts = kernels.group_starts(cells, stripes**2)
        order = kernels.grouped(np.arange(total, dtype=np.int32), cells, self.starts)
        for cell in np.split(order, self.starts[1:-1]):
            rng.shuffle(cell)
        self.user, self.item, self.target = self.user[order], self.item[order], self.target[order]

    def step(self, progress: Progress) -> None:
        self.squares = 0.0
        for shift in range(self.stripes):
            part = progress.part(shift / self.stripes, (shift + 1) / self.stripes)
            self.squares += sum(self._descend_diagonal(shift, part))

    def _descend_diagonal(self, shift: int, progress: Progress) -> list[float]:
        settings = float(self.params["learning_rate"]), float(self.params["regularization"]), self.params["biases"]

        def work(stripe: int, _: int) -> float:
            cell = stripe * self.stripes + (stripe + shift) % self.stripes
            at = slice(self.starts[cell], self.starts[cell + 1])
            return kernels.descend(self.user[at], self.item[at], self.target[at], self.users, self.items, *settings)

        return map_blocks(work, self.stripes, 1, progress)

    def cost(self) -> float:
        def squares(start: int, stop: int) -> float:
            errors = kernels.predict_pairs(self.users, self.items, self.user[start:stop], self.item[start:stop])
            errors -= self.target[start:stop]
            return float(errors @ errors)

        sizes = self.user_counts @ _squared(self.users, "r") + self.item_counts @ _squared(self.items, "r")
        return sum(map_blocks(squares, len(self.target), COST_BLOCK)) + self.params["regularization"] * float(sizes)

    def converged(self) -> bool:
        # The errors met during a pass are close to those after it, which saves computing the cost every time.
        tolerance = self.params["tolerance"]
        return (
            tolerance > 0
            and (len(self.target) < COST_BLOCK or self.squares < 2 * tolerance)
            and self.cost() < tolerance
        )

    def prior(self) -> Prior:
        """New users are expected to be like the fitted ones."""
        centre = self.users[-1].copy()
        offsets = (self.users[self.user_counts > 0] - centre).astype(np.float64)
        noise = max(self.squares / len(self.target), 0.01 * float(self.target.var()), LEAST_PENALTY)
        return Prior(centre, offsets.T @ offsets / len(offsets) / noise)


class Als(Descent):
    """Minimizes  Σ e² + regularization (|P|² + |Q|²), with each side's least squares solved by coordinate descent."""

    patience = 3

    def __init__(self, ratings: Ratings, params: dict[str, Any], scale: Scale, rng: np.random.Generator) -> None:
        super().__init__(ratings, params, scale)
        self.penalties = np.full(1 + params["factors"], max(params["regularization"], LEAST_PENALTY), np.float32)
        self.penalties[0] = min(self.penalties[0], MOST_BIAS_PENALTY)
        self.first = int(not params["biases"])
        self.sides = []
        for groups in group_both_ways(scale.standardized(ratings)):
            vectors = random_vectors(rng, len(groups.counts), params["factors"], START_DEVIATION)
            weights = np.ones(len(vectors), np.float32)
            self.sides.append(Side(groups, vectors, np.zeros_like(vectors), self.penalties, weights, self.first))
        self.users, self.items = (side.vectors for side in self.sides)
        self.last_cost = np.inf

    def step(self, progress: Progress) -> None:
        def no_noise(block: int, rows: int) -> np.ndarray:
            return np.zeros((rows, len(self.penalties)), np.float32)

        users, items = self.sides
        users.update(items, progress.part(0, 0.5), no_noise)
        self.squares = float(items.update(users, progress.part(0.5, 1), no_noise).sum(dtype=np.float64))

    def cost(self) -> float:
        rated = self.users[self.user_counts > 0], self.items[self.item_counts > 0]
        return self.squares + sum(float(self.penalties @ _squared(vectors, "k")) for vectors in rated)

    def converged(self) -> bool:
        before, self.last_cost = self.last_cost, self.cost()
        return abs(before - self.last_cost) < self.params["tolerance"] * self.last_cost

    def prior(self) -> Prior:
        """The penalty itself, so that folding a user in solves the fit's own least squares."""
        variances = 1 / self.penalties.astype(np.float64)
        variances[: self.first] = 0
        centre = np.zeros_like(self.users[-1]) if self.params["biases"] else self.users[-1].copy()
        return Prior(centre, np.diag(variances))


def _squared(vectors: np.ndarray, keep: str) -> np.ndarray:
    """Sums of squares by row ("r") or by coordinate ("k")."""
    return np.einsum(f"rk,rk->{keep}", vectors, vectors, dtype=np.float64)
