"""The model and the live state that several signals read."""

from dataclasses import dataclass, field

from scipy.sparse import csr_array

from recserve.recommender.model import RecommenderModel
from recserve.recommender.state.content import Content
from recserve.recommender.state.content.layers import Layers
from recserve.recommender.state.counts.recent_cooccurrence import RecentCooccurrence
from recserve.recommender.state.counts.timeline import Timeline
from recserve.recommender.state.counts.vote_window import VoteWindow


@dataclass(frozen=True, eq=False)
class ScoringState:
    """Immutable. The engine makes the next one for each write, and then lets each signal follow."""

    model: RecommenderModel
    size: int
    """The number of items in the catalogue, which may have grown since the fit."""
    timeline: Timeline
    content: Content
    model_terms: Layers
    """`content.in_terms(model.terms)`."""
    recent: RecentCooccurrence | None
    """None once a fit has found links between items."""

    @property
    def term_vectors(self) -> csr_array:
        """`model_terms` as one matrix, which lacks the changes since the content was last settled."""
        return self.model_terms.settled

    window: VoteWindow = field(default_factory=lambda: VoteWindow(Timeline(0)))
    """The timeline as it was `window_lag(events)` events ago, or at the last erasure or merge."""
    events: int = 0
    """How many events the log has."""
