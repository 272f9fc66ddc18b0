"""What a fit of the recommender learns. It holds nothing per user."""

from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array

from recserve.families.lfm.ranking.als import ItemFactors
from recserve.families.lfm.rating import ItemSide
from recserve.families.panels import Bars, Panel
from recserve.recommender import priors
from recserve.recommender.ranking.blend import Blend
from recserve.recommender.state.event_scale import EventScale


@dataclass(frozen=True, eq=False)
class TermModel:
    """What the commoner terms of the catalogue say of an item that has no events."""

    terms: list[str]
    factors: np.ndarray
    """float32[terms + 1, factors]: a regression from an item's TF-IDF vector to its factors, then its intercept."""
    complements: csr_array
    """(terms, items): what shares baskets with the items that have a term, and lacks the term itself."""


@dataclass(frozen=True, eq=False)
class Segments:
    centroids: np.ndarray
    """float64[segments, factors], among users' vectors of length 1."""
    sizes: list[int]
    keywords: list[list[str]]
    items: list[list[int]]


@dataclass(frozen=True, eq=False)
class RecommenderModel:
    """It covers the items that the catalogue had when it was fitted. The defaults are what holds before any fit."""

    units: EventScale = field(default_factory=EventScale)
    fans: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    """How many users like each item."""
    guests: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    """How many guests' baskets hold each item. Items past the end are in none."""
    repeat_rates: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    """The share of each item's purchases that are not a user's first."""
    factors: ItemFactors | None = None
    links: dict[str, csr_array] = field(default_factory=dict)
    """(source items, target items), by kind: "neighbours", and where the log allows "next", "nearby", "basket"
    and "company"."""
    has_baskets: bool = False
    """Whether baskets were given, not inferred from times."""
    terms: TermModel | None = None
    ratings: ItemSide | None = None
    segments: Segments | None = None
    discovery: Blend = field(default_factory=lambda: Blend.assumed(priors.discovery(ordered=False)))
    """Scores the items that a user has not had."""
    repeats: Blend = field(default_factory=lambda: Blend.assumed(priors.REPEATS))
    """Scores those that they have had."""
    repeat_odds: tuple[float, float] = (0.0, 0.0)
    """What is added to those scores, for short and for long histories."""
    together: Blend = field(default_factory=lambda: Blend.assumed(priors.together(ordered=False)))

    def plot(self) -> list[Panel]:
        views = {
            "Blend for a short history": self.discovery.heights(0),
            "Blend for a long history": self.discovery.heights(1),
            "Blend for a cart": self.together.heights(0.5),
        }
        return [
            Bars(title, "log odds at a high value", list(bars), list(bars.values())) for title, bars in views.items()
        ]
