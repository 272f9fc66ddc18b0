"""Predict ratings from latent factors: by Gibbs sampling, alternating least squares or stochastic gradient descent.

`fitting.fit` picks the solver: `bayes` drives the sampler in `gibbs`, and `tuning` drives the two in `descent`.
"""

from recserve.families.lfm.rating.fitting import RatingFit, clip_outliers, fit, warm
from recserve.families.lfm.rating.inputs import Options, Ratings
from recserve.families.lfm.rating.model import ItemSide, RatingModel

__all__ = ["ItemSide", "Options", "RatingFit", "RatingModel", "Ratings", "clip_outliers", "fit", "warm"]
