"""Compile the kernels of rotation and exploration before a request needs them."""

import numpy as np

from recserve.recommender.merchandising.exploration import Trials
from recserve.recommender.merchandising.kernels import distinct_allowed
from recserve.recommender.merchandising.rotation import rotated
from recserve.recommender.rules.allowed import Allowed
from recserve.recommender.rules.selections import Selection


def warm() -> None:
    scores, trials = np.zeros(2, np.float32), Trials()
    items = trials.pool(Allowed(Selection(np.ones(2, bool))), scores.take, None, 0)
    distinct_allowed(items, np.ones(2, bool))
    rotated(items, scores, 1.0, 0, 0, 1.0)
