"""What every signal implements, and the query that it answers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np

from recserve.kernels.progress import Progress
from recserve.recommender.ranking.blend import BlendName, Prior
from recserve.recommender.ranking.features import Feature
from recserve.recommender.ranking.kernels import Sparse, csr_arrays
from recserve.recommender.ranking.scorer import BlendScorer
from recserve.recommender.state.events import Events
from recserve.recommender.state.history import History
from recserve.recommender.state.scoring_state import ScoringState
from recserve.recommender.training.data import TrainingData

Learned = dict[str, Any]
"""What a signal's fit found, as a version stores it: arrays, CSR matrices and numbers, by name."""
Priors = Mapping[BlendName, Mapping[str, Prior]]
Curves = Mapping[BlendName, Mapping[str, np.ndarray]]
Kind = TypeVar("Kind", bound="Signal")


class Signal:
    """One source of evidence about items. A subclass sets the three attributes and overrides the methods it needs.

    An instance never changes, since queries read it with no lock. Whatever can be worked out before a query is built
    by the constructor or by a `with_` method, which the writer calls.

    The last six methods give the features of the blend of the same name. A `Feature` proposes candidates, has a value
    for each, and explains it. It counts once its key has a prior for that blend and, in a learned blend, after a fit.
    """

    name: ClassVar[str]
    """Its name in `because`, on the card and in the stored model. The keys of its features start with it."""
    label: ClassVar[str]
    """How the console words it as a reason."""
    priors: ClassVar[Priors]
    """For each blend that it is part of, a prior for each feature."""

    @classmethod
    def fit(cls, data: TrainingData, progress: Progress) -> Learned:
        return {}

    def __init__(self, learned: Learned, state: ScoringState) -> None:
        """`learned` is what `fit` returned. It is empty before a fit, and for a version older than the signal."""

    def with_events(self, state: ScoringState, events: Events) -> Self:
        """The signal after new events, which `state` already includes. There are none after a merge of users."""
        return self

    def with_items(self, state: ScoringState, changed: np.ndarray) -> Self:
        """The signal after these items were added or changed, which `state` already includes."""
        return self

    def recommend(self, query: "Query") -> Iterable[Feature]:
        """For items that are not in `query.history`."""
        return ()

    def newcomer(self, query: "Query") -> Iterable[Feature]:
        """For a visitor who likes nothing yet, where the log has a time order."""
        return ()

    def repeats(self, query: "Query") -> Iterable[Feature]:
        """For the items of `query.history`, which likes at least one."""
        return ()

    def together(self, query: "Query") -> Iterable[Feature]:
        """For what completes the cart `query.items`. The history may be empty."""
        return ()

    def small_cart(self, query: "Query") -> Iterable[Feature]:
        """For the fixed terms that correct `together` on a small cart. They may also use its features."""
        return ()

    def similar(self, query: "Query") -> Iterable[Feature]:
        """For what could replace the one item of `query.items`. The weights are the priors."""
        return ()


@dataclass(slots=True)
class Query:
    """One question to the signals of one engine. Only the thread that made it uses it."""

    state: ScoringState
    signals: Mapping[type[Signal], Signal]
    curves: Curves
    history: History
    items: np.ndarray
    """int32, ascending: the cart, or the item that is asked about."""
    now: float
    absence: int = 0
    """How long before the newest vote the history ends, as an `absence_level`. `curves` are those of this level."""
    cache: dict[str, Any] = field(default_factory=dict)
    """For what several signals need, such as the user's vector."""

    def signal(self, kind: type[Kind]) -> Kind:
        return cast(Kind, self.signals[kind])

    def recommends_by(self, key: str) -> bool:
        """Whether a feature has a weight in `recommend`. A signal need not compute one that has none."""
        return key in self.curves["recommend"]

    def features(self, blend: BlendName) -> list[Feature]:
        signals = self.signals.values()
        return [feature for signal in signals if blend in signal.priors for feature in getattr(signal, blend)(self)]

    def terms(self, blend: BlendName, features: list[Feature] | None = None) -> list[tuple[Feature, np.ndarray]]:
        """The blend's features that have a weight, each with its curve."""
        curves, features = self.curves[blend], self.features(blend) if features is None else features
        return [(feature, curves[feature.key]) for feature in features if feature.key in curves]

    def scorer(self, blend: BlendName) -> BlendScorer:
        return BlendScorer(self.terms(blend), self.history.length, self.state.size, True)


def learned_matrix(learned: Learned, name: str = "links") -> Sparse | None:
    """A learned CSR matrix as the kernels take it, if the fit made one."""
    return csr_arrays(learned[name]) if name in learned else None
