"""What the pages of one list are made from."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recserve.recommender.merchandising.exploration import Trials, Votes
from recserve.recommender.ranking.scorer import Scorer
from recserve.recommender.rules.allowed import Allowed
from recserve.recommender.rules.request_rules import Rules
from recserve.recommender.state.catalogue import Catalogue


class Context(NamedTuple):
    catalogue: Catalogue
    rules: Rules
    scorer: Scorer
    allowed: Allowed
    """With the items of earlier pages."""
    pinnable: Allowed
    """The same, and in a search also the items that do not match."""
    likeness: Callable[[np.ndarray], np.ndarray]
    votes: Votes
    trials: Trials
    seed: int
    """Of the user, if there is one."""
    visitor: int | None
    """Tells this visitor and subject from others. None for someone of whom nothing is known."""
    day: int
    leeway: float
    """The most by which diversity or rotation may change a score."""
