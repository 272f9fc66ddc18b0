"""The `bayes` solver: average a Gibbs chain's samples into one set of factors, with calibrated intervals."""

from dataclasses import replace

import numpy as np

from recserve.evaluation.rows import rmse
from recserve.families.lfm.rating.gibbs import Chain, SampledSide
from recserve.families.lfm.rating.inputs import Options, Ratings, Scale
from recserve.families.lfm.rating.kernels import predict_pairs
from recserve.families.lfm.rating.model import Hints, ItemSide, Prior, RatingModel, Uncertainty, information
from recserve.families.lfm.rating.sides import group_both_ways
from recserve.families.lfm.rating.validation import SolverResult, baseline_predictions, learning_curve, split, validate
from recserve.kernels.progress import Progress

COVERAGE = 0.9
NORMAL_QUANTILE = 1.645
NORMAL_WEIGHT = 100
"""The normal quantile counts as this many held-out ratings, which steadies intervals on small data."""
CURVE_POINTS, CURVE_RATINGS = 24, 2000


class PosteriorMean:
    """The mean of a chain's samples. Factors are free to rotate, so each sample is first rotated to match the mean."""

    def __init__(self, chain: Chain, scale: Scale) -> None:
        self.chain, self.scale = chain, scale
        self.count = 0
        self.sums: dict[str, np.ndarray] = {}

    def add(self) -> None:
        users, items = self.chain.users, self.chain.items
        rotation = self._rotation()
        sample = {
            "users": users.vectors @ rotation,
            "items": items.vectors @ rotation,
            "hints": users.hints @ rotation,
            "user_centre": users.centre @ rotation,
            "user_covariance": (rotation.T * _variances(users)) @ rotation,
            "item_covariance": (rotation.T * _variances(items)) @ rotation,
            "user_noise": 1 / users.weights,
            "item_noise": 1 / items.weights,
        }
        for name, value in sample.items():
            self.sums[name] = np.add(value, self.sums.get(name, 0), out=value)
        self.count += 1

    def _rotation(self) -> np.ndarray:
        """The orthogonal Procrustes rotation from the current sample to the mean so far."""
        rotation = np.eye(len(self.chain.users.centre), dtype=np.float32)
        if self.count:
            overlap = sum(
                (side.vectors * side.groups.counts.astype(np.float32)[:, None]).T @ self.sums[name]
                for name, side in (("users", self.chain.users), ("items", self.chain.items))
            )
            left, _, right = np.linalg.svd(np.asarray(overlap)[1:, 1:])
            rotation[1:, 1:] = left @ right
        return rotation

    def error(self, ratings: Ratings) -> float:
        """The RMSE of the mean so far."""
        users, items = self.sums["users"][ratings.user] / self.count, self.sums["items"][ratings.item] / self.count
        rows = np.arange(len(ratings), dtype=np.int32)
        return rmse(self.scale.clip(self.scale.restore(predict_pairs(users, items, rows, rows))), ratings.rating)

    def model(self) -> RatingModel:
        mean = {name: total / self.count for name, total in self.sums.items()}
        user_counts, item_counts = self.chain.users.groups.counts, self.chain.items.groups.counts
        users, items, user_noise, item_noise = (mean[name] for name in ("users", "items", "user_noise", "item_noise"))
        users[user_counts == 0], items[item_counts == 0] = (
            _unrated_vector(users, user_counts),
            _unrated_vector(items, item_counts),
        )
        usual_noise = np.float32(np.average(user_noise, weights=user_counts))
        user_noise[user_counts == 0], item_noise[item_counts == 0] = usual_noise, 1

        per_item = information(items, 1 / item_noise, item_counts)
        per_user = information(users, 1 / user_noise, user_counts)
        user_doubt = _added_variance(mean["user_covariance"], per_item, user_counts / user_noise)
        item_doubt = _added_variance(mean["item_covariance"], per_user, item_counts / item_noise) * usual_noise
        activity = (item_counts / item_counts.sum()).astype(np.float32) @ mean["hints"]
        lengths = np.quantile(user_counts[user_counts > 0], [0.05, 0.999]).tolist()
        hints = Hints(mean["user_centre"], activity, mean["hints"] - activity, *lengths)
        prior = Prior(users[-1].copy(), mean["user_covariance"].astype(np.float64), hints)
        return RatingModel(
            items=ItemSide(self.scale, items, 1 / (usual_noise * item_noise + item_doubt), prior),
            vectors=users,
            evidence=(user_counts * usual_noise / user_noise).astype(np.float32),
            information=per_item / usual_noise,
            biased=self.chain.users.first == 0,
            curve=learning_curve({}),
            spread=Uncertainty(user_noise, item_noise, user_doubt, item_doubt, NORMAL_QUANTILE),
        )


def _unrated_vector(vectors: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The vector of a row without ratings, which is most like the rows that have few."""
    weights = (counts > 0) / np.maximum(counts, 1)
    return (weights / weights.sum()).astype(np.float32) @ vectors


def _variances(side: SampledSide) -> np.ndarray:
    variances = 1 / side.precision
    variances[: side.first] = 0
    return variances


def _added_variance(covariance: np.ndarray, per_rating: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """What an uncertain vector adds to a prediction's variance:  trace((C⁻¹ + evidence G)⁻¹ G)."""
    spectrum = np.maximum(np.linalg.eigvals(covariance @ per_rating).real, 0)
    return np.asarray(sum(value / (1 + evidence * value) for value in spectrum), np.float32)


class Calibration:
    """A model's errors on held-out ratings, beside the standard deviations that it expected of them."""

    def __init__(self, model: RatingModel, held_out: list[Ratings]) -> None:
        self.user = np.concatenate([part.user for part in held_out])
        self.item = np.concatenate([part.item for part in held_out])
        errors = np.abs(model.predict(self.user, self.item) - np.concatenate([part.rating for part in held_out]))
        deviations = self._deviations(model)
        reach = np.quantile(errors / model.items.scale.unit / deviations, COVERAGE)
        self.half_width = float(reach * deviations.mean())

    def apply(self, model: RatingModel) -> RatingModel:
        """Make a later model's intervals as wide, on average, as they had to be to cover those ratings."""
        assert model.spread is not None
        measured = self.half_width / self._deviations(model).mean()
        reach = float(np.average([measured, NORMAL_QUANTILE], weights=[len(self.user), NORMAL_WEIGHT]))
        return replace(model, spread=replace(model.spread, reach=reach))

    def _deviations(self, model: RatingModel) -> np.ndarray:
        assert model.spread is not None
        return model.spread.deviation(self.user, self.item)


def _hold_out(ratings: Ratings, seed: int) -> tuple[Ratings, list[Ratings]]:
    """The ratings for the burn-in, and those held out, of which the first part validates.

    A user's next ratings are harder to predict than gaps in their past, and the intervals must hold for both.
    """
    if ratings.time is None:
        train, held_out = split(ratings, seed)
        return train, [held_out] if held_out else []
    train, latest = split(ratings, seed, 0.05)
    train, earlier = split(replace(train, time=None), seed, 0.05 if latest else 0.1)
    return train, [part for part in (latest, earlier) if part]


def default_factors(ratings: int) -> int:
    """Unused factors shrink away by themselves, so this only has to be enough."""
    return 16 if ratings < 500_000 else 32


def default_sweeps(ratings: int) -> int:
    """More ratings pin the factors down better, and leave less to average."""
    return int(np.clip(240 * (100_000 / ratings) ** 0.3, 60, 240))


def solve(ratings: Ratings, options: Options, progress: Progress) -> SolverResult:
    """The first third of the sweeps, which is the burn-in, runs without the validation ratings."""
    factors = options.factors or default_factors(len(ratings))
    sweeps = options.max_iter or default_sweeps(len(ratings))
    biases = options.biases is not False
    progress.need(32 * len(ratings) + 40 * (ratings.users + ratings.items) * (1 + factors), "sampling the factors")
    rng, scale = np.random.default_rng(options.seed), Scale.of(ratings.rating, centred=biases)
    burn_in = sweeps // 3
    train, held_out = _hold_out(ratings, options.seed) if burn_in else (ratings, [])
    progress.advance(0)
    baselines = baseline_predictions(train, held_out[0]) if held_out else []
    plotted = {
        name: rows[np.arange(0, len(rows), 1 + len(rows) // CURVE_RATINGS)]
        for name, rows in zip(("training", "validation"), (train, *held_out), strict=False)
    }
    curves: dict[str, dict[int, float]] = {name: {} for name in plotted}
    # `train` is a copy of nearly all ratings, so each of its arrays goes as soon as it has been used.
    train = scale.standardized(train)
    groups = group_both_ways(train)
    del train
    chain = Chain(groups, factors, biases, rng)
    del groups

    def run(start: int, first_kept: int, stop: int, stage: str) -> PosteriorMean:
        average = PosteriorMean(chain, scale)
        for sweep in range(start, stop):
            chain.sweep(progress.part(sweep / sweeps, (sweep + 1) / sweeps, stage))
            if sweep >= first_kept:
                average.add()
            if sweep >= first_kept and (stop - 1 - sweep) % (1 + sweeps // CURVE_POINTS) == 0:
                for name, rows in plotted.items():
                    curves[name][sweep + 1] = average.error(rows)
        return average

    average, metrics = run(0, burn_in // 3, burn_in, "validating"), {}
    if held_out:
        model = average.model()
        calibration = Calibration(model, held_out)
        metrics = validate(model.predict(held_out[0].user, held_out[0].item), baselines, held_out[0], tuned=False)
        del plotted["validation"], model, average
        progress.advance(burn_in / sweeps)
        chain.load(lambda: group_both_ways(scale.standardized(ratings)))
    model = run(burn_in, burn_in, sweeps, "sampling").model()
    if held_out:
        model = calibration.apply(model)
    params = {"solver": "bayes", "factors": factors, "max_iter": sweeps, "biases": biases}
    return SolverResult(replace(model, curve=learning_curve(curves)), params, metrics)
