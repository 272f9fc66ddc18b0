"""The model and the live state that several signals read."""

from dataclasses import dataclass

from scipy.sparse import csr_array

from recserve.recommender.model import RecommenderModel
from recserve.recommender.state.content import Content
from recserve.recommender.state.recent_cooccurrence import RecentCooccurrence
from recserve.recommender.state.timeline import Timeline


@dataclass(frozen=True, eq=False)
class ScoringState:
    """Immutable. The engine makes the next one for each write, and then lets each signal follow."""

    model: RecommenderModel
    size: int
    """The number of items in the catalogue, which may have grown since the fit."""
    timeline: Timeline
    content: Content
    term_vectors: csr_array
    """`content.in_terms(model.terms)`."""
    recent: RecentCooccurrence | None
    """None once a fit has found links between items."""
