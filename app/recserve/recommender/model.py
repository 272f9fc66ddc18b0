"""What a fit of the recommender learns, and a version stores. It holds nothing about any user."""

from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array

from recserve.families.lfm.rating import ItemSide
from recserve.families.panels import Bars, Panel
from recserve.recommender.ranking.blend import Blend, BlendName
from recserve.recommender.state.event_scale import EventScale

_PLOTTED: dict[str, tuple[BlendName, float]] = {
    "Blend for a short history": ("recommend", 0),
    "Blend for a long history": ("recommend", 1),
    "Blend for a cart": ("together", 0.5),
}


@dataclass(frozen=True, eq=False)
class Segments:
    """Clusters of users. Each list has an entry for each segment."""

    centroids: np.ndarray
    """float64[segments, factors], among users' vectors of length 1."""
    sizes: list[int]
    keywords: list[list[str]]
    items: list[list[int]]


@dataclass(frozen=True, eq=False)
class RecommenderModel:
    """It covers the items that the catalogue had at the fit. The defaults are what holds before any fit.

    The names of the fields are the stored format. To change one, add a step to the store's `model_formats`.
    """

    scale: EventScale = field(default_factory=EventScale)
    ordered: bool = False
    """Whether the log had a time order to learn from."""
    has_baskets: bool = False
    """Whether baskets were given, not inferred from times."""
    user_counts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    """float32[items]: how many users like each item."""
    terms: list[str] = field(default_factory=list)
    """The commonest terms of the items' attributes. Signals learn what each of them predicts."""
    signals: dict[str, dict[str, np.ndarray | csr_array | float]] = field(default_factory=dict)
    """What each signal's `fit` returned, by the signal's name."""
    blends: dict[BlendName, Blend] = field(default_factory=dict)
    """A blend that is not here follows from the signals' priors."""
    repeat_odds: np.ndarray = field(default_factory=lambda: np.zeros(2))
    """float64[2]: what is added to the score of a repeat beside its blend, for a short and for a long history."""
    ratings: ItemSide | None = None
    segments: Segments | None = None

    @property
    def has_links(self) -> bool:
        """Whether any signal has linked two items."""
        return any(isinstance(links := own.get("links"), csr_array) and links.nnz for own in self.signals.values())

    def plot(self) -> list[Panel]:
        heights = {title: self.blends[name].heights(length) for title, (name, length) in _PLOTTED.items()}
        return [
            Bars(title, "log odds at a high value", list(bars), list(bars.values())) for title, bars in heights.items()
        ]
